import random

import pytest

from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.partitioners import JAVA, LIBRDKAFKA, partitions_of


@pytest.mark.parametrize(("ours", "theirs"), [(JAVA, "murmur2"), (LIBRDKAFKA, "consistent")])
def test_keys_go_where_another_client_sends_them(stream, ours, theirs):
    stream.create(7)
    chance, producer = random.Random(0), stream.producer({"partitioner": theirs})
    for size in [*range(1, 40)] * 10:
        producer.produce(stream.topic, b"", chance.randbytes(size))
    producer.flush()
    messages = stream.messages()
    found = partitions_of(BinaryArray.of([message.key() for message in messages]), ours, 7)
    assert (len(found), found.tolist()) == (390, [message.partition() for message in messages])

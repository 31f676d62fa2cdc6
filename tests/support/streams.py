"""Driving a pipeline from outside. All reading and writing is by confluent-kafka."""

import json
import subprocess
import sys
import threading
import time
import uuid

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient, NewTopic

from livefit_worker.runtime import worker
from livefit_worker.settings.commands import RunSettings

FAILOVER_S = 2
COMPACTED = {"cleanup.policy": "compact", "min.compaction.lag.ms": 1}


def wait_until(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class Stream:
    def __init__(self, brokers, topic):
        self.brokers, self.topic = brokers, topic
        self.flags = ["--brokers", brokers, "--name", topic]
        self._config = {"bootstrap.servers": brokers, "log_level": 0}
        self.reconnect()
        self._processes = []
        self._created = False

    def reconnect(self):
        """After a broker has been killed, an admin client may wait on it for minutes."""
        self.admin = AdminClient(self._config | {"socket.timeout.ms": 5000})

    def create(self, partitions=1, suffix="", config=None):
        topic = NewTopic(self.topic + suffix, partitions, config=config or {})
        self.admin.create_topics([topic])[topic.topic].result()
        wait_until(lambda: topic.topic in self.admin.list_topics().topics)
        self._created |= not suffix

    def delete(self, suffix=""):
        self.admin.delete_topics([topic := self.topic + suffix])[topic].result()
        wait_until(lambda: topic not in self.admin.list_topics().topics)

    def producer(self, config=None):
        if not self._created:
            self.create()
        producer = ck.Producer(self._config | {"retry.backoff.ms": 10} | (config or {}))
        producer.list_topics(self.topic)
        return producer

    @staticmethod
    def encoded(message):
        """Dictionaries go as JSON; bytes and None go as they are."""
        return json.dumps(message) if isinstance(message, dict) else message

    def send(self, messages, producer=None, **fields):
        producer = self.producer() if producer is None else producer
        errors = []
        for message in messages:
            value = self.encoded(message)
            producer.produce(self.topic, value, on_delivery=lambda e, _: errors.append(e), **fields)
        assert producer.flush(30) == 0
        assert not any(errors)

    def run(self, formula="y ~ x", **options):
        """A worker in this process, to the end of the input."""
        given = {"brokers": self.brokers, "topic": self.topic, "formula": formula}
        settings = RunSettings.model_validate(given | {"until_end": True} | options)
        worker.run(settings, threading.Event())

    def start(self, *arguments, module="livefit_worker", brokers=None, **popen):
        """A worker in a process of its own."""
        flags = ["--brokers", brokers or self.brokers, "--topic", self.topic]
        flags += ["--failover-s", str(FAILOVER_S)]
        process = subprocess.Popen(
            [sys.executable, "-m", module, "run", *arguments, *flags], **popen
        )
        self._processes.append(process)
        return process

    def messages(self, suffix="", isolation="read_committed"):
        """All that a topic holds, partition by partition."""
        topic = self.topic + suffix
        config = {"isolation.level": isolation, "enable.partition.eof": True, "check.crcs": True}
        consumer = self._consumer(config | {"fetch.wait.max.ms": 10})
        ends = self.ends(suffix)
        consumer.assign([ck.TopicPartition(topic, p, ck.OFFSET_BEGINNING) for p in ends])
        found, waiting = [], set(ends)
        while waiting:
            for message in consumer.consume(10_000, 0.02):
                if not message.error():
                    found.append(message)
                elif message.error().code() != ck.KafkaError._PARTITION_EOF:
                    raise ck.KafkaException(message.error())
                elif message.offset() >= ends[message.partition()]:
                    waiting.discard(message.partition())
        consumer.close()
        return sorted(found, key=lambda message: (message.partition(), message.offset()))

    def first_offset(self, suffix, partition):
        consumer = self._consumer({})
        consumer.assign([ck.TopicPartition(self.topic + suffix, partition, ck.OFFSET_BEGINNING)])
        first = consumer.poll(1)
        consumer.close()
        return None if first is None or first.error() else first.offset()

    def read(self, suffix, **options):
        return [json.loads(message.value()) for message in self.messages(suffix, **options)]

    def ends(self, suffix=""):
        topic = self.admin.list_topics().topics[self.topic + suffix]
        wanted = {
            ck.TopicPartition(topic.topic, p): ck.admin.OffsetSpec.latest()
            for p in topic.partitions
        }
        found = self.admin.list_offsets(wanted, isolation_level=ck.IsolationLevel.READ_UNCOMMITTED)
        return {place.partition: answer.result().offset for place, answer in found.items()}

    def committed(self):
        """The sum of the group's offsets."""
        group = ck.ConsumerGroupTopicPartitions(f"livefit.{self.topic}")
        [answer] = self.admin.list_consumer_group_offsets([group], request_timeout=5).values()
        return sum(max(place.offset, 0) for place in answer.result().topic_partitions)

    def members(self):
        """How many partitions each member of the group holds."""
        [answer] = self.admin.describe_consumer_groups([f"livefit.{self.topic}"]).values()
        return sorted(len(m.assignment.topic_partitions) for m in answer.result().members)

    def close(self):
        for process in self._processes:
            process.kill()
            process.__exit__(None, None, None)

    def _consumer(self, config):
        own = {"group.id": str(uuid.uuid4()), "enable.auto.commit": False}
        return ck.Consumer(self._config | own | config)

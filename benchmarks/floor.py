"""Fetching and producing a worker's bytes, with no work between: BROKERS INPUT OUTPUT RECORDS."""

import sys

import numpy as np

from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.cluster import connect
from livefit_worker.kafka.producer import Transactions
from livefit_worker.kafka.reader import Reader
from livefit_worker.kafka.topics import describe_output
from livefit_worker.settings.cluster import ClusterSettings

PREDICTION_BYTES, RECORDS_PER_COMMIT = 215, 500_000

brokers, topic, name, _ = sys.argv[1:]
with connect(ClusterSettings(brokers=brokers)) as cluster:
    output, transactions, sent = describe_output(cluster, name), Transactions(cluster, name, 10), 0
    with Reader(cluster, cluster.partitions(topic)) as reader:
        for partition, records in reader.to_end():
            starts = np.zeros(len(records), np.int64)
            values = BinaryArray(b"?" * PREDICTION_BYTES, starts, starts + PREDICTION_BYTES)
            transactions.send(output, partition, records.keys, values)
            if (sent := sent + len(records)) > RECORDS_PER_COMMIT:
                transactions.commit()
                sent = 0
    transactions.commit()
    transactions.close()

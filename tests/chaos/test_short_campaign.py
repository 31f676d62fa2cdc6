import random

import pytest
from confluent_kafka.admin import NewTopic

from livefit_worker.local.jars import MissingToolError
from tests.chaos import faults
from tests.chaos.checker import ViolationError
from tests.chaos.cluster import faulty_cluster
from tests.chaos.loads import LateLabels, ManyKeys, SpanningKeys
from tests.chaos.rounds import play_round
from tests.conftest import unavailable
from tests.support.streams import Stream, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("chaos"), pytest.mark.timeout(300)]


@pytest.fixture(scope="module")
def cluster():
    try:
        with faulty_cluster() as cluster:
            yield cluster
    except MissingToolError as error:
        unavailable(str(error))


def test_late_labels_through_faults(cluster):
    plan = ["kill -9 before commit_transaction", "all connections cut", "frozen past its timeouts"]
    plan += ["an upstream transaction aborted", "the transaction coordinator killed"]
    assert play_round(cluster, LateLabels, plan, random.Random(0))["learnt"]


def test_many_keys_through_faults(cluster):
    plan = ["kill -9 after commit_transaction", "kill -9 while restoring"]
    plan += ["a restore from compacted state", "group offsets expired"]
    assert play_round(cluster, ManyKeys, plan, random.Random(0))["learnt"]


def test_backlogs_of_spanning_keys_through_faults(cluster):
    plan = ["kill -9 before commit_transaction", "frozen past its timeouts"]
    plan += ["kill -9 after commit_transaction", "all connections cut"]
    assert play_round(cluster, SpanningKeys, plan, random.Random(0))["learnt"]


def test_a_pipeline_s_topics_have_as_many_replicas_as_its_input(cluster):
    """Two, where the brokers' default is three."""
    stream = Stream(cluster.kafka.brokers, "two-replicas")
    stream.admin.create_topics([NewTopic(stream.topic, 1, 2)])[stream.topic].result()
    wait_until(lambda: cluster.client.partitions(stream.topic))
    stream.run()
    for suffix in (".state", ".coefficients", ".predictions", ".rejects"):
        [partition] = stream.admin.list_topics().topics[stream.topic + suffix].partitions.values()
        assert len(partition.replicas) == 2


def test_a_group_is_found_again_when_its_coordinator_has_died(cluster):
    assert cluster.client.group_offsets("group") == {}
    (node := cluster.leader("__consumer_offsets")).kill()
    try:
        assert cluster.client.group_offsets("group") == {}
    finally:
        node.start()
        cluster.kafka.wait_until_started()
        wait_until(cluster.is_in_sync)


def test_the_checker_catches_a_worker_that_reads_aborted_records(cluster):
    with pytest.raises(ViolationError, match=r"predictions: 0 lost \[\], [1-9]\d* extra"):
        play_round(cluster, ManyKeys, [faults.abort_upstream], random.Random(0), "read-aborted")

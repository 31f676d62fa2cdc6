"""Questions for which kafka-python has no public call."""

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.protocol.api_key import ApiKey
from kafka.protocol.consumer import OffsetForLeaderEpochRequest


def metadata_version(admin: KafkaAdminClient) -> int:
    """The broker's newest. The public `api_versions` fails on a broker newer than the client."""
    return int(admin._manager.broker_version_data.api_versions[ApiKey.Metadata][1])


def end_of_epoch(admin: KafkaAdminClient, leader: int, tp: TopicPartition, epoch: int) -> int:
    """Where the log's records of this leader epoch and earlier ones end; -1 if that is unknown."""
    asked = OffsetForLeaderEpochRequest.OffsetForLeaderTopic.OffsetForLeaderPartition(
        partition=tp.partition, current_leader_epoch=-1, leader_epoch=epoch
    )
    request = OffsetForLeaderEpochRequest(replica_id=-1, topics=[(tp.topic, [asked])])

    async def ask() -> int:
        response = await admin._manager.send(request, node_id=leader)
        [answer] = response.topics[0].partitions
        if answer.error_code:
            raise errors.for_code(answer.error_code)(tp.topic)
        return int(answer.end_offset)

    return int(admin._manager.run(ask))

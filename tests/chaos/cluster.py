"""Three Kafka nodes, which workers reach through relays whose connections can be cut."""

import asyncio
import contextlib
import threading

from kafka.errors import KafkaError

from livefit_worker.kafka.cluster import connect
from livefit_worker.local.broker import HOST, free_ports, local_kafka
from livefit_worker.settings.cluster import ClusterSettings

QUICK_FAILOVER = {
    "broker.session.timeout.ms": 2000,
    "broker.heartbeat.interval.ms": 300,
    "replica.lag.time.max.ms": 3000,
    "controller.quorum.fetch.timeout.ms": 1500,
    "log.segment.delete.delay.ms": 1000,
}


class Relays:
    def __init__(self):
        self._loop, self._writers, self._servers = asyncio.new_event_loop(), set(), []
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def add(self, port, target):
        async def relay(reader, writer):
            with contextlib.suppress(OSError), contextlib.closing(writer):
                far_reader, far_writer = await asyncio.open_connection(HOST, target)
                await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

        starting = asyncio.start_server(relay, HOST, port)
        self._servers.append(asyncio.run_coroutine_threadsafe(starting, self._loop).result())

    def cut(self):
        self._loop.call_soon_threadsafe(lambda: [w.transport.abort() for w in list(self._writers)])

    def close(self):
        self.cut()
        for server in self._servers:
            self._loop.call_soon_threadsafe(server.close)

    async def _copy(self, reader, writer):
        self._writers.add(writer)
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 20):
                writer.write(data)
                await writer.drain()
        self._writers.discard(writer)


class FaultyCluster:
    """Faults are steered by livefit's client: librdkafka's can crash when a coordinator dies."""

    def __init__(self, kafka, client, relays, ports):
        self.kafka, self.client, self.relays, self.brokers = kafka, client, relays, kafka.brokers
        self.relayed = ",".join(f"{HOST}:{port}" for port in ports)

    def leader(self, topic):
        return self.kafka.nodes[next(self._partitions([topic]))["leader_id"]]

    def is_in_sync(self):
        with contextlib.suppress(KafkaError):
            return all(len(p["isr_nodes"]) == len(p["replica_nodes"]) for p in self._partitions())

    def _partitions(self, topics=None):
        for topic in self.client.admin.describe_topics(topics):
            yield from topic["partitions"]


@contextlib.contextmanager
def faulty_cluster():
    ports = free_ports([0] * 6)
    outer, inner = ports[:3], ports[3:]

    names = "CONTROLLER", "PLAINTEXT", "RELAYED"

    def adjust(settings):
        node = settings["node.id"]
        return QUICK_FAILOVER | {
            "listeners": f"{settings['listeners']},RELAYED://{HOST}:{inner[node]}",
            "advertised.listeners": f"{settings['advertised.listeners']},RELAYED://{HOST}:{outer[node]}",
            "listener.security.protocol.map": ",".join(f"{name}:PLAINTEXT" for name in names),
        }

    with contextlib.closing(Relays()) as relays:
        for port, target in zip(outer, inner, strict=True):
            relays.add(port, target)
        with (
            local_kafka(nodes=3, adjust=adjust, java_options=["-XX:TieredStopAtLevel=1"]) as kafka,
            connect(ClusterSettings(brokers=kafka.brokers)) as client,
        ):
            yield FaultyCluster(kafka, client, relays, outer)

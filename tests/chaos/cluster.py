"""Three Kafka nodes, which workers reach through relays whose connections can be cut."""

import asyncio
import contextlib
import threading

from confluent_kafka.admin import AdminClient

from livefit_worker.broker.local import HOST, free_ports, local_kafka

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
    def __init__(self, kafka, relays, ports):
        self.kafka, self.relays, self.brokers = kafka, relays, kafka.brokers
        self.relayed = ",".join(f"{HOST}:{port}" for port in ports)

    def leader(self, topic, partition=0):
        return self.kafka.nodes[self._topics()[topic].partitions[partition].leader]

    def group_coordinator(self, group):
        admin = self._admin()
        return self.kafka.nodes[
            admin.describe_consumer_groups([group])[group].result().coordinator.id
        ]

    def is_in_sync(self):
        topics = self._topics().values()
        return all(
            len(partition.isrs) == 3 for topic in topics for partition in topic.partitions.values()
        )

    def _topics(self):
        return self._admin().list_topics(timeout=60).topics

    def _admin(self):
        return AdminClient({"bootstrap.servers": self.brokers, "log_level": 0})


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
        with local_kafka(nodes=3, adjust=adjust, java_options=["-XX:TieredStopAtLevel=1"]) as kafka:
            yield FaultyCluster(kafka, relays, outer)

"""A worker's memory over 100 million records, and then behind a quota on its output."""

import time
from collections.abc import Iterator
from pathlib import Path

from kafka.protocol.admin import AlterClientQuotasRequest

from benchmarks.harness import readings
from benchmarks.testbed import PARTITIONS, Testbed, testbed
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.kafka.cluster import LATEST
from livefit_worker.kafka.producer import Sender
from livefit_worker.kafka.topics import describe_output
from livefit_worker.serde.encoding import rows_as_json

RECORDS, STRETCHES, BACKLOG = 100_000_000, 5, 2_000_000
SLOW_S, SLOW_BYTES_PER_S = 60, 2_000_000


def resident_mb(pid: int) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) // 1000


def backlogged(bed: Testbed, topic: str) -> Iterator[tuple[int, int]]:
    """Keep a worker busy. Gives the records that it has committed, and its memory."""
    frame, cluster, sent = readings(50_000, keys=250), bed.cluster, 0
    frames = [frame.with_columns(key=frame["key"] + f"-{p}") for p in range(PARTITIONS)]
    pieces = [(BinaryArray.of_arrow(rows["key"].to_arrow()), rows_as_json(rows)) for rows in frames]
    output, sender = describe_output(cluster, topic), Sender(cluster.producer(), 60)
    process, names = bed.start_worker(topic, "y ~ .", "--key=key", f"--client=client_id={topic}")
    try:
        while process.poll() is None:
            done = cluster.group_offsets(names.group)
            yield sum(done.values()), resident_mb(process.pid)
            while sent < sum(done.values()) + BACKLOG:
                for partition, piece in enumerate(pieces):
                    sender.send(output, partition, *piece)
                sent += PARTITIONS * len(frame)
            written = cluster.list_offsets(
                cluster.partitions(names.predictions), LATEST, stable=True
            )
            cluster.admin.delete_records(done | written)  # to spare the disk
            time.sleep(0.3)
    finally:
        process.kill()
        sender.close()
        bed.delete(names.pipeline)
        bed.delete(topic)


def hold_back(bed: Testbed, client: str) -> None:
    """kafka-python has the request for a quota, but no call that sends it."""
    entry = AlterClientQuotasRequest.EntryData
    quota = entry(
        entity=[entry.EntityData(entity_type="client-id", entity_name=client)],
        ops=[entry.OpData(key="producer_byte_rate", value=SLOW_BYTES_PER_S, remove=False)],
    )
    request = AlterClientQuotasRequest(entries=[quota], validate_only=False)
    admin = bed.cluster.admin
    assert not admin._manager.run(admin._send_request_to_controller, request).entries[0].error_code


def run() -> None:
    with testbed() as bed:
        samples, peaks = (
            backlogged(bed, topic := bed.topic(config={"segment.bytes": 256 << 20})),
            [0] * STRETCHES,
        )
        while (sample := next(samples))[0] < RECORDS:
            stretch = sample[0] * STRETCHES // RECORDS
            peaks[stretch] = max(peaks[stretch], sample[1])
        print(
            f"| peak in each fifth of {RECORDS:,} records | | | | | {', '.join(map(str, peaks))} |",
            flush=True,
        )

        hold_back(bed, client=topic)
        slowed, deadline = [], time.monotonic() + SLOW_S
        while time.monotonic() < deadline:
            slowed.append(next(samples))
        samples.close()
        late = slowed[len(slowed) // 2 :]
        rate, peak = (late[-1][0] - late[0][0]) / (SLOW_S / 2), max(mb for _, mb in slowed)
        print(f"| output held to {SLOW_BYTES_PER_S / 1e6:g} MB/s | {rate:,.0f} | | | | {peak} |")

"""A fetch response's record batches to columns, as a `read_committed` consumer sees them."""

from collections.abc import Iterable

import numpy as np
from crc32c import crc32c

from livefit.design.values import Rejects
from livefit.errors import LivefitError
from livefit.jit import Ints
from livefit_worker.columns.binary import BinaryArray
from livefit_worker.columns.records import Records
from livefit_worker.kafka import scan, wire
from livefit_worker.kafka.compression import inflate_into

MAX_INFLATED_BATCH_BYTES = 64 << 20
INFLATED_BYTES_PER_FETCH = 32 << 20
"""Once this much is inflated, the remaining batches are left for the next fetch."""


def unpack(
    data: bytes, fetch_offset: int, aborted: Iterable[tuple[int, int]] = ()
) -> tuple[Records, int]:
    """With their leader epoch. `aborted` holds transactions, as (first offset, producer id)."""
    batches = scan.batches(np.frombuffer(data, np.uint8))
    _verify(data, batches)
    is_control = batches[:, scan.ATTRIBUTES] & wire.CONTROL != 0
    hidden = is_control | _aborted(batches, is_control, aborted)
    batches[hidden | (batches[:, scan.NEXT_OFFSET] <= fetch_offset), scan.COUNT] = 0
    if (batches[:, scan.ATTRIBUTES] & wire.COMPRESSION).any():
        data, batches = _inflate(data, batches)

    found, malformed_at = scan.records(np.frombuffer(data, np.uint8), batches, fetch_offset)
    if malformed_at >= 0:
        raise LivefitError(f"the record batch at offset {malformed_at} is malformed")
    keys, values, headers = (BinaryArray(data, *found[row : row + 2]) for row in (2, 4, 6))
    next_offset = int(batches[:, scan.NEXT_OFFSET].max(initial=fetch_offset))
    unreadable = _unreadable(batches, found[0])
    records = Records(found[0], found[1], keys, values, headers, unreadable, next_offset)
    return records, int(batches[:, scan.LEADER_EPOCH].max(initial=-1))


def _verify(data: bytes, batches: Ints) -> None:
    view, checked_from = memoryview(data), wire.ATTRIBUTES - wire.HEADER_SIZE
    columns = batches[:, [scan.BASE_OFFSET, scan.MAGIC, scan.CRC, scan.START, scan.END]]
    for offset, magic, crc, start, end in columns.tolist():
        if magic != 2:
            raise LivefitError(f"the record batch at offset {offset} is damaged or pre-dates 0.11")
        if crc32c(view[start + checked_from : end]) != crc:
            raise LivefitError(f"the record batch at offset {offset} fails its checksum")


def _aborted(
    batches: Ints, is_control: np.ndarray, aborted: Iterable[tuple[int, int]]
) -> np.ndarray:
    """An aborted transaction runs from its first offset to its producer's next marker."""
    hidden = np.zeros(len(batches), bool)
    waiting = sorted(aborted, reverse=True)
    if not waiting:
        return hidden
    open_producers = set()
    columns = batches[:, [scan.NEXT_OFFSET, scan.PRODUCER_ID, scan.ATTRIBUTES]]
    for index, (next_offset, producer, attributes) in enumerate(columns.tolist()):
        while waiting and waiting[-1][0] < next_offset:
            open_producers.add(waiting.pop()[1])
        if is_control[index]:
            open_producers.discard(producer)
        hidden[index] = producer in open_producers and attributes & wire.TRANSACTIONAL
    return hidden


def _inflate(data: bytes, batches: Ints) -> tuple[bytes, Ints]:
    """The batches' records in a new buffer, and the batches that it holds, pointing into it."""
    # The system hands out pages only as they are written.
    buffer = np.empty(
        INFLATED_BYTES_PER_FETCH + MAX_INFLATED_BATCH_BYTES + len(data), np.uint8
    ).data
    view, at, placed = memoryview(data), 0, []
    columns = batches[:, [scan.START, scan.END, scan.COUNT, scan.ATTRIBUTES]]
    for start, end, count, attributes in columns.tolist():
        if at > INFLATED_BYTES_PER_FETCH:
            break
        room = buffer[at : at + MAX_INFLATED_BATCH_BYTES]
        size = inflate_into(attributes & wire.COMPRESSION, view[start:end], room) if count else 0
        if size is None:
            size, count = end - start, scan.UNREADABLE
            buffer[at : at + size] = view[start:end]
        placed.append((at, at + size, count))
        at += size
    batches = batches[: len(placed)]
    batches[:, [scan.START, scan.END, scan.COUNT]] = placed
    return bytes(buffer[:at]), batches


def _unreadable(batches: Ints, offsets: Ints) -> Rejects:
    reason = f"a batch that is damaged, or inflates past {MAX_INFLATED_BATCH_BYTES >> 20} MiB"
    rejects = {}
    for batch in batches[batches[:, scan.COUNT] == scan.UNREADABLE]:
        index = int(np.searchsorted(offsets, batch[scan.BASE_OFFSET]))
        rejects[index] = (
            f"offsets {offsets[index]} to {batch[scan.NEXT_OFFSET] - 1} are in {reason}"
        )
    return rejects

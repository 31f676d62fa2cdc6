"""Reading other workers' partitions during a backlog, so as to predict from all earlier rows.

Live, a worker learns of the others' rows from their commits. In a backlog one commit can span
months, so it comes too early or too late. The worker then keeps the others' shards as they were,
and learns their later rows itself, into stand-in shards that it drops when it has caught up.
"""

import contextlib
import time

import numpy as np
import polars as pl
from kafka import TopicPartition

from livefit.engine import Part
from livefit.parts import STAND_IN
from livefit_worker.kafka.cluster import EARLIEST
from livefit_worker.kafka.reader import Reader
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.input import BACKLOG_OFFSETS
from livefit_worker.runtime.piece import Piece, decode
from livefit_worker.runtime.tasks import TaskManager
from livefit_worker.runtime.time_order import MAX_WAIT_S, TimeOrder
from livefit_worker.serde.record_decoder import RecordDecoder
from livefit_worker.serde.registry import RegistryDownError

FETCH_BYTES = 2 << 20
AMPLE_ROWS_PER_COLUMN = 100
"""With so many of a worker's own, the others' rows would lessen its errors by under 0.5%."""
MOST_MEMORY_SHARE = 0.5
"""Stand-ins must never be the reason that one of the worker's own rows finds no room."""


class Shadow:
    """Adds the rows of the followed partitions to a worker's own, once in each backlog."""

    def __init__(self, context: WorkerContext, manager: TaskManager, order: TimeOrder) -> None:
        self._context, self._manager, self._order = context, manager, order
        self._decoders = [RecordDecoder(manager.pipeline.fields[0], context.registry)]
        others = set(range(manager.count)) - manager.tasks.keys()
        self._tps = {p: TopicPartition(context.definition.topic, p) for p in others}
        self._reader: Reader | None = None
        self._starts, self._first_ends = dict[int, int](), dict[int, int]()
        self._rows_read = self._rows_used = 0
        self.is_wanted = self._is_possible = bool(others) and manager.can_pool
        """Whether it is at work, or would be in the next backlog."""

    @property
    def is_reading(self) -> bool:
        return bool(self._starts)

    def start(self) -> None:
        """From where the loaded shards end."""
        self._manager.remote.freeze()
        self._starts, self._first_ends = self._manager.remote.offsets, {}
        self._rows_read = self._rows_used = 0
        self.is_wanted = self.is_reading
        if self.is_reading:
            tps = list(self._tps.values())
            self._reader = self._reader or Reader(self._context.cluster, tps, None, FETCH_BYTES)
            earliest = self._context.cluster.offsets(tps, EARLIEST)
            for partition, offset in self._starts.items():
                self._reader.seek(self._tps[partition], max(offset, earliest[partition]))

    def stop(self) -> None:
        """Do without it for the rest of this backlog."""
        self._order.drop(self._starts)
        self._starts, self.is_wanted = {}, False
        shards = self._manager.engine.partition(STAND_IN)
        for key in (keys := list(shards.slots)):
            shards.remove(key)
        self._manager.republish(keys)

    def reset(self) -> None:
        """The backlog is over."""
        self.stop()
        self.is_wanted = self._is_possible

    def fetch(self) -> set[int]:
        """Give the order what it needs. Returns the partitions that have more to fetch."""
        if not (self.is_reading and (reader := self._reader)):
            return set()
        reader.pause_only(tp for p, tp in self._tps.items() if p not in self._starts)
        reader.move_ends(stable=True)
        self._first_ends = self._first_ends or reader.ends
        deadline = time.monotonic() + MAX_WAIT_S
        with contextlib.suppress(RegistryDownError):
            while lacking := list(filter(self._order.lacks, reader.behind)):
                if time.monotonic() > deadline:
                    break
                reader.pause_only(tp for p, tp in self._tps.items() if p not in lacking)
                for partition, records in reader.poll():
                    self._order.add(decode(self._decoders, partition, [records]))
            else:
                return set(reader.behind)
        self.stop()
        return set()

    def read(self, pieces: list[Piece], own_keys: pl.Series) -> list[Part]:
        """The rows of these pieces whose keys the worker holds, or is about to."""
        manager, field, parts = self._manager, self._context.definition.model.key, list[Part]()
        if self.is_reading and manager.remote.offsets != self._starts:  # it has loaded those rows
            self.stop()
        if not (self.is_reading and pieces):
            return parts
        keys = pl.concat([piece.keys(field) for piece in pieces]).unique()
        held = [key for key in keys.to_list() if key in manager.engine]
        wanted = pl.concat([pl.Series(held, dtype=pl.String), own_keys]).unique().implode()
        for piece in pieces:
            if (rows := piece.rows.batch) and (times := piece.times) is not None:
                if field and not (is_wanted := piece.keys(field).is_in(wanted)).all():
                    chosen = np.flatnonzero(is_wanted.fill_null(False))
                    rows, times = rows.take(chosen), times[chosen]
                parts.append(part := manager.pipeline.read(rows, STAND_IN).part)
                part.times = times
                self._rows_read += len(piece)
                self._rows_used += len(rows)
        return parts

    def review(self) -> None:
        """Stop once it costs more than it gains."""
        if not (self.is_reading and (reader := self._reader)):
            return
        manager = self._manager
        sizes = manager.engine.partition(STAND_IN).effective_rows()
        own_rows = np.quantile(sizes, 0.1) * len(manager.tasks) / manager.count if len(sizes) else 0
        arrived = sum(reader.ends.values()) - sum(self._first_ends.values())
        has_ample_rows = own_rows > AMPLE_ROWS_PER_COLUMN * manager.engine.design.layout.width
        shares_no_key = self._rows_read > BACKLOG_OFFSETS and not self._rows_used
        is_overloaded = arrived > self._rows_read / 2 + BACKLOG_OFFSETS
        is_short_of_memory = manager.engine.memory_share > MOST_MEMORY_SHARE
        if has_ample_rows or shares_no_key or is_overloaded or is_short_of_memory:
            self.stop()

    def close(self) -> None:
        self.stop()
        if self._reader:
            self._reader.close()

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
from livefit_worker.runtime.piece import Piece, decode
from livefit_worker.runtime.tasks import TaskManager
from livefit_worker.runtime.time_order import TimeOrder
from livefit_worker.serde.record_decoder import RecordDecoder
from livefit_worker.serde.registry import RegistryDownError

FETCH_BYTES = 2 << 20
AMPLE_ROWS_PER_COLUMN = 100
"""With so many of a worker's own, the others' rows would lessen its errors by under 0.5%."""
TRIAL_ROWS = 10_000
"""It takes so many to show that no key is shared, or that rows come too fast."""
MOST_MEMORY_SHARE = 0.4
"""They must never cost the worker's own rows their room, and a new level needs half of it."""


class StandIns:
    """Adds the rows of the followed partitions to a worker's own, once in each backlog.

    ready ── start ──▶ reading ── give_up ──▶ off ── end_backlog ──▶ ready
    """

    def __init__(self, context: WorkerContext, manager: TaskManager, order: TimeOrder) -> None:
        self._context, self._manager, self._order = context, manager, order
        self._decoders = [RecordDecoder(manager.pipeline.fields[0], context.registry)]
        others = set(range(manager.count)) - manager.tasks.keys()
        self._tps = {p: TopicPartition(context.definition.topic, p) for p in others}
        self._reader: Reader | None = None
        self._starts, self._first_ends = dict[int, int](), dict[int, int]()
        self._rows_read = self._rows_tried = self._rows_used = 0
        self.is_off = self._is_never_used = not (others and manager.may_mix_partitions)

    @property
    def is_ready(self) -> bool:
        return not (self.is_off or self._starts)

    def start(self) -> None:
        """Read from where the loaded shards end."""
        cluster, remote = self._context.cluster, self._manager.remote
        if not (starts := remote.offsets) or self._has_ample_rows():
            self.give_up()
            return
        remote.freeze()
        self._starts, self._first_ends = starts, {}
        self._rows_read = self._rows_tried = self._rows_used = 0
        self._reader = self._reader or Reader(cluster, list(self._tps.values()), None, FETCH_BYTES)
        earliest = cluster.offsets(self._tps.values(), EARLIEST)
        for partition, offset in starts.items():
            self._reader.seek(self._tps[partition], max(offset, earliest[partition]))

    def give_up(self) -> None:
        """Do without stand-ins for the rest of this backlog."""
        if self._starts:
            self._order.drop(self._starts)
            self._manager.republish(self._manager.engine.drop_stand_ins())
        self._starts, self.is_off = {}, True

    def end_backlog(self) -> None:
        self.give_up()
        self.is_off = self._is_never_used

    def fetch(self) -> set[int]:
        """Give the time order what it needs. Returns the partitions that have more to fetch."""
        if self._starts and (reader := self._reader):
            self._context.group.stay()
            reader.pause_only(tp for p, tp in self._tps.items() if p not in self._starts)
            reader.move_ends(stable=True)
            self._first_ends = self._first_ends or reader.ends
            with contextlib.suppress(RegistryDownError):
                if self._are_worth_it(reader) and self._fill(reader):
                    return set(reader.behind)
            self.give_up()
        return set()

    def parts(self, pieces: list[Piece], own_keys: pl.Series) -> list[Part]:
        """The rows of these pieces whose keys the worker holds, or is about to."""
        manager, field = self._manager, self._context.definition.model.key
        if not self._starts:
            return []
        wanted = own_keys.unique()
        if pieces:
            keys = pl.concat([piece.keys(field) for piece in pieces]).unique().to_list()
            held = pl.Series([key for key in keys if key in manager.engine], dtype=pl.String)
            wanted = pl.concat([wanted, held]).unique()
        rows = sum(map(len, pieces))
        share = manager.engine.memory_share_with(2 * len(wanted), rows + len(own_keys))
        would_count_twice = manager.remote.offsets != self._starts  # later shards were loaded
        if would_count_twice or share > MOST_MEMORY_SHARE:
            self.give_up()
            return []
        self._rows_read += rows
        self._rows_tried += rows if len(wanted) else 0
        return [part for piece in pieces if (part := self._part(piece, wanted))]

    def close(self) -> None:
        self.give_up()
        if self._reader:
            self._reader.close()

    def _part(self, piece: Piece, wanted: pl.Series) -> Part | None:
        if not (rows := piece.rows.batch) or (times := piece.times) is None:
            return None
        if field := self._context.definition.model.key:
            chosen = np.flatnonzero(piece.keys(field).is_in(wanted.implode()).fill_null(False))
            if len(chosen) < len(rows):
                rows, times = rows.take(chosen), times[chosen]
        self._rows_used += len(rows)
        part = self._manager.pipeline.read(rows, STAND_IN).part
        part.times = times
        return part

    def _fill(self, reader: Reader) -> bool:
        """False if that takes so long that an open transaction might time out."""
        deadline = time.monotonic() + self._context.settings.failover_s / 2
        while lacking := list(filter(self._order.lacks, reader.behind)):
            if time.monotonic() > deadline:
                return False
            reader.pause_only(tp for p, tp in self._tps.items() if p not in lacking)
            for partition, records in reader.poll():
                self._order.add(decode(self._decoders, partition, [records]))
        return True

    def _are_worth_it(self, reader: Reader) -> bool:
        """A worker that reads for all must still go twice as fast as rows come, to catch up."""
        arrived = sum(reader.ends.values()) - sum(self._first_ends.values())
        is_overloaded = arrived > self._rows_read / 2 + TRIAL_ROWS
        shares_no_key = self._rows_tried > TRIAL_ROWS and not self._rows_used
        return not (is_overloaded or shares_no_key or self._has_ample_rows())

    def _has_ample_rows(self) -> bool:
        """For nine models in ten."""
        manager, rows = self._manager, self._manager.engine.effective_rows()
        own_rows = np.quantile(rows, 0.1) * len(manager.tasks) / manager.count if len(rows) else 0
        return bool(own_rows > AMPLE_ROWS_PER_COLUMN * manager.engine.design.layout.width)

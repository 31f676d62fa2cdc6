"""Other workers' shards, for just the keys that span partitions.

Each worker commits its partitions' progress with the group's offsets, so the others can tell from
there whether they may share a key (`placement.py`). Only then do they follow its state. They load
the shards of keys that they hold, and note where the rest are, in case such a key comes to them.
"""

import time
from collections.abc import Callable
from typing import Protocol

import numpy as np
import polars as pl
from kafka import TopicPartition
from kafka.errors import KafkaError

from livefit.engine import Engine, Partition
from livefit.parts import UNPLACED, Key
from livefit_worker.columns.records import Records
from livefit_worker.kafka.cluster import LATEST
from livefit_worker.kafka.reader import POLL_MS, Reader
from livefit_worker.runtime import changelog
from livefit_worker.runtime.context import WorkerContext
from livefit_worker.runtime.placement import may_share_keys
from livefit_worker.runtime.restorer import Restorer
from livefit_worker.runtime.shard_index import ShardIndex
from livefit_worker.runtime.state import Progress, progress_in

REFRESH_S = 1.0
FETCH_BYTES = 1 << 20
"""Little, since most of what is fetched is only indexed, and would stay on the heap."""
MAX_UNCLOSED_S = 60
MAX_PAUSE_S = 20
"""In following a worker that is ahead: well short of when its state may be compacted."""


class Owner(Protocol):
    """The worker's own side, which is told of the keys whose shards have been loaded."""

    def republish(self, keys: list[Key]) -> None: ...

    def keys_in_question(self) -> list[Key]: ...


class Remote:
    """What a worker knows of the partitions that it does not own, for one assignment."""

    def __init__(
        self,
        context: WorkerContext,
        engine: Engine,
        own: dict[int, Progress],
        count: int,
        owner: Owner,
        ends: dict[int, int] | None = None,
    ) -> None:
        """The topic has `count` partitions. It starts frozen at any `ends` of the state topic."""
        self._context, self._engine, self._own, self._owner = context, engine, own, owner
        self._others = set(range(count)) - own.keys() if own else set()
        self.committed: dict[int, Progress] = {}
        """What the group's offsets tell of each partition, the worker's own too."""
        self.times: dict[int, float] = {}
        """The event time up to which each followed partition's shards have been loaded."""
        self._read_at: float | None = None  # when commits were read that are not loaded yet
        self._refreshed, self._is_partial, self._is_fresh = 0.0, False, True
        self._frozen_ends, self._frozen_at = ends, time.monotonic()
        self._followed: set[int] = set()
        self._unclosed: set[int] = set()  # partitions of which part of a commit has been read
        self._restorer, self._index = Restorer(engine), ShardIndex()
        self._reader: Reader | None = None
        self._finder: Reader | None = None
        self._refresh()

    @property
    def progress(self) -> dict[int, Progress]:
        """Of every partition that has any. None is newer than what is held of its shards."""
        others = self._others - self._followed
        known = {p: done for p, done in self.committed.items() if p in others}
        return self._restorer.progress | known | self._own

    @property
    def offsets(self) -> dict[int, int]:
        """For each followed partition, the first offset whose record no loaded shard can hold."""
        definition, offsets = self._context.definition, {}
        for partition in self._followed - {UNPLACED}:
            start = definition.start(TopicPartition(definition.topic, partition), 0)
            done = self._restorer.progress.get(partition) or Progress(offset=start)
            offsets[partition] = done.offset if done.saved_offset is None else done.saved_offset
        # A commit's partitions are not read all at once, so one that has combined may be newer.
        for done in (self._restorer.progress | self._own).values():
            offsets |= {p: max(offsets[p], at) for p, at in done.combined.items() if p in offsets}
        return offsets

    def freeze(self) -> None:
        """Load no later commit until `follow`, unless a new key comes after too long a pause."""
        if self._frozen_ends is None:
            read = self._reader.positions if self._reader else {}
            self._frozen_ends, self._frozen_at = state_ends(self._context) | read, time.monotonic()

    def follow(self, until: float) -> None:
        """Take in what the others have committed lately, once the worker has reached its time."""
        self._frozen_ends = None
        if self._others and time.monotonic() - self._refreshed > REFRESH_S:
            self._refresh()
        if self._reader and self._read_at is None and self._read(0):
            self._read_at = time.monotonic() if self._read_on(self._context.keep_waiting) else None
        if self._read_at is not None:
            if all(at <= until or self.times.get(p) == at for p, at in self._read_times.items()):
                self._take_in()
            elif time.monotonic() - self._read_at > MAX_PAUSE_S:
                self._is_partial = True

    def is_behind(self, keys: pl.Series | None = None) -> bool:
        """Whether `catch_up` must come before rows with these keys are processed."""
        return self._needed() != self._followed or self._is_partial or bool(self._find(keys))

    def catch_up(self, keys: pl.Series | None = None) -> bool:
        """Follow all that is needed, and load these keys' shards. False if that was cut short."""
        if time.monotonic() - self._frozen_at > MAX_PAUSE_S:
            self._frozen_ends = None
        self._choose()
        if self._reader and self._frozen_ends:
            self._reader.ends = {p: self._frozen_ends[p] for p in self._reader.positions}
        elif self._reader:
            self._reader.move_ends(stable=True)
        if is_done := self._read_on(self._context.keep_waiting):
            self._take_in()
            self._load(self._find(keys))
        return is_done

    def catch_up_to_stop(self) -> None:
        """Wait for open transactions too, so that of two that stop, one sees all of both."""
        topic, self._frozen_ends = self._context.definition.topic, None
        # One at a time, since the answer waits until none that is asked for is being committed.
        for partition in self._others - self._followed:
            commits = self._context.group.committed([TopicPartition(topic, partition)])
            self.committed |= progress_in(commits, topic)
        self._choose()
        if self._reader:
            self._reader.move_ends()
        self._read_on(lambda: self._context.keep_waiting() or True)
        self._take_in()

    def load_for(self, shards: Partition) -> None:
        """Get what the others have of the keys that are new to one of this worker's partitions."""
        if self._reader and (keys := shards.unstored_keys()):
            self._load(self._index.find(keys))

    def let_go(self, keys: pl.Series) -> None:
        """Past the bound on memory, drop what was fetched for keys that got no shard here."""
        engine = self._engine
        if engine.memory_share > 1:
            unowned = set(keys).difference(*(engine.partition(p).slots for p in self._own))
            for shards in map(engine.partition, self._followed - {UNPLACED}):
                for key in unowned & shards.slots.keys():
                    shards.remove(key, is_stored_already=True)

    def _load(self, found: dict[int, list[int]]) -> None:
        """Fetch the records at these offsets of these partitions of the state topic."""
        context = self._context
        for source, offsets in found.items():
            tps = context.state_partitions(self._followed)
            reader = self._finder = self._finder or Reader(context.cluster, tps, None, FETCH_BYTES)
            reader.pause_only(tp for tp in tps if tp.partition != source)
            wanted = np.array(offsets)
            while len(wanted):
                reader.seek(TopicPartition(context.names.state, source), int(wanted[0]))
                records = _next_records(reader, context)
                passed, wanted = np.split(wanted, [np.searchsorted(wanted, records.next_offset)])
                self._restorer.read(
                    records := records.take(np.flatnonzero(np.isin(records.offsets, passed)))
                )
                if len(records) < len(passed):
                    raise KafkaError(f"{context.names.state} was compacted under this worker")
        if found:
            for partition in self._followed:
                self._restorer.close_commit(partition)
            self._take_in()

    def close(self) -> None:
        for reader in filter(None, (self._reader, self._finder)):
            reader.close()
        self._reader = self._finder = None

    def _refresh(self) -> None:
        context, self._refreshed = self._context, time.monotonic()
        commits = context.cluster.group_commits(context.names.group)
        self.committed |= progress_in(commits, context.definition.topic)
        for done in self.committed.values():
            self._engine.time_units.adopt(done.time_units or {})

    def _needed(self) -> set[int]:
        """The partitions to follow. One whose progress is not known may have any key."""
        ours = {None if p.placement is None else tuple(p.placement) for p in self._own.values()}
        return {
            other
            for other in self._others
            if other not in self.committed
            or any(may_share_keys(rules, self.committed[other].placement) for rules in ours)
        } | ({UNPLACED} if ours and self._context.definition.has_unplaced else set())

    def _choose(self) -> None:
        """To follow other partitions is to start again, which seldom happens twice."""
        if (needed := self._needed()) != self._followed:
            self.close()
            self._engine.keep_only(self._own.keys())
            self._restorer, self._index = Restorer(self._engine), ShardIndex()
            self._followed, self._unclosed, self._is_fresh = needed, set(), True
            self.times, self._read_at = {}, None
            if needed:
                tps = self._context.state_partitions(needed)
                self._reader = Reader(self._context.cluster, tps, None, FETCH_BYTES)

    def _read_on(self, goes_on: Callable[[], bool]) -> bool:
        """Read to the end, and on to where no commit is half read."""
        latest, self._is_partial = time.monotonic(), True
        while self._reader and (self._unclosed or not self._reader.caught_up):
            if not goes_on():
                return False
            if self._reader.caught_up:  # in the middle of a commit
                self._frozen_ends = None
            latest = time.monotonic() if self._read(POLL_MS) else latest
            if self._reader.caught_up and time.monotonic() - latest > MAX_UNCLOSED_S:
                raise KafkaError(f"a commit in {self._context.names.state} has no end")
        self._is_partial = False
        return True

    @property
    def _read_times(self) -> dict[int, float]:
        return {
            p: done.time for p, done in self._restorer.progress.items() if done.time is not None
        }

    def _take_in(self) -> None:
        """Load all that has been read."""
        self._owner.republish(self._restorer.load())
        self.times, self._read_at = self._read_times, None
        if self._is_fresh:  # the engine has lost the others' shards
            self._is_fresh, keys = False, self._owner.keys_in_question()
            self._load(self._find(pl.Series(keys, dtype=pl.String)))
            self._owner.republish(keys)

    def _read(self, timeout_ms: int) -> bool:
        assert self._reader
        for source, records in (fetched := list(self._reader.poll(timeout_ms))):
            if self._frozen_ends and records.next_offset > (end := self._frozen_ends[source]):
                records = records.before(end)
                self._reader.seek(TopicPartition(self._context.names.state, source), end)
            wanted, offsets, sizes = [], records.offsets.tolist(), records.values.lengths.tolist()
            for i, name in enumerate(changelog.names(records)):
                kind, partition, key, *_ = changelog.parse(name)
                if partition not in self._followed:
                    continue
                if kind == changelog.PROGRESS:
                    self._unclosed.discard(partition)
                    wanted.append(i)
                elif kind == changelog.SHARD:
                    self._unclosed.add(partition)
                    self._index.add(name, key, source, offsets[i] if sizes[i] > 0 else None)
                    wanted += [i] * (key in self._engine or self._is_of_pool(key))
            self._restorer.read(records.take(np.array(wanted, np.int64)))
        return bool(fetched)

    def _is_of_pool(self, key: Key) -> bool:
        return key is None and bool(self._engine.options.pool)

    def _find(self, keys: pl.Series | None) -> dict[int, list[int]]:
        if keys is None or not self._reader:
            return {}
        unknown = (key for key in keys.unique().to_list() if key not in self._engine)
        new = [key for key in unknown if not self._is_of_pool(key)]
        return self._index.find(new) if new else {}


def state_ends(context: WorkerContext) -> dict[int, int]:
    partitions = context.outputs[context.names.state].partitions
    return context.cluster.offsets(partitions, LATEST, stable=True)


def _next_records(reader: Reader, context: WorkerContext) -> Records:
    deadline = time.monotonic() + MAX_UNCLOSED_S
    while time.monotonic() < deadline:
        context.keep_waiting()
        for _, records in reader.poll():
            return records
    raise KafkaError(f"nothing could be read from {context.names.state}")

"""Models as one string of bytes: a line of JSON, then their parts (`livefit.state.codec`)."""

import itertools
from typing import NamedTuple

import numpy as np
from pydantic import AliasChoices, BaseModel, Field, ValidationError

from livefit.design.time_units import all_unix
from livefit.engine import Engine
from livefit.envelope import DamagedError, seal, unseal
from livefit.errors import LivefitError
from livefit.eventtime import Watermark
from livefit.learn.combine import collapse
from livefit.options import Options
from livefit.parts import Key, Parts
from livefit.state import codec, pool

_SHAPING = {"formula", "weight", "half_life", "window", "ridge", "loss", "pool"}
"""The options that saved sums and factors depend on."""


class _Header(BaseModel):
    options: Options
    watermark: Watermark = Field(validation_alias=AliasChoices("watermark", "clock"))
    parts: list[tuple[Key, int, int]]  # with their sizes
    time_units: dict[str, str] | None = None
    key: str | None = None  # the field


class Archive(NamedTuple):
    """Saved models, as they were read."""

    options: Options
    watermark: Watermark
    parts: Parts
    time_units: dict[str, str]
    key: str | None

    def check_fits(self, options: Options, keyed: bool) -> None:
        shaping = _SHAPING | ({"expire_keys"} if self.options.expire_keys else set())
        if differences := self.options.differences(options, shaping):
            raise LivefitError(f"the saved models have {differences}")
        if any((key is not None) != keyed for key, _ in self.parts.keys() - self._pool):
            raise LivefitError(f"the saved models were fitted with{'out' * keyed} --key")

    @property
    def _pool(self) -> set[tuple[Key, int]]:
        return {pool.PART} if self.options.pool else set()

    def load_into(self, engine: Engine, partition: int = 0) -> None:
        engine.time_units.adopt(self.time_units)
        engine.partition(partition).load(self.parts)
        engine.partition(partition).watermark = self.watermark


def to_bytes(engine: Engine, key_field: str | None = None) -> bytes:
    """This makes one shard of each model that has several."""
    store, parts = engine.store, Parts()
    slots = np.fromiter(store.leaders.values(), np.int64)
    for slot in store.shared(slots).tolist():
        if engine.options.window or engine.options.added_learners:
            raise LivefitError(
                "a model that spans partitions cannot be saved with a window or river"
            )
        collapse(engine.exact, slot)
    for group in store.in_groups(slots):
        parts |= codec.encode(store, group)
    if engine.exact.pool:
        parts[pool.PART] = engine.exact.pool.as_one_share().to_bytes(store.pool_calibration)
    header = _Header(
        options=Options.of(**engine.options.model_dump(include=set(Options.model_fields))),
        watermark=engine.partition(0).watermark,
        parts=[(key, part, len(data)) for (key, part), data in parts.items()],
        time_units=engine.time_units.settled,
        key=key_field,
    )
    return seal(b"".join([header.model_dump_json().encode(), b"\n", *parts.values()]))


def from_bytes(data: bytes) -> Archive:
    line, _, body = unseal(data).partition(b"\n")
    try:
        header = _Header.model_validate_json(line)
    except ValidationError:
        raise DamagedError("the saved data does not hold models") from None
    ends = itertools.accumulate(size for *_, size in header.parts)
    found = zip(header.parts, ends, strict=True)
    parts = {(key, part): body[end - size : end] for (key, part, size), end in found}
    units = all_unix(header.options.time_fields) if header.time_units is None else header.time_units
    return Archive(header.options, header.watermark, parts, units, header.key)

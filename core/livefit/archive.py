"""Models as one string of bytes: a line of JSON, then their parts (`livefit.learning.saving`)."""

import itertools
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from livefit.envelope import DamagedError, seal, unseal
from livefit.errors import LivefitError
from livefit.learning import saving
from livefit.learning.expiry import Clock
from livefit.learning.merging import collapse
from livefit.learning.store import Key
from livefit.models import Models
from livefit.options import Options

_SHAPING = {"formula", "weight", "half_life", "window", "ridge"}
"""The options that saved sums and factors depend on."""


class _Header(BaseModel):
    options: Options
    clock: Clock
    parts: list[tuple[Key, int, int]]  # with their sizes
    time_units: dict[str, str] | None = None


class Archive(NamedTuple):
    options: Options
    clock: Clock
    parts: saving.Parts
    time_units: dict[str, str] | None

    def check_fits(self, options: Options, keyed: bool) -> None:
        shaping = _SHAPING | ({"expire_keys"} if self.options.expire_keys else set())
        if differences := self.options.differences(options, shaping):
            raise LivefitError(f"the saved models have {differences}")
        if any((key is not None) != keyed for key, _ in self.parts):
            raise LivefitError(f"the saved models were fitted with{'out' * keyed} --key")

    def load_into(self, models: Models, partition: int = 0) -> None:
        models.time_units.adopt(self.time_units)
        models.load(self.parts, partition)
        models.router.clocks[partition] = self.clock


def to_bytes(models: Models) -> bytes:
    """This makes one shard of each model that has several."""
    store = models.store
    slots = np.fromiter(store.leaders.values(), np.int64)
    for slot in slots[store.shards.desks["next"][slots] != slots].tolist():
        if models.options.window or models.options.rivals:
            raise LivefitError(
                "a model that spans partitions cannot be saved with a window or river"
            )
        collapse(store, slot)
    parts = saving.parts_of(store, slots)
    header = _Header(
        options=Options.of(**models.options.model_dump(include=set(Options.model_fields))),
        clock=models.router.clocks[0],
        parts=[(key, part, len(data)) for (key, part), data in parts.items()],
        time_units=models.time_units.settled,
    )
    return seal(b"".join([header.model_dump_json().encode(), b"\n", *parts.values()]))


def from_bytes(data: bytes) -> Archive:
    line, _, body = unseal(data).partition(b"\n")
    try:
        header = _Header.model_validate_json(line)
    except ValidationError:
        raise DamagedError("the saved data does not hold models") from None
    ends = itertools.accumulate(size for *_, size in header.parts)
    places = zip(header.parts, ends, strict=True)
    parts = {(key, part): body[end - size : end] for (key, part, size), end in places}
    return Archive(header.options, header.clock, parts, header.time_units)

"""JSON Lines, decoded just as Kafka messages are."""

import io
import itertools
from collections.abc import Iterator

from livefit.formula import parse
from livefit_worker.batch import Batch
from livefit_worker.decoding import SAMPLE_SIZE, JsonDecoder, usual_fields
from livefit_worker.files.blocks import blocks
from livefit_worker.settings import ModelSettings


class JsonLinesSource:
    def __init__(self, stream: io.BufferedReader, model: ModelSettings) -> None:
        self._blocks = filter(None, blocks(stream, _split))
        self._first: list[bytes] = []
        if parse(model.formula).has_dot:
            for lines in self._blocks:
                self._first += lines
                if len(self._first) >= SAMPLE_SIZE:
                    break
            model = model.resolved(usual_fields(self._first[:SAMPLE_SIZE]))
        self.model = model
        self._decoder = JsonDecoder(model)

    def batches(self) -> Iterator[Batch]:
        return map(self._decoder.decode, filter(None, itertools.chain([self._first], self._blocks)))

    def absent_field(self) -> str | None:
        return self._decoder.absent_field()


def _split(data: bytes) -> tuple[list[bytes], bytes]:
    *lines, rest = data.split(b"\n")
    return list(filter(bytes.strip, lines)), rest

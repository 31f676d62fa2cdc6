"""JSON Lines, decoded just as Kafka messages are."""

import io
import itertools
from collections.abc import Iterator

from livefit.terms.parser import parse
from livefit_worker.batch import Batch
from livefit_worker.decoding.decoder import SAMPLE_SIZE, JsonDecoder, usual_fields
from livefit_worker.files.blocks import MAX_ROW_BYTES, blocks
from livefit_worker.settings import ModelSettings
from livefit_worker.spans import Spans


class JsonLinesSource:
    def __init__(self, stream: io.BufferedReader, model: ModelSettings) -> None:
        head = []
        if parse(model.formula).has_dot:
            head = list(itertools.islice(filter(bytes.strip, _lines(stream)), SAMPLE_SIZE))
            model = model.resolved(usual_fields(head))
        self.model = model
        self._blocks = blocks(stream, _split, b"".join(head))
        self._decoder = JsonDecoder(model)

    def batches(self) -> Iterator[Batch]:
        return (self._decoder.decode(lines) for lines in self._blocks if len(lines.starts))

    def absent_field(self) -> str | None:
        return self._decoder.absent_field()


def _lines(stream: io.BufferedReader) -> Iterator[bytes]:
    return iter(lambda: stream.readline(MAX_ROW_BYTES), b"")


def _split(data: bytes) -> tuple[Spans, bytes]:
    lines = Spans.of_lines(data)
    filled = lines.array[lines.starts] > ord(" ")
    filled[~filled] = [bool(line.strip()) for line in lines.take(~filled).to_list()]
    return lines.take(filled), data[data.rfind(b"\n") + 1 :]

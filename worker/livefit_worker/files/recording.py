"""A recording: Kafka records as a Parquet table.

The file's metadata has `livefit.recording`, an `About` as JSON. A record's `headers` are as Kafka
writes them: a count, then each name and value, all after zigzag varints.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow
from pyarrow import parquet
from pydantic import BaseModel

from livefit.envelope import FORMAT_VERSION, require_known_format
from livefit.jit import Ints
from livefit_worker.columns.batch import Batch
from livefit_worker.columns.binary import NULL, BinaryArray
from livefit_worker.columns.records import Records
from livefit_worker.files.outputs import writing
from livefit_worker.files.parquet import reading
from livefit_worker.serde.json_parser import fields_of
from livefit_worker.serde.record_decoder import RecordDecoder, without_tombstones
from livefit_worker.serde.registry import Description, Registry
from livefit_worker.settings.cluster import RegistrySettings
from livefit_worker.settings.fields import Fields

ABOUT = "livefit.recording"
GROUP_BYTES = 8 << 20
SCHEMA = pyarrow.schema(
    {"partition": pyarrow.int64(), "offset": pyarrow.int64(), "timestamp": pyarrow.int64()}
    | dict.fromkeys(("key", "value", "headers"), pyarrow.large_binary())
)


class About(BaseModel):
    """What a recording says of its topic."""

    format: int = FORMAT_VERSION
    topic: str
    partitions: int
    schemas: dict[int, Description] = {}


def as_table(partition: int, records: Records) -> pyarrow.Table:
    numbers = np.full(len(records), partition), records.offsets, records.timestamps
    strings = (column.to_arrow() for column in (records.keys, records.values, records.headers))
    return pyarrow.table([*numbers, *strings], schema=SCHEMA)


@contextlib.contextmanager
def recorder(path: Path, about: Callable[[], About]) -> Iterator[Callable[[pyarrow.Table], None]]:
    """What has been written is kept, whatever ends the recording."""
    tables: list[pyarrow.Table] = []
    size = 0

    def write(table: pyarrow.Table, group_bytes: int = GROUP_BYTES) -> None:
        nonlocal size
        tables.append(table)
        if (size := size + table.nbytes) >= group_bytes:
            with writing(path):
                writer.write_table(pyarrow.concat_tables(tables))
            tables[:], size = [], 0

    options = {"compression": "zstd", "write_page_checksum": True, "write_statistics": False}
    with (
        path.open("xb", buffering=0) as file,
        parquet.ParquetWriter(file, SCHEMA, **options) as writer,
    ):
        try:
            yield write
        finally:
            write(SCHEMA.empty_table(), 0)
            writer.add_key_value_metadata({ABOUT: about().model_dump_json()})
            with writing(path):
                writer.close()


def is_recording(file: parquet.ParquetFile) -> bool:
    return ABOUT.encode() in (file.metadata.metadata or {})


class Recording:
    """Reads a recording as Kafka records, or as batches."""

    def __init__(
        self, file: parquet.ParquetFile, fields: Fields, registry: RegistrySettings | None
    ) -> None:
        self._file = file
        self.about = About.model_validate_json(file.metadata.metadata[ABOUT.encode()])
        require_known_format(self.about.format)
        self._registry = Registry(registry, self.about.schemas)
        self._decoder = RecordDecoder(fields, self._registry)
        self.partitions = self.about.partitions

    def records(self) -> Iterator[tuple[Ints, Records]]:
        """With the partition of each."""
        with reading():
            for group in range(self._file.num_row_groups):
                if table := self._file.read_row_group(group):
                    partitions, offsets, times = (np.array(column) for column in table.columns[:3])
                    keys, values, headers = map(BinaryArray.of_arrow, table.columns[3:])
                    yield partitions, Records(offsets, times, keys, values, headers, {}, 0)

    def names(self) -> list[str]:
        firsts = itertools.islice(self.records(), 1)
        return [name for _, first in firsts for name in self._decoder.usual_fields(first.values)]

    def batches(self, fields: Fields) -> Iterator[Batch]:
        self._decoder = RecordDecoder(fields, self._registry)
        for partitions, records in self.records():
            kept = partitions[records.values.lengths != NULL]
            if len(kept):
                yield self._decoder.decode_records(without_tombstones(records), kept)

    def messages(self, key: str | None) -> Iterator[BinaryArray]:
        return (records.values for _, records in self.records())

    cells = staticmethod(fields_of)

    def absent_field(self) -> str | None:
        return self._decoder.absent_field()

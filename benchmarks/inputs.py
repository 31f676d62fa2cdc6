"""Other inputs and options, against livefit's own rate on large plain batches of JSON."""

import contextlib
import io
import itertools
from collections.abc import Iterator
from functools import partial

import fastavro
import polars as pl

from benchmarks.harness import Result, Trial, readings, report
from benchmarks.testbed import Testbed, as_json, testbed
from tests.support.registry import MockRegistry, avro_record

RECORDS, ROUNDS = 5_000_000, 3
LABEL_DELAY_ROWS = 100_000
PLAIN = "y ~ .", "--key=key"


def with_bad_messages(frame: pl.DataFrame) -> Iterator[tuple]:
    return ((key, text if i % 100 else text[:-9]) for i, (key, text) in enumerate(as_json(frame)))


def as_avro(frame: pl.DataFrame, registry: MockRegistry) -> Iterator[tuple]:
    schema = avro_record(**dict.fromkeys(frame.columns, "double") | {"key": "string"})
    header, parsed = (
        registry.serializer(schema)(frame.row(0, named=True))[:5],
        fastavro.parse_schema(schema),
    )
    for row in frame.iter_rows(named=True):
        fastavro.schemaless_writer(body := io.BytesIO(), parsed, row)
        yield row["key"], header + body.getvalue()


def join_trial(bed: Testbed, frame: pl.DataFrame) -> Trial:
    """Its rate counts rows and labels alike. Both are keyed by the model's key."""
    frame = frame.with_columns(id=pl.format("trip-{}", pl.int_range(pl.len())))
    start = bed.now_ms - 3_600_000

    def fill(half: pl.DataFrame, delay: int) -> str:
        return bed.fill((*m, start + (i + delay) // 10) for i, m in enumerate(as_json(half)))

    rows, labels = fill(frame.drop("y"), 0), fill(frame.select("key", "id", "y"), LABEL_DELAY_ROWS)

    def trial() -> Result:
        found = bed.worker(
            rows, len(frame), *PLAIN, "--id=id", "--labels-topic", labels, check_fit=False
        )
        assert sum(progress.matched for progress in bed.progress) == len(frame)
        return found._replace(rate=2 * found.rate, cpu_ns=found.cpu_ns / 2)

    return trial


def targets(bed: Testbed, registry: MockRegistry) -> Iterator[tuple[str, Trial]]:
    frame, fifth = readings(RECORDS), RECORDS // 5
    singly = bed.fill(as_json(frame[:fifth]), {"batch.num.messages": 1, "linger.ms": 0})
    yield "one record in each batch", partial(bed.worker, singly, fifth)
    for codec in ("lz4", "zstd"):
        yield (
            codec,
            partial(bed.worker, bed.fill(as_json(frame), {"compression.type": codec}), RECORDS),
        )
    yield (
        "1% bad messages",
        partial(bed.worker, bed.fill(with_bad_messages(frame)), RECORDS * 99 // 100),
    )
    avro = bed.fill(as_avro(frame, registry))
    yield "Avro", partial(bed.worker, avro, RECORDS, *PLAIN, "--schema-registry", registry.url)
    yield "late labels", join_trial(bed, frame[: RECORDS // 2])
    many = bed.fill(as_json(readings(RECORDS, keys=100_000)))
    yield "100,000 keys", partial(bed.worker, many, RECORDS)


def run() -> None:
    with testbed() as bed, contextlib.closing(MockRegistry()) as registry:
        plain = partial(bed.worker, bed.fill(as_json(readings(RECORDS))), RECORDS)
        trials = dict(itertools.chain([("", plain)], targets(bed, registry)))
        rounds = [{title: trial() for title, trial in trials.items()} for _ in range(ROUNDS)]
        plains = [results.pop("") for results in rounds]
        for title in rounds[0]:
            report(f"{title}; plain", [results[title] for results in rounds], plains)

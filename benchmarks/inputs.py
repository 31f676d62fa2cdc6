"""Other inputs and options, against livefit's own rate on large plain batches of JSON."""

import contextlib
import io
import itertools
import json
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


def in_envelopes(frame: pl.DataFrame, opening: str, closing: str) -> Iterator[tuple]:
    return ((key, opening + text + closing) for key, text in as_json(frame))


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
        assert sum(progress.labels.matched for progress in bed.progress) == len(frame)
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


def sweep(bed: Testbed) -> Iterator[tuple[str, Trial]]:
    def trial(
        messages: Iterator[tuple], records: int, *flags: str, check_fit: bool = True
    ) -> Trial:
        return partial(bed.worker, bed.fill(messages), records, *flags, check_fit=check_fit)

    frame = readings(count := RECORDS // 5 * 2)
    for features, rows in ((1, count), (32, count // 2), (128, count // 5)):
        yield (
            f"{features} features",
            trial(as_json(readings(rows, features)), rows, check_fit=features < 100),
        )
    yield "skewed keys", trial(as_json(readings(count, skew=1.2)), count, check_fit=False)
    formula = "y ~ " + " + ".join(frame.columns[1:-1])
    unused = json.dumps({f"unused_{i}": [i + 0.125, "text"][i % 2] for i in range(50)})[:-1] + ","
    wide = ((key, unused + text[1:]) for key, text in as_json(frame[: count // 2]))
    yield "50 unused fields", trial(wide, count // 2, formula, "--key=key")
    event = '{"before":null,"after":', ',"source":{"db":"shop","table":"t"},"op":"c","ts_ms":1}'
    yield "Debezium events", trial(in_envelopes(frame[: count // 2], *event), count // 2)
    schema = {
        "type": "struct",
        "fields": [{"type": "double", "field": name} for name in frame.columns],
    }
    wrapped = in_envelopes(frame[: count // 2], f'{{"schema":{json.dumps(schema)},"payload":', "}")
    yield "Connect's envelope", trial(wrapped, count // 2)
    escaped = ((key, text.replace("sensor-", "Z\\u00fcrich-")) for key, text in as_json(frame))
    yield "escapes in keys", trial(escaped, count)

    stamps = pl.from_epoch(1_700_000_000 + pl.int_range(pl.len()), "s").dt.strftime("%FT%TZ")
    rich = frame.with_columns(t=stamps, w=2.0, c=pl.format("zone-{}", pl.int_range(pl.len()) % 7))
    topic = bed.fill(as_json(rich))
    for terms, *flags in [
        ("", "--half-life=500"),
        ("", "--half-life=5d", "--time=t"),
        ("", "--window=500"),
        ("", "--weight=w", "--ridge=1"),
        ("", "--expire-keys=1d"),
        (" + C(c) + lag(x0)",),
    ]:
        title = f"`{' '.join([terms.strip(), *flags]).strip()}`"
        yield title, partial(bed.worker, topic, count, formula + terms, "--key=@key", *flags)
    unkeyed = ((None, text) for _, text in as_json(frame))
    yield "keys that span partitions", trial(unkeyed, count)
    yield (
        "`--compare=river-sgd`",
        trial(as_json(frame[: count // 5]), count // 5, *PLAIN, "--compare=river-sgd"),
    )
    million = bed.fill(as_json(readings(RECORDS, keys=1_000_000)))
    yield "1,000,000 keys", partial(bed.worker, million, RECORDS, check_fit=False)


def run() -> None:
    with testbed() as bed, contextlib.closing(MockRegistry()) as registry:
        plain = partial(bed.worker, bed.fill(as_json(readings(RECORDS))), RECORDS)
        trials = dict(itertools.chain([("", plain)], targets(bed, registry)))
        rounds = [{title: trial() for title, trial in trials.items()} for _ in range(ROUNDS)]
        plains = [results.pop("") for results in rounds]
        for title in rounds[0]:
            report(f"{title}; plain", [results[title] for results in rounds], plains)
        for title, trial in sweep(bed):
            report(f"{title}; plain", [trial()] * ROUNDS, plains)

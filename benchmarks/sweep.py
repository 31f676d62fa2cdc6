"""A search for cliffs: other shapes and options, once each, each beside a plain run."""

import json
from collections.abc import Iterator
from functools import partial

import polars as pl

from benchmarks.harness import Trial, compare, readings
from benchmarks.inputs import PLAIN, RECORDS
from benchmarks.testbed import Testbed, as_json, testbed

SHORT = RECORDS // 5 * 2


def in_envelopes(frame: pl.DataFrame, opening: str, closing: str) -> Iterator[tuple]:
    return ((key, opening + text + closing) for key, text in as_json(frame))


def trials(bed: Testbed) -> Iterator[tuple[str, Trial]]:
    def trial(
        messages: Iterator[tuple], records: int, *flags: str, check_fit: bool = True
    ) -> Trial:
        return partial(bed.worker, bed.fill(messages), records, *flags, check_fit=check_fit)

    frame = readings(count := SHORT)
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
        ("", "--loss=huber"),
        ("", "--pool=10"),
        (" + C(c) + lag(x0)",),
    ]:
        title = f"`{' '.join([terms.strip(), *flags]).strip()}`"
        yield title, partial(bed.worker, topic, count, formula + terms, "--key=@key", *flags)
    yield (
        "`--compare=river-sgd`",
        trial(as_json(frame[: count // 5]), count // 5, *PLAIN, "--compare=river-sgd"),
    )
    million = bed.fill(as_json(readings(RECORDS, keys=1_000_000)))
    yield "1,000,000 keys", partial(bed.worker, million, RECORDS, check_fit=False)


def run() -> None:
    with testbed() as bed:
        plain = partial(bed.worker, bed.fill(as_json(readings(SHORT))), SHORT)
        plain()  # the broker warms up
        for title, trial in trials(bed):
            compare(f"{title}; plain", trial, plain, 1, warm_up=False)

"""Judging a pipeline by its topics alone, read with confluent-kafka, against exact fractions."""

import json
from collections import Counter, defaultdict

from pytest import approx

from tests.chaos.loads import BAD
from tests.support.answers import estimates, exact_fit


class ViolationError(AssertionError):
    pass


def require_same(what, found, expected):
    found, expected = Counter(found), Counter(expected)
    if found != expected:
        lost, extra = expected - found, found - expected
        raise ViolationError(
            f"{what}: {lost.total()} lost {list(lost)[:3]}, {extra.total()} extra {list(extra)[:3]}"
        )


def check_for_doubles(stream):
    origins = [(p["partition"], p["offset"]) for p in stream.read(".predictions")]
    require_same("predictions", origins, set(origins))


def check(stream, load, shown):
    """`shown` has the model documents that `livefit show` printed. Returns what it counted."""
    good, predicted, rejected, labelled, inputs = defaultdict(list), [], [], set(), 0
    for suffix in load.suffixes:
        for message in stream.messages(suffix):
            origin, inputs = (message.topic(), message.partition(), message.offset()), inputs + 1
            if message.value() in BAD or (suffix and message.key() in labelled):
                rejected.append(origin)
                continue
            good[suffix].append(json.loads(message.value()))
            labelled.add(message.key()) if suffix else predicted.append(origin[1:])
    predictions, rejects = stream.read(".predictions"), stream.read(".rejects")
    require_same("predictions", ((p["partition"], p["offset"]) for p in predictions), predicted)
    require_same("rejects", ((r["topic"], r["partition"], r["offset"]) for r in rejects), rejected)

    by_key = defaultdict(list)
    for key, *row in load.weighted_rows(*(good[suffix] for suffix in load.suffixes)):
        by_key[key].append(row)
    expected = {}
    for key, rows in by_key.items():
        xs, ys, weights = zip(*rows, strict=True)
        expected[key] = len(rows), exact_fit([(1, x) for x in xs], ys, weights)
    published = {document["key"]: document for document in stream.read(".coefficients")}
    for what, documents in (("show", shown), ("the coefficients topic", published.values())):
        require_same(what, (document["key"] for document in documents), list(expected))
        for document in documents:
            count, exact = expected[document["key"]]
            if (document["n"], estimates(document)[:2]) != (count, approx(exact, rel=1e-9)):
                found = document["n"], estimates(document)[:2]
                raise ViolationError(
                    f"{what} has {found} for {document['key']}, not {count, exact}"
                )
    counts = {"inputs": inputs, "predictions": len(predictions), "rejects": len(rejects)}
    return counts | {
        "learnt": sum(count for count, _ in expected.values()),
        "models": len(expected),
    }

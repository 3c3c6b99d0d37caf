"""Summarise a study or a validation on one screen, from the record alone, fresh or stored."""

import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kfs._core.errors import listing
from kfs._core.evidence import Estimate
from kfs._core.result import ALL_COLUMNS, NO_INTERVAL, PANEL, Score
from kfs._evidence.shift import Shift
from kfs._store.ownership import FEATURES

Record = dict[str, Any]
MOST_NAMES, WIDTH = 30, 76
MOST_SCORES = 3


def lines(record: Record) -> list[str]:
    parts = _validation(record) if "validation_format" in record else _study(record)
    return [line for part in parts if part for line in ("", *part)][1:]


def _study(record: Record) -> list[list[str]]:
    split = record.get("split", {}).get("reason")
    return [
        [*verdict_of(record), *filter(None, [split])],
        _panel(record),
        _scores(record),
        *_subgroups(record),
        [*record.get("remarks", ()), *_cohort(record), *_stability(record)],
        _comparison(record),
    ]


def _validation(record: Record) -> list[list[str]]:
    n_rows, n_subjects, scores = record["n_samples"], record["n_subjects"], record["scores"]
    subjects = f" of {n_subjects:,} subjects" * (n_subjects < n_rows)
    heading = [f"Scores on {n_rows:,} rows{subjects}, with 95% intervals:"] * bool(scores)
    table = _aligned([(f"  {name}", _in_full(each)) for name, each in scores.items()], gap=2)
    by_size = sorted(map(Shift.named, record["shift"].items()), key=lambda pair: -pair[1].size)
    moves = ", ".join(f"{name} {shift}" for name, shift in by_size[:5] if str(shift))
    return [
        verdict_of(record),
        [*heading, *table, *record["remarks"]],
        *_subgroups(record),
        [f"Largest shifts from training: {moves}."] * bool(moves),
    ]


def _subgroups(record: Record) -> Iterator[list[str]]:
    for column, levels in record.get("by", {}).items():
        measure = record["measure"]
        rows = [
            (f"  {level}", f"{_in_full(each['scores'][measure])}, n = {each['n_samples']:,}")
            for level, each in levels.items()
        ]
        if sites := record.get("sites"):
            rows.append(("  pooled", _in_full(sites["pooled"])))
        yield [f"{measure} by {column}:", *_aligned(rows, gap=2)]


def _in_full(stored: Record) -> str:
    value, low, high = np.array([stored["value"], *stored["interval"]], float).tolist()
    return Estimate(value, (low, high)).in_full()


def verdict_of(record: Record) -> list[str]:
    if "verdict" in record:
        return list(record["verdict"])
    score = _score(record["score"])  # format 1
    return [f"The panel has {score.metric} {score}. It wasn't compared with chance."]


def score_rows(record: Record) -> Iterator[dict[str, Any]]:
    models = {PANEL: _panel_scores(record), ALL_COLUMNS: _by_metric(record["all_features_score"])}
    models |= {name: _by_metric(each) for name, each in record.get("baselines", {}).items()}
    for model, scores in models.items():
        for stored in scores:
            own, lead = _score(stored), _score(stored.get("difference", {}))
            row = {"model": model, "metric": own.metric, "mean": own.mean}
            row |= dict(zip(("low", "high"), own.interval, strict=True)) | {"std": own.std}
            yield row | dict(
                zip(("lead", "lead_low", "lead_high"), (lead.mean, *lead.interval), strict=True)
            )


def _panel(record: Record) -> list[str]:
    if not (names := record["selected"]):
        return []
    heading = f"Selected {len(names):,} of {record['n_features']:,} columns"
    if record["k"] != len(names):
        heading += f" in {record['k']:,} groups"
    if "cost" in record:
        heading += f", costing {record['cost']:g}"
    if "fdr" in record:
        heading += f" at a false discovery rate of {record['fdr']:g}"
    if record.get("alpha") is not None:
        heading += f" at alpha {record['alpha']:g}"
    found = [f"{heading}, most important first:", *_wrapped(names)]
    if blocks := record.get("blocks"):
        counts = (f"{len(block['selected'])} from {name}" for name, block in blocks.items())
        found.append(f"Of these, {', '.join(counts)}.")
    if noise := record.get("within_noise"):
        which = "any of them" if len(noise) == len(names) > 1 else listing(noise, 10)
        found.append(f"Noise could have done as well as {which}.")
    if text := [name for name in names if name in record["model"]["categories"]]:
        found.append(f"Read as categories: {listing(text)}.")
    return found


def _scores(record: Record) -> list[str]:
    """Return the panel's scores, then the baselines in the one measure that they are
    compared in.
    """
    own = _panel_scores(record)
    rows = [("On held-out rows", "(95% interval)", "")]
    rows += [(f"  {s['metric']}", _score(s).with_interval(), "") for s in own[:MOST_SCORES]]
    metric = record.get("compared_in", record["score"]["metric"])
    others = dict(record.get("baselines", {}))
    others |= {f"{name} alone": block["score"] for name, block in record.get("blocks", {}).items()}
    rows += [(f"Others' {metric}", "", "the panel's lead")] * bool(others)
    for name, other in others.items():
        stored = next(each for each in _by_metric(other) if each["metric"] == metric)
        lead = _score(stored["difference"]).with_interval("+")
        rows.append((f"  {name}", _score(stored).with_interval(), lead))
    if record["task"] != "unsupervised":
        whole = record["all_features_score"]
        shown = _by_metric(whole)[-1]  # from format 4 on, it is in the verdict's measure
        if (place := _metrics(own).index(shown["metric"])) < MOST_SCORES:
            beside = f"{whole.get('of', ALL_COLUMNS)}: {_score(shown).mean:.3f}"
            rows[place + 1] = (*rows[place + 1][:2], beside)
    return _aligned(rows)


def _panel_scores(record: Record) -> list[Record]:
    """Return the verdict's measure first."""
    scores = [record["score"], *record.get("other_scores", {}).values()]
    return sorted(scores, key=lambda score: score["metric"] != record.get("measure"))


def _metrics(scores: Iterable[Record]) -> list[str]:
    return [score["metric"] for score in scores]


def _by_metric(baseline: Record) -> list[Record]:
    return [baseline, *baseline.get("other_scores", {}).values()]


def _score(stored: Record) -> Score:
    def numbers(values: Any) -> tuple[float, ...]:
        return tuple(np.array(values, float).tolist())  # null is NaN

    low, high = numbers(stored.get("interval") or NO_INTERVAL)
    folds, weights = (numbers(stored.get(key, ())) for key in ("folds", "weights"))
    return Score(stored.get("metric", ""), folds, (low, high), weights)


def _cohort(record: Record) -> list[str]:
    scores, intervals = record.get("test_scores", {}), record.get("test_intervals", {})
    wanted = (*_metrics(_panel_scores(record))[:2], "sensitivity", "specificity")
    stored = {name: {"folds": [scores[name]], "interval": intervals.get(name)} for name in scores}
    shown = [f"{name} {_score(stored[name]).with_interval()}" for name in wanted if name in stored]
    others = [
        f"{name} {_score(_by_metric(each)[-1]).mean:z.3f}"
        for name, each in record.get("test", {}).get("baselines", {}).items()
    ]
    beside = [f"  Others' {record.get('measure')} there: {', '.join(others)}"] * bool(others)
    return [f"Test cohort: {', '.join(shown)}", *beside] if shown else []


def _stability(record: Record) -> list[str]:
    if not (found := record.get("stability")):
        return []
    return [
        f"Stability index {found['index']:.2f}. {len(found['stable'])} columns were selected on "
        f"at least {found['cutoff']:.0%} of {found['resamples']} random halves.",
        *_wrapped([f"{name} ({found['frequencies'][name]:.0%})" for name in found["stable"]]),
    ]


def _comparison(record: Record) -> list[str]:
    def test(arm: Record, suffix: str) -> str:
        t, p = (arm.get(name + suffix) for name in "tp")
        return "-" if t is None else f"{t:.2f} ({p:.3f})"

    header = (
        "arm",
        "alpha",
        record["score"]["metric"],
        "sparse rate",
        "pruned",
        "t (p)",
        "corrected",
    )
    rows = [
        (
            *(name, f"{arm['alpha']:g}", str(_score(arm)), f"{arm['sparse_rate']:.1%}"),
            *(f"{arm['sparse_accuracy']:.3f}", test(arm, ""), test(arm, "_corrected")),
        )
        for name, arm in record.get("comparison", {}).items()
    ]
    return _aligned([header, *rows], gap=2) if rows else []


def _aligned(rows: Iterable[Iterable[str]], gap: int = 3) -> list[str]:
    rows = list(map(list, rows))
    widths = [max(map(len, column)) + gap for column in zip(*rows, strict=True)]
    return ["".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _wrapped(names: list[str]) -> list[str]:
    found: list[str] = []
    for name in names[:MOST_NAMES]:  # textwrap would break a name at its spaces
        if not found or len(found[-1]) + len(name) > WIDTH:
            found.append("")
        found[-1] += f"{name}, "
    more = f" and {len(names) - MOST_NAMES:,} more in {FEATURES}" if len(names) > MOST_NAMES else ""
    text = "\n".join(line.rstrip() for line in found)[:-1] + more
    return textwrap.indent(text, "  ").splitlines()

"""The files that a finished run leaves, as docs/deploying.md describes them."""

import csv
import json
import math
from pathlib import Path
from typing import Any

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.evidence import Baseline, Estimate, Rate
from kfs._core.model import Panel
from kfs._core.result import Arm, Score, Stability
from kfs._core.run import Run
from kfs._core.verdict import verdict
from kfs._store import packing
from kfs._store.files import atomic_path, spreadsheet_safe
from kfs._store.ownership import FEATURES, PANELS, PREDICTIONS, REPORT, RESULT
from kfs._store.predictions import write_predictions

FORMAT = 2


def write_run(folder: Path, run: Run, report: str) -> None:
    """Write all but the Keras model. result.json comes last: it marks the run as finished."""
    _write_features(folder / FEATURES, run)
    write_predictions(folder / PREDICTIONS, run)
    packing.save(folder / PANELS, list(zip(run.other_cards, run.result.other_panels, strict=True)))
    record = json.dumps(_without_nan(_record(run)), indent=2, ensure_ascii=False)
    for name, text in ((REPORT, report), (RESULT, record + "\n")):
        with atomic_path(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_result(folder: Path) -> tuple[dict[str, Any], ModelCard]:
    """The record and the card of a run that has a model."""
    record, card = read_record(folder)
    if not card.features:
        raise InputError(
            f"The run in {folder} selected no column, so it has no model. For the best few "
            "columns regardless, run kfs-train with -k in place of --fdr."
        )
    return record, card


def read_record(folder: Path) -> tuple[dict[str, Any], ModelCard]:
    path = folder / RESULT
    if not path.is_file():
        raise InputError(
            f"{folder} has no {RESULT}, so it isn't a finished run. "
            "If kfs-train was interrupted, give the same command again to resume."
        )
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        if record["format"] <= FORMAT:
            return record, ModelCard.from_record(record["model"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Run kfs-train again to rewrite it.") from None
    raise InputError(
        f"{path} has format {record['format']}, and this kfs reads formats up to {FORMAT}. "
        "Upgrade kfs."
    )


def read_panel(folder: Path, size: int) -> tuple[ModelCard, Panel]:
    """The model for another size on the run's curve."""
    stored = packing.load(folder / PANELS)
    if stored is None:
        raise InputError(f"{folder / PANELS} is missing or damaged. Run kfs-train again.")
    by_size = {panel.size: (card, panel) for card, panel in stored}
    if size not in by_size:
        sizes = ", ".join(map(str, sorted(by_size))) or "no other size"
        raise InputError(
            f"This run has no panel of size {size}. It has {sizes}. "
            f"For that size, run kfs-train with -k {size}."
        )
    return by_size[size]


def _record(run: Run) -> dict[str, Any]:
    result, settings = run.result, run.settings
    has_costs = settings.feature_groups.costs is not None
    panels = {panel.size: run.ranked_names(panel) for panel in result.other_panels}
    record = {
        "format": FORMAT,
        "selected": run.ranked_names(result.panel),
        "k": result.panel.size,
        "n_samples": run.data.n_rows,
        "n_features": run.n_candidates,
        "task": run.data.target.task,
        "method": settings.method,
        "score": _score(result.score),
        "all_features_score": _score(result.baseline) | {"of": run.baseline_name},
        "other_scores": {score.metric: _score(score) for score in result.scores[1:]},
        **_evidence(run),
        "fold_sizes": [fold.size for fold in result.folds],
        "n_parameters": result.panel.model.network.n_parameters,
        "curve": [
            {"k": point.size, "score": _score(point.score), "selected": panels.get(point.size)}
            | {name: _score(score) for name, score in point.baselines.items()}
            | ({"cost": point.cost} if has_costs else {})
            for point in result.curve
        ],
    }
    if has_costs:
        record["cost"] = result.panel.cost
    if settings.method == "fixed":
        record |= {"alpha": result.alpha, "sparse_rate": result.sparse_rate}
    if run.is_unsupervised:
        record["explained_by_column"] = run.worst_rebuilt
    if result.comparison:
        record["comparison"] = {name: _arm(arm) for name, arm in result.comparison.items()}
    if result.stability:
        record["stability"] = _stability(result.stability, run.data.names)
    if result.test_scores:
        record["test_scores"] = {name: each.mean for name, each in result.test_scores.items()}
        record["test_intervals"] = {name: s.interval for name, s in result.test_scores.items()}
    if result.q_values is not None:
        q_values = zip(run.data.names, result.q_values.tolist(), strict=True)
        record |= {"fdr": settings.fdr, "q_values": {name: q for name, q in q_values if q < 1}}
    return record | {
        "folds": run.folds,
        "notes": run.notes,
        "warnings": run.warnings,
        "set_aside": run.set_aside,
        "command": run.command,
        "seed": settings.seed,
        "versions": run.versions,
        "model": run.card.to_record(),
    }


def _score(score: Score) -> dict[str, Any]:
    return {
        "metric": score.metric,
        "mean": score.mean,
        "std": score.std,
        "interval": score.interval,
        "folds": score.folds,
    }


def _evidence(run: Run) -> dict[str, Any]:
    evidence, main = run.evidence, run.result.score.metric
    record: dict[str, Any] = {
        "verdict": verdict(run),
        "baselines": {name: _baseline(each, main) for name, each in evidence.baselines.items()},
        "positive": run.positive,
        "calibration": None,
    }
    if evidence.brier is not None:
        record["calibration"] = _estimate("slope", evidence.calibration) | {"brier": evidence.brier}
    if evidence.sensitivity and evidence.specificity:
        record["sensitivity"] = _rate(evidence.sensitivity)
        record["specificity"] = _rate(evidence.specificity)
    if run.settings.sensitivity:
        record |= {"cutoff": run.card.cutoff, "fold_cutoffs": run.result.fold_cutoffs}
    if run.card.times:
        record["hazard_ratio"] = _estimate("value", evidence.hazard_ratio)
    return record | ({"covariates": run.covariates} if run.covariates else {})


def _baseline(baseline: Baseline, main: str) -> dict[str, Any]:
    by_metric = {
        name: _score(score) | {"difference": _score(baseline.differences[name])}
        for name, score in baseline.scores.items()
    }
    return by_metric.pop(main) | {"other_scores": by_metric}


def _estimate(name: str, estimate: Estimate | None) -> dict[str, Any]:
    return {name: estimate and estimate.value, "interval": estimate and estimate.interval}


def _rate(rate: Rate) -> dict[str, Any]:
    return {"value": rate.value, "interval": rate.interval, "hits": rate.hits, "of": rate.total}


def _arm(arm: Arm) -> dict[str, Any]:
    return {
        "alpha": arm.alpha,
        "mean": arm.score.mean,
        "std": arm.score.std,
        "interval": arm.score.interval,
        "folds": arm.score.folds,
        "sparse_rate": arm.sparse_rate,
        "sparse_accuracy": arm.sparse_score.mean,
        **arm.tests,
    }


def _stability(stability: Stability, names: tuple[str, ...]) -> dict[str, Any]:
    frequencies = zip(names, stability.frequencies.tolist(), strict=True)
    return {
        "resamples": stability.n_resamples,
        "cutoff": stability.cutoff,
        "index": stability.index,
        "stable": [names[column] for column in stability.stable],
        "frequencies": {name: frequency for name, frequency in frequencies if frequency},
        "stand_ins": {
            names[column]: {names[other]: correlation for other, correlation in others}
            for column, others in stability.stand_ins.items()
        },
    }


def _without_nan(value: Any) -> Any:
    """JSON has no NaN, so an undefined figure is null."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_features(path: Path, run: Run) -> None:
    rows = [
        {
            "feature": spreadsheet_safe(feature.name),
            "rank": rank,
            "importance": f"{feature.importance:.6g}",
            "folds": feature.folds,
            "direction": feature.direction,
            "q_value": None if feature.q_value is None else f"{feature.q_value:.6g}",
            "group": feature.group and spreadsheet_safe(feature.group),
            "cost": feature.cost,
            "frequency": feature.frequency,
            "stand_ins": spreadsheet_safe("; ".join(name for name, _ in feature.stand_ins)) or None,
        }
        for rank, feature in enumerate(run.features, start=1)
    ]
    always = ["feature", "rank", "importance", "folds"]
    always += [] if run.is_unsupervised else ["direction"]
    always += ["q_value"] if run.settings.fdr else []
    optional = ("group", "cost", "frequency", "stand_ins")
    used = always + [key for key in optional if any(row[key] is not None for row in rows)]
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, used, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)

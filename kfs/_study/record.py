"""Compose what a run or a validation says in result.json, and a run in features.csv."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.evidence import Baseline, Rate, Subgroup, records
from kfs._core.result import Arm, Score, Stability
from kfs._core.run import Run
from kfs._evidence.cohort import CohortEvidence
from kfs._evidence.curves import curve_records
from kfs._evidence.metrics import metric_name
from kfs._store.files import without_nan
from kfs._store.run_folder import FORMAT
from kfs._study import cohort_verdict
from kfs._study.verdict import conclusion, remarks, verdict

VALIDATION_FORMAT = 1


def record_of(run: Run, test: CohortEvidence | None) -> dict[str, Any]:
    found = _record(run) | {"conclusion": conclusion(run, test), "verdict": verdict(run, test)}
    return as_stored(found | ({"test": cohort_record(test)} if test else {}))


def cohort_record(evidence: CohortEvidence) -> dict[str, Any]:
    """Describe a validation, as docs/validation.md does."""
    held, card, lead = evidence.held, evidence.card, evidence.lead_over_claim
    record = {
        "validation_format": VALIDATION_FORMAT,
        "verdict": cohort_verdict.verdict(evidence),
        "conclusion": cohort_verdict.conclusion(evidence),
        "remarks": cohort_verdict.remarks(evidence),
        "source": evidence.source,
        "task": held.target.task,
        "n_samples": len(held),
        "n_subjects": evidence.n_subjects,
        "measure": evidence.leading,
        "scores": records(evidence.scores),
        "claimed": card.score | {"difference": lead and lead.to_record()} if card.score else None,
        "positive": None if held.positive is None else held.target.classes[held.positive],
        "cutoff": card.cutoff,
        "prevalence": evidence.prevalence,
        "by": {column: _levels(levels) for column, levels in evidence.subgroups.items()},
        "shift": {name: shift.to_record() for name, shift in evidence.shifts.items()},
        **curve_records(held, evidence.decisions),
        "notes": evidence.notes,
        "warnings": evidence.warnings,
        "model": card.to_record(),
    }
    if evidence.baselines:
        main = metric_name(evidence.metric or evidence.leading)
        record["baselines"] = {n: _baseline(each, main) for n, each in evidence.baselines.items()}
    return as_stored(record)


def _levels(levels: Mapping[str, Subgroup]) -> dict[str, Any]:
    return {
        n: {"n_samples": each.n_rows, "scores": records(each.scores)} for n, each in levels.items()
    }


def as_stored(record: dict[str, Any]) -> dict[str, Any]:
    """Use JSON's own types, so that a record is the same fresh and read back."""
    return json.loads(json.dumps(without_nan(record)))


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
        "family": run.data.target.family,
        "method": run.method,
        "split": vars(run.splitting),
        "within_noise": [feature.name for feature in run.features if not feature.above_noise],
        "score": _score(result.score),
        "all_features_score": _score(result.whole_scores[0])
        | {"of": run.baseline_name}
        | {"other_scores": {score.metric: _score(score) for score in result.whole_scores[1:]}},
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
    if result.choice:
        record["choice"] = [
            {"k": point.size, "metric": point.deciding.metric, "score": point.deciding.mean}
            | {"net": point.net, "weight": point.weight}
            for point in result.choice
        ]
    if result.n_repeats > 1:
        record["repeats"] = result.n_repeats
    if run.evidence.blocks:
        record["blocks"] = {name: _block(run, name) for name in run.evidence.blocks}
    if run.data.sites and (sites := run.evidence.sites):
        record["by"] = {run.data.sites.column: _levels(sites.by_site)}
        record["sites"] = {"pooled": sites.pooled.to_record(), "at_new_site": sites.at_new_site}
    if has_costs:
        record["cost"] = result.panel.cost
    if result.alpha is not None:
        record |= {"alpha": result.alpha, "sparse_rate": result.sparse_rate}
    if run.is_unsupervised:
        record["explained_by_column"] = run.worst_rebuilt
    if result.comparison:
        record["comparison"] = {name: _arm(arm) for name, arm in result.comparison.items()}
    if result.stability:
        record["stability"] = _stability(result.stability, run)
    if result.test_scores:
        record["test_scores"] = {name: each.mean for name, each in result.test_scores.items()}
        record["test_intervals"] = {name: s.interval for name, s in result.test_scores.items()}
    if result.q_values is not None:
        q_values = zip(run.data.names, result.q_values.tolist(), strict=True)
        record |= {"fdr": settings.fdr, "q_values": {name: q for name, q in q_values if q < 1}}
    return record | {
        "folds": run.folds,
        "notes": run.source.notes,
        "warnings": run.source.warnings,
        "set_aside": run.source.set_aside,
        "command": run.source.command,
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
    } | ({"weights": score.weights} if score.weights else {})


def _evidence(run: Run) -> dict[str, Any]:
    evidence, main = run.evidence, run.result.score.metric
    record: dict[str, Any] = {
        "remarks": remarks(run),
        "measure": evidence.ranking_metric,
        "compared_in": evidence.metric,
        "baselines": {name: _baseline(each, main) for name, each in evidence.baselines.items()},
        "scores": records(run.all_scores),
        "positive": run.positive,
        "calibration": None,
    }
    for name in run.result.folds[0].baseline_sizes:
        record["baselines"][name]["n_columns"] = run.result.baseline_size(name)
    if "brier" in (measures := evidence.measures):
        slope, brier = measures["calibration_slope"], measures["brier"].value
        ends = slope.interval if np.isfinite(slope.value) else None
        record["calibration"] = {"slope": slope.value, "interval": ends, "brier": brier}
        if intercept := measures.get("calibration_intercept"):
            record["calibration"]["intercept"] = intercept.value
    record |= {name: _rate(rate) for name, rate in evidence.rates.items()} | evidence.curves
    if run.settings.prevalence:
        record["prevalence"] = run.settings.prevalence
    if run.settings.sensitivity:
        record |= {"cutoff": run.card.cutoff, "fold_cutoffs": run.result.fold_cutoffs}
    if run.card.times:
        ratio = evidence.hazard_ratio
        record["hazard_ratio"] = ratio.to_record() if ratio else {"value": None, "interval": None}
    if run.confounders:
        record["confounders"] = [name.strip("'") for name in run.confounders]
    return record | ({"covariates": run.covariates} if run.covariates else {})


def _baseline(baseline: Baseline, main: str) -> dict[str, Any]:
    by_metric = {
        name: _score(score) | {"difference": _score(baseline.differences[name])}
        for name, score in baseline.scores.items()
    }
    return by_metric.pop(main) | {"other_scores": by_metric}


def _block(run: Run, name: str) -> dict[str, Any]:
    columns = set(run.data.blocks[name]) - {*run.data.excluded, *run.settings.covariates}
    return {
        "n_features": len(columns),
        "selected": [feature.name for feature in run.features if feature.block == name],
        "score": _baseline(run.evidence.blocks[name], run.result.score.metric),
    }


def _rate(rate: Rate) -> dict[str, Any]:
    return rate.estimate.to_record() | {"hits": rate.hits, "of": rate.total}


def _arm(arm: Arm) -> dict[str, Any]:
    return {
        "alpha": arm.alpha,
        **{key: value for key, value in _score(arm.score).items() if key != "metric"},
        "sparse_rate": arm.sparse_rate,
        "sparse_accuracy": arm.sparse_score.mean,
        **arm.tests,
    }


def _stability(stability: Stability, run: Run) -> dict[str, Any]:
    """Only a column that could have been left out is called stable."""
    names, required = run.data.names, run.settings.feature_groups.required_columns
    frequencies = zip(names, stability.frequencies.tolist(), strict=True)
    return {
        "resamples": stability.n_resamples,
        "cutoff": stability.cutoff,
        "index": stability.index,
        "stable": [names[column] for column in stability.stable if not required[column]],
        "frequencies": {name: frequency for name, frequency in frequencies if frequency},
        "stand_ins": {
            names[column]: {names[other]: correlation for other, correlation in others}
            for column, others in stability.stand_ins.items()
        },
    }


def features_table(run: Run) -> pd.DataFrame:
    rows = [
        {
            "feature": feature.name,
            "rank": rank,
            "importance": float(f"{feature.importance:.6g}"),
            "folds": feature.folds,
            "above_noise": feature.above_noise,
            "direction": feature.direction,
            "q_value": None if feature.q_value is None else float(f"{feature.q_value:.6g}"),
            "group": feature.group,
            "block": feature.block,
            **{f"direction_{outcome}": way for outcome, way in feature.directions.items()},
            "cost": feature.cost,
            "frequency": feature.frequency,
            "stand_ins": "; ".join(name for name, _ in feature.stand_ins) or None,
        }
        for rank, feature in enumerate(run.features, start=1)
    ]
    always = ["feature", "rank", "importance", "folds"]
    always += [] if run.is_unsupervised else ["direction"]
    always += ["q_value"] if run.settings.fdr else []
    optional = ("block", "group", "cost", "frequency", "stand_ins")
    used = always + [key for key in optional if any(row[key] is not None for row in rows)]
    used += [] if run.is_unsupervised else ["above_noise"]
    used += [key for row in rows[:1] for key in row if key.startswith("direction_")]
    return pd.DataFrame(rows, columns=used)

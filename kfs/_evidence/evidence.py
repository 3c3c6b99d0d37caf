"""Go from a run's held-out predictions to intervals, comparisons and the other statistics."""

from dataclasses import replace

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.evidence import Baseline, Estimate, Evidence
from kfs._core.held_out import HeldOut
from kfs._core.matrix import sample_rows
from kfs._core.result import (
    ALL_COLUMNS,
    BASELINES,
    CHANCE,
    PANEL,
    RANDOM,
    CurvePoint,
    Fold,
    Result,
    Score,
    from_block,
    sized,
)
from kfs._core.settings import Settings
from kfs._core.targets import Reconstruction, Survival
from kfs._evidence.chance import beats_chance
from kfs._evidence.curves import curve_records, decision_curve
from kfs._evidence.effects import effects
from kfs._evidence.jackknife import Jackknife, Scored
from kfs._evidence.measures import measures
from kfs._evidence.metrics import metric_name, reported_metrics, score
from kfs._evidence.sites import site_scores
from kfs._evidence.survival import hazard_ratio

MOST_ROWS = 20_000  # for the hazard ratio


def gather_evidence(
    data: Dataset, settings: Settings, result: Result, card: ModelCard
) -> tuple[Result, Evidence]:
    """Return the result with an interval on every score, and the rest of the evidence."""
    result, baselines, blocks = _with_intervals(data, settings, result)
    target, held = data.target, _held_out(data, result, card)
    ranking = target.ranking_metric
    # A cut-off suits only the model that it was set for, so it can't rank the others.
    is_comparable = settings.metric_is_given and not result.fold_cutoffs
    shown = metric_name(settings.metric) if is_comparable else ranking
    evidence = Evidence(shown, ranking, baselines, False, held, blocks=blocks)
    if isinstance(target, Reconstruction):  # any columns explain themselves
        return result, replace(evidence, beats_chance=evidence.beats(RANDOM))
    own = next(score for score in result.scores if score.metric == ranking)
    rows, outputs = zip(*((fold.rows, fold.outputs[PANEL]) for fold in result.folds), strict=True)
    return result, replace(
        evidence,
        beats_chance=beats_chance(data, rows, outputs, own, baselines[CHANCE].differences[ranking]),
        measures=measures(held, settings.prevalence),
        curves=curve_records(held, decision_curve(held, settings.prevalence)),
        effects=effects(data, result.panel),
        hazard_ratio=_hazard_ratio(held),
        sites=site_scores(held, np.concatenate(rows), data.sites, settings.prevalence)
        if data.sites
        else None,
    )


def _with_intervals(
    data: Dataset, settings: Settings, result: Result
) -> tuple[Result, dict[str, Baseline], dict[str, Baseline]]:
    """Also compare the baselines and the blocks. All labels follow each fold's cut-off."""
    folds, main = result.folds, metric_name(settings.metric)
    rows, guesses = [fold.rows for fold in folds], [fold.guess for fold in folds]
    jackknife = Jackknife(data, rows, result.fold_cutoffs, guesses)
    metrics = reported_metrics(settings.metric, data.target)

    def scored(model: str, name: str) -> Scored:
        return jackknife.scored(metrics[name], [fold.outputs[model] for fold in folds])

    own = {name: scored(PANEL, name) for name in metrics}
    compared = dict.fromkeys((main, data.target.ranking_metric))

    def beside_panel(model: str) -> Baseline:
        return jackknife.compare(own, {name: scored(model, name) for name in compared})

    baselines = {model: beside_panel(model) for model in BASELINES if model in folds[0].outputs}
    blocks = {
        name: beside_panel(from_block(name))
        for name in data.blocks
        if from_block(name) in folds[0].outputs
    }
    curve = (_at_cutoffs(point, data, settings, result) for point in result.curve)
    result = replace(
        result,
        scores=tuple(map(jackknife.score, own.values())),
        whole_scores=tuple(jackknife.score(scored(ALL_COLUMNS, name)) for name in compared),
        curve=tuple(replace(point, score=jackknife.from_folds(point.score)) for point in curve),
        comparison={
            name: replace(arm, score=jackknife.from_folds(arm.score))
            for name, arm in result.comparison.items()
        },
    )
    return result, baselines, blocks


def _at_cutoffs(point: CurvePoint, data: Dataset, settings: Settings, result: Result) -> CurvePoint:
    """The curve was scored before the folds had set their cut-offs."""
    if not result.fold_cutoffs:
        return point
    scores = (
        score(settings.metric, data, fold.rows, outputs_at_size(fold, point.size), cutoff)
        for fold, cutoff in zip(result.folds, result.fold_cutoffs, strict=True)
    )
    return replace(point, score=Score.of(point.score.metric, scores))


def outputs_at_size(fold: Fold, size: int | None) -> np.ndarray:
    """A fold stands for a size with its largest panel that is no larger. None is its own size."""
    if size is None or not fold.curve:
        return fold.outputs[PANEL]
    point = next((point for point in fold.curve if point.size <= size), fold.curve[-1])
    return fold.outputs[sized(point.size)]


def _held_out(data: Dataset, result: Result, card: ModelCard) -> HeldOut:
    (rows, outputs), folds = result.held_out(), result.folds
    held = replace(HeldOut.of(data, rows, outputs), is_cross_validated=True)
    if result.n_repeats > 1:
        subjects = rows if held.subjects is None else held.subjects
        held = replace(held, subjects=subjects, n_repeats=result.n_repeats)
    if result.fold_cutoffs:
        return replace(held, cutoffs=np.repeat(result.fold_cutoffs, [len(f.rows) for f in folds]))
    if not isinstance(data.target, Survival):
        return held
    # Each fold's risks have their own zero, so each is read with its own training rows' hazard.
    survival = np.concatenate([_survival(fold, card) for fold in folds])
    is_high = [
        f.outputs[PANEL][:, 0] > (f.hazard.median_risk if f.hazard else np.inf) for f in folds
    ]
    horizons = tuple(card.horizons)
    return replace(held, horizons=horizons, survival=survival, is_high_risk=np.concatenate(is_high))


def _survival(fold: Fold, card: ModelCard) -> np.ndarray:
    """Return at the final model's horizons."""
    if not (card.horizons and fold.hazard and len(fold.hazard.times)):
        return np.full((len(fold.rows), len(card.horizons)), np.nan)
    own = card.with_hazard(fold.hazard.times, fold.hazard.cumulative)
    return own.survival(fold.outputs[PANEL][:, 0], card.horizons)


def _hazard_ratio(held: HeldOut) -> Estimate | None:
    held = held.take(sample_rows(len(held), MOST_ROWS, np.random.default_rng(0)))
    if held.is_high_risk is None:
        return None
    return hazard_ratio(held.truth, held.is_high_risk, held.subjects)

"""From a run's held-out predictions to intervals, comparisons and the other statistics."""

import warnings
from dataclasses import replace
from functools import singledispatch

import numpy as np
from scipy.special import logit

from kfs._core.dataset import Dataset
from kfs._core.evidence import Baseline, Estimate, Evidence, Rate
from kfs._core.matrix import sample_rows
from kfs._core.result import ALL_COLUMNS, BASELINES, CHANCE, PANEL, RANDOM, Result
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Multilabel, Reconstruction, Survival, Target
from kfs._evidence.effects import effects
from kfs._evidence.intervals import Bootstrap, share_interval
from kfs._evidence.metrics import metric_name, reported_metrics
from kfs._evidence.survival import hazard_ratio

MOST_ROWS = 20_000  # for a regression on the predictions
SUREST = 1e-6  # a probability nearer to 0 or 1 would outweigh all the others on the logit scale


def gather_evidence(data: Dataset, settings: Settings, result: Result) -> tuple[Result, Evidence]:
    """Return the result with an interval on every score, and the rest of the evidence."""
    bootstrap = Bootstrap(data, [fold.rows for fold in result.folds], settings.seed)
    names = (name for name in (PANEL, ALL_COLUMNS, *BASELINES) if name in result.folds[0].outputs)
    outputs = {name: [fold.outputs[name] for fold in result.folds] for name in names}
    metrics = reported_metrics(settings.metric, data.target)
    result = replace(
        result,
        scores=tuple(bootstrap.score(metric, outputs[PANEL]) for metric in metrics.values()),
        baseline=bootstrap.score(settings.metric, outputs[ALL_COLUMNS]),
        curve=tuple(replace(at, score=bootstrap.from_folds(at.score)) for at in result.curve),
        comparison={
            name: replace(arm, score=bootstrap.from_folds(arm.score))
            for name, arm in result.comparison.items()
        },
    )
    main, target = metric_name(settings.metric), data.target
    ranking = target.ranking_metric
    shown = main if settings.metric_is_given else ranking
    compared = {name: metrics[name] for name in (main, shown, ranking)}
    baselines = {
        name: Baseline(
            {key: bootstrap.score(metric, outputs[name]) for key, metric in compared.items()},
            {
                key: bootstrap.difference(metric, outputs[PANEL], outputs[name])
                for key, metric in compared.items()
            },
        )
        for name in BASELINES
        if name in outputs
    }
    guess, own = baselines[CHANCE], result.scores[list(metrics).index(ranking)]
    leads = guess.differences[ranking].interval[0], own.interval[0] - guess.scores[ranking].mean
    evidence = Evidence(shown, ranking, baselines, all(lead > 0 for lead in leads))
    if isinstance(
        target, Reconstruction
    ):  # any columns explain themselves, so chance is random ones
        return result, replace(evidence, beats_chance=evidence.beats(RANDOM))
    evidence = replace(evidence, effects=effects(data, result.panel))
    return result, _for_kind(target, data, result, evidence)


def rates(
    is_case: np.ndarray, is_called: np.ndarray, subjects: np.ndarray | None
) -> tuple[Rate, Rate]:
    """Sensitivity and specificity."""

    def rate(side: np.ndarray) -> Rate:
        hits = (is_called == is_case)[side]
        interval = share_interval(hits, None if subjects is None else subjects[side])
        return Rate(int(hits.sum()), len(hits), interval)

    return rate(is_case), rate(~is_case)


def calibration_slope(
    happened: np.ndarray, chances: np.ndarray, subjects: np.ndarray
) -> Estimate | None:
    """Of a logistic regression of the outcomes on the predicted log odds, if it has one."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    odds = logit(chances.astype(float).clip(SUREST, 1 - SUREST))
    yes, no = odds[happened], odds[~happened]
    if not (len(yes) and len(no) and yes.min() < no.max() and no.min() < yes.max()):
        return None  # where the predictions separate the outcomes, the slope is infinite
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = GLM(happened.astype(float), np.c_[np.ones(len(odds)), odds], Binomial()).fit(
            cov_type="cluster", cov_kwds={"groups": np.unique(subjects, return_inverse=True)[1]}
        )
    low, high = fitted.conf_int()[1].tolist()
    return Estimate(float(fitted.params[1]), (low, high))


@singledispatch
def _for_kind(target: Target, data: Dataset, result: Result, evidence: Evidence) -> Evidence:
    return evidence


@_for_kind.register
def _(target: Classification, data: Dataset, result: Result, evidence: Evidence) -> Evidence:
    rows, outputs = result.held_out()
    happened = target.values[rows, None] == np.arange(target.n_outputs)
    if (positive := target.positive) is None:
        return _calibrated(evidence, data, rows, happened, outputs)
    subjects = None if data.groups is None else data.groups[rows]
    found = rates(happened[:, positive], result.decisions(target) == positive, subjects)
    evidence = replace(evidence, sensitivity=found[0], specificity=found[1])
    return _calibrated(evidence, data, rows, happened[:, [positive]], outputs[:, [positive]])


@_for_kind.register
def _(target: Multilabel, data: Dataset, result: Result, evidence: Evidence) -> Evidence:
    rows, outputs = result.held_out()
    return _calibrated(evidence, data, rows, target.values[rows] > 0, outputs)


@_for_kind.register
def _(target: Survival, data: Dataset, result: Result, evidence: Evidence) -> Evidence:
    rows, is_high = result.held_out()[0], result.is_high_risk()
    sample = sample_rows(len(rows), MOST_ROWS, np.random.default_rng(0))
    subjects = None if data.groups is None else data.groups[rows[sample]]
    ratio = hazard_ratio(target.values[rows[sample]], is_high[sample], subjects)
    return replace(evidence, hazard_ratio=ratio)


def _calibrated(
    evidence: Evidence, data: Dataset, rows: np.ndarray, happened: np.ndarray, chances: np.ndarray
) -> Evidence:
    """With several classes or labels, each one's probability counts as a prediction."""
    sample = sample_rows(len(rows), MOST_ROWS, np.random.default_rng(0))
    subjects = (rows if data.groups is None else data.groups[rows])[sample]
    slope = calibration_slope(
        happened[sample].ravel(), chances[sample].ravel(), subjects.repeat(chances.shape[1])
    )
    return replace(evidence, calibration=slope, brier=float(np.square(chances - happened).mean()))

"""Score a model's outputs. Higher is always better, and NaN means undefined."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.held_out import decide
from kfs._core.result import Score
from kfs._core.settings import Metric, Settings
from kfs._core.targets import KINDS, Regression, Target

# These would run on the codes of classes, and mean nothing.
_FOR_NUMBERS = re.compile(r"^r2$|explained_variance|_error|_deviance")
_OF_LABELS = ("accuracy", "balanced_accuracy")  # of the targets' own metrics


def metric_name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "score")


def by_chance(ranking_metric: str) -> float:
    """Return the score of a constant guess. The other such metrics are shares explained."""
    return 0.5 if ranking_metric in ("roc_auc", "concordance") else 0.0


def reported_metrics(main: Metric, target: Target) -> dict[str, Metric]:
    """Name the main metric, then the others that every run on such a target reports."""
    return {metric_name(metric): metric for metric in (main, *target.reported)}


def checked_metric(metric: Metric | None, data: Dataset) -> Metric:
    """Return the default, or `metric` once it has scored made-up outputs, before any training."""
    target = data.target
    if metric is None or metric in target.metrics:
        return metric or target.reported[0]
    from sklearn.metrics import get_scorer_names

    own = (name for kind in KINDS.values() for name in kind.metrics)
    if not callable(metric) and metric not in (*get_scorer_names(), *own):
        raise InputError(
            f"Unknown metric {metric!r}. Use a scikit-learn scorer's name, such as "
            "balanced_accuracy, roc_auc, f1_macro or neg_mean_absolute_error."
        )
    if isinstance(metric, str) and target.activation != "linear" and _FOR_NUMBERS.search(metric):
        raise InputError(
            f"The metric {metric} is for numbers, and this is a {target.task}. Use one such as "
            "roc_auc or balanced_accuracy, or pass --task regression."
        )
    rows = np.linspace(0, data.n_rows - 1, 200).astype(int)
    rows = np.r_[rows, np.unique(target.strata(np.arange(data.n_rows)), return_index=True)[1]]
    outputs = target.head(np.random.default_rng(0).random((len(rows), target.n_outputs)))
    try:
        if isinstance(metric, str):
            score(metric, replace(data, weights=None), rows, outputs)
    except (ValueError, AttributeError) as error:
        raise InputError(
            f"The metric {metric} doesn't suit this {target.task} task: {error}"
        ) from None
    return metric


def fold_score(
    metric: Metric,
    data: Dataset,
    rows: np.ndarray,
    outputs: np.ndarray,
    guess: np.ndarray | None,
    cutoff: float | None = None,
) -> tuple[float, float]:
    """Return a fold's score and its weight among the folds.

    A share explained is taken against `guess`, which the training rows alone would predict, and
    weighs what that guess loses. The weighted mean is then the share of all folds' rows together.
    The fold's own mean would be no fair rival: a fold may be one period, or one firm.
    """
    target = data.target
    losses = target.share_losses.get(metric) if isinstance(metric, str) else None
    if guess is None or losses is None:
        return score(metric, data, rows, outputs, cutoff), 1.0
    assert isinstance(target, Regression)
    truth = (target.inliers if metric == target.proper_metric else target.values)[rows]
    weights, found = np.ones(len(rows)) if data.weights is None else data.weights[rows], []
    for loss, y, own, level in zip(losses, truth.T, outputs.T.astype(float), guess, strict=True):
        if (at := ~np.isnan(y) & (weights > 0)).any():
            rivals = own[at], np.full(at.sum(), float(level))
            error, total = (loss(y[at].astype(float), each, weights[at]) for each in rivals)
            found += [(1 - error / total, np.log(total))] if total > 0 else []
    share, log_total = np.mean(found, axis=0) if found else (np.nan, -np.inf)
    return float(share), float(np.exp(log_total))  # several targets have their own units


def pooled(metric: Metric, folds: Iterable[tuple[float, float]]) -> Score:
    """Join what `fold_score` gives for each fold."""
    return Score.of(metric_name(metric), *zip(*folds, strict=True))


def score(
    metric: Metric,
    data: Dataset,
    rows: np.ndarray,
    outputs: np.ndarray,
    cutoff: float | None = None,
) -> float:
    """Score the outputs for `rows`. Between two classes, the labels follow the cut-off."""
    target, weights = data.target, None if data.weights is None else data.weights[rows]
    if weights is not None and not weights.any():
        return np.nan
    # Outputs whose likeliest class is the label at the cut-off.
    called = outputs if cutoff is None else np.eye(2)[decide(target, outputs, cutoff)]
    if metric in target.metrics:
        given = called if metric in _OF_LABELS else outputs
        return float(target.metrics[str(metric)](target.values[rows], given, weights))
    from kfs._evidence.scorers import by_scorer  # scikit-learn takes a second to import

    view, labelled = (
        target.for_scorer(rows, x, isinstance(metric, str)) for x in (outputs, called)
    )
    return by_scorer(metric, rows, view._replace(prediction=labelled.prediction), weights)


def deciding_metric(settings: Settings, data: Dataset) -> Metric:
    """Name the metric that chooses k. A site's share of each class is no column's to tell."""
    if settings.metric_is_given:
        return settings.metric
    return data.target.ranking_metric if data.sites else data.target.proper_metric

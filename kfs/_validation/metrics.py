"""Scores of a model's outputs. Higher is always better, and NaN means undefined."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.model import Model
from kfs._core.settings import Metric
from kfs._core.targets import Target

DEFAULT_METRICS: dict[str, str] = {
    "classification": "accuracy",
    "regression": "r2",
    "multilabel": "roc_auc",
    "survival": "concordance",
}
_ALSO_REPORTED: dict[str, tuple[str, ...]] = {
    "classification": ("accuracy", "balanced_accuracy", "roc_auc"),
    "multilabel": ("roc_auc", "accuracy"),
}
Weights = np.ndarray | None


def metric_name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "score")


def check_metric(metric: Metric, target: Target) -> None:
    """Try the metric on made-up outputs, so that a wrong one fails before any training."""
    known = isinstance(metric, str) and metric in (*metrics.get_scorer_names(), "concordance")
    if not known and not callable(metric):
        raise InputError(
            f"Unknown metric {metric!r}. Use a scikit-learn scorer's name, such as "
            "balanced_accuracy, roc_auc, f1_macro or neg_mean_absolute_error."
        )
    if metric in _OWN[target.task] or callable(metric):
        return
    rows = np.linspace(0, len(target.values) - 1, 200).astype(int)
    if target.task == "classification":
        rows = np.r_[rows, np.unique(target.values, return_index=True)[1]]
    outputs = np.random.default_rng(0).dirichlet(np.ones(target.n_outputs + 1), len(rows))[:, 1:]
    try:
        if target.task == "survival":
            raise ValueError("survival is scored by concordance")
        score(metric, target, rows, outputs / outputs.sum(axis=1, keepdims=True), None)
    except (ValueError, AttributeError) as error:
        raise InputError(f"The metric {metric} doesn't suit this {target.task}: {error}") from None


def all_scores(
    metric: Metric, target: Target, rows: np.ndarray, outputs: np.ndarray, weights: Weights
) -> dict[str, float]:
    """The main metric, then the others that every run of this task reports."""
    wanted = dict.fromkeys((metric, *_ALSO_REPORTED.get(target.task, ())))
    return {metric_name(each): score(each, target, rows, outputs, weights) for each in wanted}


def cohort_scores(metric: Metric, model: Model, cohort: Dataset) -> dict[str, float]:
    rows = np.arange(cohort.n_rows)
    outputs = model.predict_rows(cohort.X, rows)
    unseen_classes = cohort.target.n_outputs - outputs.shape[1]  # they get probability 0
    outputs = np.pad(outputs, ((0, 0), (0, unseen_classes)))
    return all_scores(metric, cohort.target, rows, outputs, cohort.weights)


def score(
    metric: Metric, target: Target, rows: np.ndarray, outputs: np.ndarray, weights: Weights
) -> float:
    """Score the outputs for `rows`. `weights` covers the whole table."""
    y, weights = target.values[rows], None if weights is None else weights[rows]
    if weights is not None and not weights.any():
        return np.nan
    if metric in _OWN[target.task]:
        return float(_OWN[target.task][str(metric)](y, outputs, weights))
    classes = np.arange(target.n_outputs)
    if target.task == "classification" and callable(metric):  # it may name a class
        classes = np.array(target.classes)
        y = classes[y]
    elif target.task == "regression" and y.shape[1] == 1:
        y, outputs = y[:, 0], outputs[:, 0]
    extra = {} if weights is None else {"sample_weight": weights}
    recorded = _Recorded(target.task, outputs, classes)
    return float(metrics.get_scorer(metric)(recorded, rows[:, None], y, **extra))


def concordance(event: np.ndarray, time: np.ndarray, risk: np.ndarray, weights: Weights) -> float:
    """Harrell's C: of the pairs whose order is known, the share that the risks order rightly."""
    weights = np.ones(len(risk)) if weights is None else weights
    # A row censored at some time outlived the events at that time.
    when = 2 * np.unique(time, return_inverse=True)[1] + (event == 0)
    order = np.argsort(when)
    when, event, risk, weights = when[order], event[order], risk[order], weights[order]
    right = pairs = 0.0
    events = np.flatnonzero(event)
    for first in np.array_split(events, len(events) // 256 + 1) if len(events) else ():
        # Rows after all these events are counted by sorting, and those among them pair by pair.
        end = np.searchsorted(when, when[first[-1]], side="right")
        near, by_risk = slice(first[0], end), end + np.argsort(risk[end:])
        later = (when[near] > when[first, None]) * weights[near]
        agreement = (later * (1 + np.sign(risk[first, None] - risk[near])) / 2).sum(axis=1)
        below = np.r_[0, np.cumsum(weights[by_risk])]
        agreement += below[np.searchsorted(risk[by_risk], risk[first], "left")] / 2
        agreement += below[np.searchsorted(risk[by_risk], risk[first], "right")] / 2
        right += weights[first] @ agreement
        pairs += weights[first] @ (later.sum(axis=1) + below[-1])
    return right / pairs if pairs else np.nan


def _accuracy(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    return np.average(outputs.argmax(axis=1) == y, weights=weights)


def _balanced_accuracy(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    weights = np.ones(len(y)) if weights is None else weights
    totals, hits = np.bincount(y, weights), np.bincount(y, weights * (outputs.argmax(axis=1) == y))
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


def _mean_auc(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    """One against the rest, over the classes or labels that these rows can tell apart."""
    truths = (y == j if y.ndim == 1 else y[:, j] > 0 for j in range(outputs.shape[1]))
    areas = [
        metrics.roc_auc_score(truth, output, sample_weight=weights)
        for truth, output in zip(truths, outputs.T, strict=True)
        if truth.any() and not truth.all()
    ]
    return float(np.mean(areas)) if areas else np.nan


def _log_likelihood(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    return np.average(np.log(outputs[np.arange(len(y)), y].clip(1e-15)), weights=weights)


def _r2(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    return metrics.r2_score(y, outputs, sample_weight=weights) if len(y) > 1 else np.nan


# Unlike scikit-learn's scorers, these accept a fold that lacks a class.
_OWN: dict[str, dict[str, Callable[[np.ndarray, np.ndarray, Weights], float]]] = {
    "classification": {
        "accuracy": _accuracy,
        "balanced_accuracy": _balanced_accuracy,
        "roc_auc": _mean_auc,
        "neg_log_loss": _log_likelihood,
    },
    "regression": {"r2": _r2},
    "multilabel": {"roc_auc": _mean_auc},
    "survival": {"concordance": lambda y, out, w: concordance(y[:, 0], y[:, 1], out[:, 0], w)},
}


@dataclass
class _Recorded(BaseEstimator):
    """Replays a model's outputs to a scikit-learn scorer."""

    task: str
    outputs: np.ndarray
    classes_: np.ndarray

    def predict(self, rows: np.ndarray) -> np.ndarray:
        if self.task == "classification":
            return self.classes_[self.outputs.argmax(axis=1)]
        return (self.outputs > 0.5).astype(int) if self.task == "multilabel" else self.outputs

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return self.outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        has_classes = self.task in ("classification", "multilabel")
        tags.estimator_type = "classifier" if has_classes else "regressor"
        return tags

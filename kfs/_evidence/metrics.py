"""Scores of a model's outputs. Higher is always better, and NaN means undefined."""

import re
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import Tags

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.settings import Metric
from kfs._core.targets import KINDS, Target
from kfs._core.targets.base import ScorerView

# These would run on the codes of classes, and mean nothing.
_FOR_NUMBERS = re.compile(r"^r2$|explained_variance|_error|_deviance")


def metric_name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else getattr(metric, "__name__", "score")


def reported_metrics(main: Metric, target: Target) -> dict[str, Metric]:
    """By name: the main metric, then the others that every run on such a target reports."""
    return {metric_name(metric): metric for metric in (main, *target.reported)}


def checked_metric(metric: Metric | None, data: Dataset) -> Metric:
    """The default, or `metric` once it has scored made-up outputs, before any training."""
    target = data.target
    if metric is None or metric in target.metrics:
        return metric or target.reported[0]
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


def score(metric: Metric, data: Dataset, rows: np.ndarray, outputs: np.ndarray) -> float:
    """Score the outputs for `rows`."""
    target, weights = data.target, None if data.weights is None else data.weights[rows]
    if weights is not None and not weights.any():
        return np.nan
    if metric in target.metrics:
        return float(target.metrics[str(metric)](target.values[rows], outputs, weights))
    view = target.for_scorer(rows, outputs, by_name=isinstance(metric, str))
    extra = {} if weights is None else {"sample_weight": weights}
    return float(get_scorer(metric)(_Replay(view), rows[:, None], view.truth, **extra))


@dataclass
class _Replay(BaseEstimator):
    """Gives a model's recorded outputs to a scikit-learn scorer."""

    view: ScorerView

    @property
    def classes_(self) -> np.ndarray | None:
        return self.view.classes

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.view.prediction

    def predict_proba(self, rows: np.ndarray) -> np.ndarray | None:
        return self.view.probabilities

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.view.classes is None else "classifier"
        return tags

"""What `StabilitySelector` needs to know about the selector or the pipeline that it wraps."""

from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from kfs._core.errors import InputError
from kfs._readers.cells import positional_names

_MADE_UP = -1  # the origin of a column that is no column of X


def steps_of(estimator: Any) -> list[Any]:
    """The steps up to the last one that selects, with nested pipelines unfolded."""
    steps = _unfolded(estimator)
    while steps and not hasattr(steps[-1], "get_support"):
        steps.pop()
    return steps


def _unfolded(estimator: Any) -> list[Any]:
    if isinstance(estimator, Pipeline):
        return [part for _, step in estimator.steps for part in _unfolded(step)]
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def selected_columns(estimator: Any, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Where in X a fitted estimator's selected columns are, and those that `keep` forced on it."""
    origins, forced = np.arange(n_columns), np.empty(0, int)
    for step in steps_of(estimator):
        if hasattr(step, "get_support"):
            forced = origins[getattr(step, "_kept_columns", [])]
            origins = origins[step.get_support()]
        elif hasattr(step, "get_feature_names_out"):  # without it, columns stay in their places
            given = list(getattr(step, "feature_names_in_", positional_names(len(origins))))
            known = dict(zip(given, origins, strict=True))
            origins = np.array(
                [  # a ColumnTransformer writes `scaler__age`
                    known.get(name, known.get(name.partition("__")[2], _MADE_UP))
                    for name in step.get_feature_names_out(given)
                ]
            )
    if _MADE_UP in origins:
        raise InputError(
            "The pipeline selects among columns that it makes itself, so they aren't columns of X. "
            "Put the steps that make them before StabilitySelector."
        )
    return np.unique(origins), forced


def ranking(estimator: Any, selected: np.ndarray, n_columns: int) -> np.ndarray:
    """Each column's place by a fitted selector's own scores. Without any, the selected tie."""
    ranks = np.where(np.isin(range(n_columns), selected), float(len(selected)), np.inf)
    for name, sign in (("scores_", -1), ("feature_importances_", -1), ("ranking_", 1)):
        values = None if isinstance(estimator, Pipeline) else getattr(estimator, name, None)
        if getattr(values, "shape", None) == (n_columns,):
            return rankdata(np.nan_to_num(sign * np.asarray(values, float), nan=np.inf), "max")
    return ranks


def is_regression(estimator: Any) -> bool:
    """True if it, or what it ranks with, is a regressor or a score such as `f_regression`."""
    parts = [estimator, *estimator.get_params().values()]
    models = [part for part in parts if isinstance(part, BaseEstimator)]
    has_score = any(str(getattr(part, "__name__", "")).endswith("_regression") for part in parts)
    return (has_score or any(map(is_regressor, models))) and not any(map(is_classifier, models))

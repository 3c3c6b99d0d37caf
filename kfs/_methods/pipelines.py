"""Looking inside a user's scikit-learn selector, or a pipeline that has one."""

import re
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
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


def selected_columns(estimator: Any, n_columns: int) -> np.ndarray:
    """Where in X a fitted estimator's selected columns are."""
    origins = np.arange(n_columns)
    for step in steps_of(estimator):
        if hasattr(step, "get_support"):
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
            "Make those columns first, and give them as X."
        )
    return np.unique(origins)


def ranking(estimator: Any, selected: np.ndarray, n_columns: int) -> np.ndarray:
    """Each column's place by a fitted selector's own scores. Without any, the selected tie."""
    ranks = np.where(np.isin(range(n_columns), selected), float(len(selected)), np.inf)
    for name, sign in (("scores_", -1), ("feature_importances_", -1), ("ranking_", 1)):
        values = None if isinstance(estimator, Pipeline) else getattr(estimator, name, None)
        if getattr(values, "shape", None) == (n_columns,):
            return rankdata(np.nan_to_num(sign * np.asarray(values, float), nan=np.inf), "max")
    return ranks


def takes_raw_columns(estimator: Any) -> bool:
    """True if it begins with a step that may fill gaps or code text, as the user sees fit."""
    first = steps_of(estimator)[0]
    return isinstance(first, ColumnTransformer) or type(first).__module__.startswith("kfs.")


def brief(estimator: Any) -> str:
    """On one line, and the same in every process."""
    return re.sub(r"<function (\S+) at \w+>| at 0x\w+", r"\1", " ".join(repr(estimator).split()))


def task_of(estimator: Any) -> str | None:
    """What it ranks with may tell: a regressor, a classifier, or a score such as `f_regression`."""
    parts = [estimator, *estimator.get_params().values()]
    models = [part for part in parts if isinstance(part, BaseEstimator)]
    scores = [str(getattr(part, "__name__", "")) for part in parts]
    if any(map(is_classifier, models)) or any(
        name.endswith(("_classif", "chi2")) for name in scores
    ):
        return "classification"
    is_regression = any(map(is_regressor, models)) or any(n.endswith("_regression") for n in scores)
    return "regression" if is_regression else None

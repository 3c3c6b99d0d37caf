"""Look inside a user's scikit-learn selector, or a pipeline that has one."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter


def steps_of(estimator: Any) -> list[Any]:
    """List the steps up to the last one that selects, with nested pipelines unfolded."""
    steps = [step for _, step in _unfolded(estimator)]
    while steps and not hasattr(steps[-1], "get_support"):
        steps.pop()
    return steps


def _unfolded(estimator: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(estimator, Pipeline):
        for name, step in estimator.steps:
            yield from _unfolded(step, f"{prefix}{name}__")
    elif estimator is not None and not isinstance(estimator, str):
        yield prefix, estimator


def takers(estimator: Any, parameter: str) -> list[str]:
    """Name the arguments of `fit` by which the selecting steps take `groups` or `sample_weight`."""

    def takes(step: Any) -> bool:
        passes_on = isinstance(step, RFE | SelectFromModel) and not isinstance(step, RFECV)
        if passes_on or (_is_ours(step) and getattr(step, "estimator", None) is not None):
            return has_fit_parameter(step, parameter) or bool(takers_of(step.estimator))
        return has_fit_parameter(step, parameter)

    def takers_of(inner: Any) -> bool:
        return not isinstance(inner, Pipeline) and takes(inner)

    steps = _unfolded(estimator)
    return [
        f"{at}{parameter}" for at, step in steps if hasattr(step, "get_support") and takes(step)
    ]


def group_splitters(estimator: Any) -> dict[str, Any]:
    """Find the inner splitters that need each row's subject, by the names of their parameters."""
    return {
        name: value
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "cv" and "Group" in type(value).__name__
    }


def takes_raw_columns(estimator: Any) -> bool:
    """Tell whether it begins with a step that may fill gaps or code text, as the user sees fit."""
    first = steps_of(estimator)[0]
    return isinstance(first, ColumnTransformer) or _is_ours(first)


def takes_gaps(estimator: Any) -> bool:
    """Tell whether every step accepts gaps, up to one that fills them."""
    for step in steps_of(estimator):
        if "Imputer" in type(step).__name__ or isinstance(step, ColumnTransformer):
            return True
        # feature-engine's selectors claim to, but their inner models seldom do.
        if not (get_tags(step).input_tags.allow_nan and _is_known(step)):
            return False
    return True


def _is_ours(step: Any) -> bool:
    return type(step).__module__.startswith("kfs.")


def _is_known(step: Any) -> bool:
    return _is_ours(step) or type(step).__module__.startswith("sklearn.")


def scores_of(selector: Any) -> np.ndarray:
    """Return a fitted selector's own score for each of its inputs. Higher is better."""
    support = np.asarray(selector.get_support())
    for name in ("scores_", "feature_importances_", "frequencies_", "feature_performance_"):
        values: Any = getattr(selector, name, None)
        if isinstance(values, dict | pd.Series):  # by name
            values = np.array([values.get(n, np.nan) for n in selector.feature_names_in_])
        if getattr(values, "shape", None) == support.shape:
            return np.nan_to_num(np.asarray(values, float), nan=-np.inf)
    model = getattr(selector, "estimator_", None)
    weights = getattr(model, "feature_importances_", getattr(model, "coef_", np.zeros(0)))
    sizes = np.abs(np.atleast_2d(weights)).sum(axis=0)
    if len(sizes) == len(support):
        return sizes
    scores = -np.asarray(getattr(selector, "ranking_", np.where(support, 1, np.inf)), float)
    if len(sizes) == support.sum():  # recursive elimination has refitted on what it kept
        scores[support] = sizes
    return scores


def brief(estimator: Any) -> str:
    """Describe it on one line, and the same in every process."""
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

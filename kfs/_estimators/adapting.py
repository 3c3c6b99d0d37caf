"""Turn any selector into a method, and into one of kfs's own estimators for the final model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kfs._core.targets import Regression, Survival
from kfs._estimators.base import NeuralSelector
from kfs._estimators.inputs import as_array
from kfs._estimators.neural import KFSClassifier, KFSRegressor, KFSSurvival
from kfs._estimators.unsupervised import UnsupervisedSelector
from kfs._intake.frames import as_pandas, frame_names, is_unnamed
from kfs._intake.in_memory import kind_of
from kfs._selection import pipelines
from kfs._selection.scikit import ScikitSelector

# What one of kfs's estimators says of the model and its score, and not of the selection.
_OF_THE_MODEL = (
    *("covariates", "model", "family", "hidden_layer_sizes", "scoring"),
    *("class_weight", "pos_label", "sensitivity"),
)


def estimator_for(y: Any, selector: Any = None) -> NeuralSelector:
    """The selector may say that whole numbers are amounts or classes, or be one of kfs's inside."""
    inner = next(reversed(pipelines.steps_of(selector)), None)
    while not isinstance(inner, NeuralSelector | None):
        inner = next(reversed(pipelines.steps_of(getattr(inner, "estimator", None))), None)
    if inner is not None:
        given = inner.get_params()
        return type(inner)(**{name: given[name] for name in _OF_THE_MODEL if name in given})
    if y is None:
        return UnsupervisedSelector()
    kind, values = kind_of(y), as_array(y)
    if kind is Survival:
        return KFSSurvival()
    task = None if selector is None else pipelines.task_of(selector)
    is_numeric = values.dtype.kind in "iuf"
    if task == "classification" and values.ndim == 1 and is_numeric and not (values % 1 > 0).any():
        return KFSClassifier()
    is_regression = kind is Regression or (task == "regression" and is_numeric)
    return KFSRegressor() if is_regression else KFSClassifier()


def scikit_method(
    selector: Any, X: Any, by_row: Mapping[str, np.ndarray] | None = None, reseeds: bool = False
) -> ScikitSelector:
    frame, labels = as_pandas(X), None
    if frame is not None and not is_unnamed(frame):
        is_usual = frame.columns.is_unique and all(type(label) is str for label in frame.columns)
        labels = list(frame.columns if is_usual else frame_names(frame))
    return ScikitSelector(selector, labels, by_row or {}, reseeds)

"""Any selector as kfs sees it: a method, and one of its own estimators for the final model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.targets import Regression, Survival
from kfs._core.targets.guess import guess_kind
from kfs._estimators.base import NeuralSelector
from kfs._estimators.neural import KFSClassifier, KFSRegressor, KFSSurvival
from kfs._estimators.unsupervised import UnsupervisedSelector
from kfs._methods import pipelines
from kfs._methods.scikit import ScikitSelector
from kfs._readers.frames import as_pandas, is_unnamed


def estimator_for(y: Any, selector: Any = None) -> NeuralSelector:
    """The selector may say that whole numbers are amounts, or classes."""
    if y is None:
        return UnsupervisedSelector()
    values = np.asarray(y)
    kind = guess_kind(values)
    if kind is Survival:
        return KFSSurvival()
    task = None if selector is None else pipelines.task_of(selector)
    is_numeric = values.dtype.kind in "iuf"
    if task == "classification" and values.ndim == 1 and is_numeric and not (values % 1).any():
        return KFSClassifier()
    is_regression = kind is Regression or (task == "regression" and is_numeric)
    return KFSRegressor() if is_regression else KFSClassifier()


def scikit_method(
    selector: Any, X: Any, y: Any, by_row: Mapping[str, np.ndarray], reseeds: bool = False
) -> ScikitSelector:
    frame = as_pandas(X)
    labels = None if frame is None or is_unnamed(frame) else list(frame.columns)
    if y is not None and not isinstance(y, pd.DataFrame | pd.Series):
        y = np.asarray(y)
    return ScikitSelector(selector, y, labels, by_row, reseeds)

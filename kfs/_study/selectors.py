"""What `evaluate` makes of the selector that it is given."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn import clone
from sklearn.pipeline import Pipeline

from kfs._core.errors import InputError
from kfs._estimators.adapting import estimator_for, scikit_method
from kfs._estimators.base import NeuralSelector
from kfs._estimators.orthogonal import OrthogonalSelector
from kfs._estimators.stability import StabilitySelector
from kfs._methods import pipelines
from kfs._methods.base import Method
from kfs._methods.orthogonal import Orthogonal


class Adapted(NamedTuple):
    estimator: NeuralSelector  # unfitted
    method: Method | None  # None is that estimator's own
    implied: Mapping[str, Any]  # what the selector's parameters ask of a study


def adapted(selector: Any, X: Any, y: Any, sample_weight: Any) -> Adapted:
    if isinstance(selector, NeuralSelector):
        return Adapted(clone(selector), None, {})
    if not pipelines.steps_of(selector) or isinstance(selector, type):
        raise InputError(
            f"{pipelines.brief(selector)} selects no columns. Give one of kfs's estimators, a "
            "selector with get_support, such as SelectFromModel(model), or a Pipeline with one."
        )
    if isinstance(selector, StabilitySelector) and selector.fdr is not None:
        inner = estimator_for(y) if selector.estimator is None else selector.estimator
        found = adapted(inner, X, y, sample_weight)
        found.estimator.set_params(n_features_to_select="auto", random_state=selector.random_state)
        return found._replace(implied={"fdr": selector.fdr, "stability": selector.n_resamples})
    estimator = estimator_for(y, selector)
    estimator.set_params(random_state=getattr(selector, "random_state", None))
    if isinstance(selector, OrthogonalSelector):
        alpha = None if selector.alpha == "auto" else selector.alpha
        estimator.set_params(n_features_to_select=selector.n_features_to_select, alpha=alpha)
        return Adapted(estimator, Orthogonal(selector._solver_options), {})
    return Adapted(estimator, scikit_method(selector, X, y, _weighted(selector, sample_weight)), {})


def _weighted(selector: Any, sample_weight: Any) -> dict[str, np.ndarray]:
    """The weights, for a selector that names them. They always weight the model and the scores."""
    takes = not isinstance(selector, Pipeline) and (
        "sample_weight"
        in inspect.signature(getattr(selector, "estimator", selector).fit).parameters
    )
    return (
        {"sample_weight": np.asarray(sample_weight)} if takes and sample_weight is not None else {}
    )

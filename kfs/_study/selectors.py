"""Work out what `evaluate` makes of the selector that it is given."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sklearn import clone
from sklearn.pipeline import Pipeline

from kfs._core.errors import InputError
from kfs._estimators.adapting import estimator_for, scikit_method
from kfs._estimators.base import NeuralSelector
from kfs._estimators.orthogonal import OrthogonalSelector
from kfs._estimators.stability import StabilitySelector
from kfs._selection import pipelines
from kfs._selection.method import Method
from kfs._selection.orthogonal import Orthogonal


class Adapted(NamedTuple):
    estimator: NeuralSelector  # unfitted
    method: Method | None  # None is that estimator's own
    implied: Mapping[str, Any]  # what the selector's parameters ask of a study


def adapted(selector: Any, X: Any, y: Any) -> Adapted:
    if isinstance(selector, Pipeline) and len(steps := pipelines.steps_of(selector)) == 1:
        (selector,) = steps
    if isinstance(selector, NeuralSelector):
        return Adapted(clone(selector), None, {})
    if not pipelines.steps_of(selector) or isinstance(selector, type):
        raise InputError(
            f"{pipelines.brief(selector)} selects no columns. Give one of kfs's estimators, a "
            "selector with get_support, such as SelectFromModel(model), or a Pipeline with one."
        )
    if isinstance(selector, StabilitySelector) and selector.fdr is not None:
        inner = estimator_for(y) if selector.estimator is None else selector.estimator
        found = adapted(inner, X, y)
        found.estimator.set_params(n_features_to_select="auto", random_state=selector.random_state)
        return found._replace(implied={"fdr": selector.fdr, "stability": selector.n_resamples})
    estimator = estimator_for(y, selector)
    estimator.set_params(random_state=getattr(selector, "random_state", None))
    if isinstance(selector, OrthogonalSelector):
        alpha = None if selector.alpha == "auto" else selector.alpha
        estimator.set_params(n_features_to_select=selector.n_features_to_select, alpha=alpha)
        return Adapted(estimator, Orthogonal(selector._solver_options), {})
    return Adapted(estimator, scikit_method(selector, X), {})

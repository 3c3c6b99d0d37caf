"""Selection that is repeated over resamples."""

from numbers import Integral
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, _safe_indexing, assert_all_finite, check_random_state, get_tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, has_fit_parameter

from kfs._core.errors import InputError
from kfs._estimators import inputs
from kfs._estimators.base import NeuralSelector
from kfs._validation.folds import half_sample
from kfs._validation.stability import CUTOFF, summarise


class StabilitySelector(MetaEstimatorMixin, SelectorMixin, BaseEstimator):
    """Keep the columns that a selector picks again and again on random halves of the data.

    >>> stable = StabilitySelector(KFSClassifier(10), random_state=0).fit(X, y, groups=subjects)
    >>> stable.get_feature_names_out(), stable.stability_, stable.stand_ins_

    Parameters
    ----------
    estimator : any selector with `fit` and `get_support`.
    n_resamples : the number of halves. With `groups`, a half takes whole subjects.
    threshold : the least frequency at which a column is kept.

    Attributes
    ----------
    frequencies_ : for each column, the share of the resamples that selected it.
    stability_ : 1 if all the resamples agree, and about 0 if they are no better than chance.
    stand_ins_ : kept column -> the columns that correlate with it, the closest first.
    estimator_ : if `estimator` is one of kfs's networks, one trained on the kept columns.
    """

    frequencies_: np.ndarray
    estimator_: Any

    def __init__(
        self,
        estimator: Any,
        *,
        n_resamples: int = 30,
        threshold: float = CUTOFF,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_resamples = n_resamples
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, **fit_params: Any) -> Self:
        """`fit_params`, such as `sample_weight`, have one value a row and go to `estimator`."""
        if not isinstance(self.n_resamples, Integral) or self.n_resamples < 2:
            raise InputError(f"n_resamples must be 2 or more, not {self.n_resamples!r}.")
        if not 0 < self.threshold <= 1:
            raise InputError(f"threshold must be above 0 and at most 1, not {self.threshold!r}.")
        if y is None:
            raise InputError("StabilitySelector requires y to be passed, but the target y is None.")
        matrix, names, categories, _ = inputs.read_training_table(self, X)
        if not get_tags(self.estimator).input_tags.allow_nan and not categories:
            assert_all_finite(matrix, input_name="X")  # a gap might miss every resample
        X = X if isinstance(X, pd.DataFrame) else matrix
        y = y if isinstance(y, pd.DataFrame | pd.Series) else np.asarray(y)
        check_consistent_length(matrix, y)
        subjects = inputs.row_groups(groups, matrix.shape[0])
        by_row = dict(fit_params)
        if has_fit_parameter(self.estimator, "groups"):
            by_row["groups"] = subjects
        by_row = {name: np.asarray(v) for name, v in by_row.items() if v is not None}

        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        classes = _strata(y)
        selections = joblib.Parallel(self.n_jobs, prefer="threads")(
            joblib.delayed(_select)(
                self._seeded(rng), X, y, by_row, half_sample(classes, subjects, rng)
            )
            for _ in range(self.n_resamples)
        )
        found = summarise(selections, matrix, np.isin(names, list(categories)), self.threshold)
        self.frequencies_, self.stability_ = found.frequencies, found.index
        self.stand_ins_ = {
            names[column]: [names[other] for other, _ in others]
            for column, others in found.stand_ins.items()
        }
        self.estimator_ = None
        if isinstance(self.estimator, NeuralSelector) and len(found.stable):
            self.estimator_ = self._seeded(rng).set_params(
                n_features_to_select=len(found.stable),
                keep=found.stable.tolist(),
                feature_groups=None,
                feature_costs=None,
                max_cost=None,
            )
            self.estimator_.fit(X, y, **by_row)
        return self

    def export(self, path: Path | str, *, float64: bool = False) -> None:
        """Write `estimator_`, which reads only the kept columns, as an ONNX file."""
        if not self.get_support().any():
            raise InputError(f"No column reached the threshold of {self.threshold}. Lower it.")
        if self.estimator_ is None:
            raise InputError(
                f"{type(self.estimator).__name__} has no model to export. Wrap a KFSClassifier, "
                "KFSRegressor or KFSSurvival, or fit one of them on the kept columns."
            )
        self.estimator_.export(path, float64=float64)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags.required = True
        return tags

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "frequencies_")
        return self.frequencies_ >= self.threshold

    def _seeded(self, rng: np.random.Generator) -> Any:
        selector = clone(self.estimator)
        seeds = [name for name in selector.get_params() if name.endswith("random_state")]
        return selector.set_params(**{name: int(rng.integers(2**31)) for name in seeds})


def _select(selector: Any, X: Any, y: Any, by_row: dict[str, Any], rows: np.ndarray) -> np.ndarray:
    extras = {name: values[rows] for name, values in by_row.items()}
    selector.fit(_safe_indexing(X, rows), _safe_indexing(y, rows), **extras)
    return np.flatnonzero(selector.get_support())


def _strata(y: Any) -> np.ndarray:
    """Each row's class, where y looks like classes: one column, whose values all recur."""
    values = np.asarray(y)
    if values.ndim == 1 and not values.dtype.names:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        if codes.max() < len(codes) / 2:
            return codes
    return np.zeros(len(values), int)

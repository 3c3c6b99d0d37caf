"""Repeat a selection over resamples."""

import inspect
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, assert_all_finite, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from kfs._core.errors import InputError
from kfs._crossval.discoveries import discover_in
from kfs._crossval.fits import FINAL
from kfs._crossval.search import Search
from kfs._crossval.sizes import best_size
from kfs._crossval.stability import CUTOFF, resample, summarise
from kfs._estimators import inputs
from kfs._estimators import parameters as rules
from kfs._estimators.adapting import estimator_for, scikit_method
from kfs._estimators.base import NeuralSelector
from kfs._estimators.neural import KFSRegressor
from kfs._estimators.selector import Selector
from kfs._estimators.unsupervised import UnsupervisedSelector
from kfs._intake.in_memory import from_blocks
from kfs._selection import pipelines


class StabilitySelector(MetaEstimatorMixin, Selector):
    """Keep the columns that a selector picks again and again on random halves of the data.

    Parameters
    ----------
    estimator : selector or Pipeline, default=None
        Anything with `fit` and `get_support`, or a pipeline with such a step. None takes the one
        of kfs's networks that suits y. An `UnsupervisedSelector` needs no y.
    fdr : float, default=None
        In place of `threshold`: keep the columns whose q-value is this or less, which may be
        none. A kfs network then ranks along its whole path, whatever its number to select.
    n_resamples : int, default=30
        The number of halves. With `groups`, a half takes whole subjects.
    threshold : float, default=0.7
        The least frequency at which a column is kept.
    n_jobs : int, default=None
        How many halves are fitted at once. It doesn't change the result.
    random_state : int or RandomState, default=None
        Draws the halves, and the seeds of `estimator`.

    Attributes
    ----------
    frequencies_ : ndarray
        For each column, the share of the resamples that selected it.
    q_values_ : ndarray
        Only with `fdr`: for each column, the least false discovery rate at which it is kept.
        It is NaN for the estimator's `keep` and `covariates`, which always are.
    stability_ : float
        1 if all the resamples agree, and about 0 if they are no better than chance. Columns in
        the estimator's `keep` don't count.
    stand_ins_ : dict
        For each kept column, the columns that correlate with it, the closest first.
    estimator_ : estimator or None
        If `estimator` is one of kfs's networks, one trained on the kept columns.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X is a frame whose labels are distinct strings.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from kfs import KFSRegressor, StabilitySelector
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> stable = StabilitySelector(KFSRegressor(2), n_resamples=10, random_state=0).fit(X, y)
    >>> stable.get_feature_names_out().tolist()
    ['bmi', 's5']
    """

    _rules: ClassVar = {
        "estimator": rules.Rule(
            "a selector with get_support, or a Pipeline with one",
            lambda estimator: bool(pipelines.steps_of(estimator)),
        )
        | rules.NONE,
        "fdr": rules.NONE | rules.RATE,
        "n_resamples": rules.count(2),
        "threshold": rules.SHARE,
        "n_jobs": rules.JOBS,
        "random_state": rules.SEED,
    }
    frequencies_: np.ndarray
    estimator_: Any
    fdr: float | None = None  # also of a selector that was pickled without it

    def __init__(
        self,
        estimator: Any = None,
        *,
        fdr: float | None = None,
        n_resamples: int = 30,
        threshold: float = CUTOFF,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.fdr = fdr
        self.n_resamples = n_resamples
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        """Select on each half, and keep what is chosen often enough.

        Parameters
        ----------
        X : array, sparse matrix, frame or dict of frames
            The table. It may have gaps, and a frame may have text columns.
        y : array, series or frame
            The target. Rows that have none are left out.
        groups : array, default=None
            Each row's subject, whose rows stay together. Without it, kfs looks for subjects
            itself.
        **fit_params : dict
            Values for each row, such as `sample_weight`, which go to `estimator`.

        Returns
        -------
        self
            The fitted estimator.
        """
        rules.check_parameters(self, self._rules)
        is_unsupervised = self._is_unsupervised
        if y is None and not is_unsupervised:
            raise InputError("StabilitySelector requires y to be passed, but the target y is None.")
        if is_unsupervised and self.fdr is not None:
            raise InputError("Without a target no column is a false discovery. Leave out fdr.")
        X, y = self._learn_names(from_blocks(X, y)), None if is_unsupervised else y
        if not isinstance(X, pd.DataFrame) and not get_tags(self).input_tags.allow_nan:
            assert_all_finite(X, input_name="X")
        inner = estimator_for(y) if self.estimator is None else self.estimator
        by_row = self._by_row(inner, fit_params)
        check_consistent_length(X, *by_row.values())

        is_ours = isinstance(inner, NeuralSelector)
        model = clone(inner) if is_ours else estimator_for(y, inner)
        model.set_params(random_state=inputs.seed_of(self.random_state))
        model.set_params(n_jobs=self.n_jobs or model.n_jobs)
        if self.fdr is not None:
            if model.max_cost is not None:
                raise InputError("fdr keeps every column that passes. Leave out max_cost.")
            model.set_params(n_features_to_select="auto")
        method = None if is_ours else scikit_method(inner, X, reseeds=True)
        problem, loaded = model._pose(X, y, by_row.get("sample_weight"), groups, method=method)
        if method is not None:
            kept_rows = {name: values[loaded.rows] for name, values in by_row.items()}
            problem = replace(problem, method=replace(method, by_row=kept_rows))
        names, self._text_columns = problem.data.names, model._text_columns
        self._warn_of(loaded)
        self.__dict__.pop("q_values_", None)
        with model._searching(problem) as search:
            if self.fdr is None:
                selections, kept = self._resample(search), np.empty(0, int)
            else:
                selections, kept = self._discover(search, self.fdr)
        found = summarise(selections, search, kept, self.threshold)
        kept = found.stable if self.fdr is None else kept
        self.frequencies_, self.stability_ = found.frequencies, found.index
        self.stand_ins_ = {
            names[column]: [names[other] for other, _ in others]
            for column, others in found.stand_ins.items()
            if column in kept
        }
        self.estimator_ = None
        if is_ours and (count := len(np.setdiff1d(kept, problem.settings.covariates))):
            self.estimator_ = clone(model).set_params(
                n_features_to_select=count,
                keep=np.isin(range(len(names)), kept),
                feature_groups=None,
                feature_costs=None,
                max_cost=None,
            )
            with warnings.catch_warnings():
                warnings.filterwarnings(
                    "ignore", "Column .* can't be selected|Left out"
                )  # said above
                self.estimator_.fit(X, y, groups=groups, **by_row)
        return self

    def _resample(self, search: Search) -> list[np.ndarray]:
        choice = search.given
        if search.chooses_size:
            choice = choice._replace(size=best_size(search.size_curve(), search.data.target))
        return resample(search, choice, self.n_resamples)

    def _discover(self, search: Search, fdr: float) -> tuple[list[np.ndarray], np.ndarray]:
        """Set `q_values_`. Return as many of each half's best as passed, and the kept columns."""
        groups, rows = search.settings.feature_groups, np.arange(search.data.n_rows)
        found = discover_in(search, {FINAL: rows}, self.n_resamples)[FINAL]
        self.q_values_, always = found.q_values, groups.required_columns
        count = max(1, np.count_nonzero(found.q_values <= fdr))
        orders = (np.argsort(np.where(always, np.inf, r[0]), kind="stable") for r in found.rankings)
        best = [np.union1d(order[:count], np.flatnonzero(always)) for order in orders]
        return best, found.selection(fdr, groups).columns

    def export(
        self,
        path: Path | str,
        *,
        float64: bool = False,
        label_index: bool = False,
        int8: bool = False,
        inputs: str | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write `estimator_`, which reads only the kept columns, as its own `export` does.

        Parameters
        ----------
        path : str or Path
            The file to write. A name that ends in .h gives a C header.
        float64 : bool, default=False
            Take doubles, for values whose differences float32 would lose.
        label_index : bool, default=False
            Give the label as a position among the classes.
        int8 : bool, default=False
            Store a header's weights in 8 bits.
        inputs : "named" or "matrix", default=None
            An input for each column, or one matrix. None takes the first if a column is text.
        overwrite : bool, default=False
            Replace a file that isn't an unchanged export.
        """
        check_is_fitted(self, "frequencies_")
        if self.fdr is not None and not (self.q_values_ <= self.fdr).any() and not self.estimator_:
            raise InputError(f"No column passed fdr={self.fdr}, so there is no model to export.")
        if not self.get_support().any():
            raise InputError(f"No column reached the threshold of {self.threshold}. Lower it.")
        if self.estimator_ is None:
            raise InputError(
                f"{type(self.estimator).__name__} has no model to export. Wrap a KFSClassifier, "
                "KFSRegressor or KFSSurvival, or fit one of them on the kept columns."
            )
        self.estimator_.export(
            path,
            float64=float64,
            label_index=label_index,
            int8=int8,
            inputs=inputs,
            overwrite=overwrite,
        )

    def get_metadata_routing(self) -> MetadataRouter:
        """Request `groups`, and pass other metadata to `estimator` if that asks for it.

        Returns
        -------
        MetadataRouter
            The routing, as scikit-learn describes it.
        """
        mapping = MethodMapping().add(caller="fit", callee="fit")
        mapping.add(caller="fit_transform", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self.estimator is None:
            return router
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def _by_row(self, inner: Any, fit_params: dict[str, Any]) -> dict[str, Any]:
        """Return what the estimator's `fit` gets besides X, y and the subjects."""
        given = {name: np.asarray(item) for name, item in fit_params.items() if item is not None}
        is_routed = get_config()["enable_metadata_routing"]
        requests = get_routing_for_object(inner) if is_routed else None
        if requests is not None and requests.consumes("fit", list(given)):
            given = dict(process_routing(self, "fit", **given).estimator.fit)
        try:
            inspect.signature(inner.fit).bind("X", "y", **given)
        except TypeError as error:
            raise InputError(f"{type(inner).__name__}.fit {error}.") from None
        return given

    def __sklearn_tags__(self) -> Tags:
        tags, inner = (
            super().__sklearn_tags__(),
            get_tags([*pipelines.steps_of(self.estimator), KFSRegressor()][0]),
        )
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags.required = not self._is_unsupervised
        return tags

    @property
    def _is_unsupervised(self) -> bool:
        return any(isinstance(s, UnsupervisedSelector) for s in pipelines.steps_of(self.estimator))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "frequencies_")
        if self.fdr is not None:
            check_is_fitted(self, "q_values_")
            return ~(self.q_values_ > self.fdr)
        return self.frequencies_ >= self.threshold

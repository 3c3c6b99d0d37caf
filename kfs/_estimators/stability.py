"""Selection that is repeated over resamples."""

import inspect
import warnings
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, assert_all_finite, check_random_state, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)
from sklearn.utils.validation import check_consistent_length, check_is_fitted, has_fit_parameter

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.groups import FeatureGroups, find_columns
from kfs._core.settings import Settings
from kfs._encoding.training_set import TrainingSet
from kfs._estimators import inputs, wrapped
from kfs._estimators import parameters as rules
from kfs._estimators.base import NeuralSelector
from kfs._estimators.neural import KFSClassifier, KFSRegressor, KFSSurvival
from kfs._estimators.selector import Selector
from kfs._estimators.unsupervised import UnsupervisedSelector
from kfs._readers.frames import FrameMatrix, as_pandas
from kfs._validation.discoveries import discover, rank_halves
from kfs._validation.fits import FINAL
from kfs._validation.folds import half_sample, paired_halves
from kfs._validation.stability import CUTOFF, summarise

MOST_CLASSES = 10


class StabilitySelector(MetaEstimatorMixin, Selector):
    """Keep the columns that a selector picks again and again on random halves of the data.

    >>> stable = StabilitySelector(KFSClassifier(10), random_state=0).fit(X, y, groups=subjects)
    >>> stable.get_feature_names_out(), stable.stability_, stable.stand_ins_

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
    """

    _rules: ClassVar = {
        "estimator": rules.Rule(
            "a selector with get_support, or a Pipeline with one",
            lambda estimator: bool(wrapped.steps_of(estimator)),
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
        """`fit_params`, such as `sample_weight`, have one value a row and go to `estimator`."""
        rules.check_parameters(self, self._rules)
        is_unsupervised = self._is_unsupervised
        if y is None and not is_unsupervised:
            raise InputError("StabilitySelector requires y to be passed, but the target y is None.")
        if is_unsupervised and self.fdr is not None:
            raise InputError("Without a target no column is a false discovery. Leave out fdr.")
        frame = as_pandas(X)
        table = self._read_table(X if frame is None else frame)
        matrix, names = table.X, table.names
        if frame is None and not get_tags(self).input_tags.allow_nan:
            assert_all_finite(matrix, input_name="X")  # a gap might miss every resample
        X = matrix if frame is None else frame
        y = np.zeros(matrix.shape[0], int) if is_unsupervised else y
        y = y if isinstance(y, pd.DataFrame | pd.Series) else np.asarray(y)
        subjects = inputs.row_groups(groups, matrix.shape[0])
        inner = _network_for(y) if self.estimator is None else self.estimator
        by_row = self._by_row(inner, fit_params, subjects)
        check_consistent_length(matrix, y, *by_row.values())

        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        self.__dict__.pop("q_values_", None)
        if self.fdr is not None and isinstance(inner, NeuralSelector):
            selections, always = self._rank_by_path(_seeded(inner, rng), X, y, by_row)
        else:
            selections, always = self._repeat(inner, table, X, y, by_row, subjects, rng)
        is_text = np.isin(names, list(table.categories))
        discovered = None if self.fdr is None else np.flatnonzero(~(self.q_values_ > self.fdr))
        panel = () if discovered is None else discovered.tolist()
        found = summarise(selections, matrix, is_text, self.threshold, panel, always)
        kept = found.stable if discovered is None else discovered
        for name in (names[position] for position in kept if not always[position]):
            if why := table.set_aside.get(name):
                message = f"Column {name!r} was selected, though it seems to be no feature: {why}."
                warnings.warn(message, stacklevel=2)
        self.frequencies_, self.stability_ = found.frequencies, found.index
        self.stand_ins_ = {
            names[column]: [names[other] for other, _ in others]
            for column, others in found.stand_ins.items()
            if column in kept
        }
        self.estimator_ = None
        if isinstance(inner, NeuralSelector):
            covariates = find_columns(names, inner.covariates, "covariates")
            if count := len(np.setdiff1d(kept, covariates)):
                self.estimator_ = _seeded(inner, rng).set_params(
                    n_features_to_select=count,
                    keep=np.isin(range(len(names)), kept),
                    feature_groups=None,
                    feature_costs=None,
                    max_cost=None,
                )
                self.estimator_.fit(X, y, **by_row)
        return self

    def _rank_by_path(
        self, network: NeuralSelector, X: Any, y: Any, by_row: dict[str, Any]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Set `q_values_`. Return as many of each half's best as passed, and the forced mask."""
        if network.max_cost is not None:
            raise InputError("fdr keeps every column that passes. Leave out max_cost.")
        network.set_params(n_features_to_select="auto", n_jobs=self.n_jobs or network.n_jobs)
        with network._search(X, y, **by_row) as search:
            rows, groups = np.arange(search.data.n_rows), search.settings.feature_groups
            rankings = rank_halves(search, {FINAL: rows}, self.n_resamples)[FINAL]
        training = TrainingSet.of(search.data, rows, search.settings)
        self.q_values_ = discover(rankings, training, groups).q_values
        always = groups.required[groups.of_column]
        count = max(1, np.count_nonzero(self.q_values_ <= self.fdr))
        best = (np.argsort(np.where(always, np.inf, path), kind="stable") for path, _ in rankings)
        return [np.union1d(order[:count], np.flatnonzero(always)) for order in best], always

    def _repeat(
        self,
        inner: Any,
        table: FrameMatrix,
        X: Any,
        y: Any,
        by_row: dict[str, Any],
        subjects: np.ndarray | None,
        rng: np.random.Generator,
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each half's selection and the mask of the forced. With `fdr`, set `q_values_`."""
        classes = np.zeros(len(y), int) if wrapped.is_regression(inner) else _strata(y)
        if self.fdr is None:
            jobs = (
                (_seeded(inner, rng), half_sample(classes, subjects, rng))
                for _ in range(self.n_resamples)
            )
        else:
            halves = paired_halves(classes, subjects, self.n_resamples, rng)
            jobs = ((_seeded(inner, rng), half) for half in halves)
        results = joblib.Parallel(self.n_jobs, prefer="threads")(
            joblib.delayed(_select)(selector, X, y, by_row, half, get_config())
            for selector, half in jobs
        )
        selections, forced, rankings = zip(*results, strict=True)
        always = np.isin(range(len(table.names)), forced[0])
        if self.fdr is not None:
            target = _network_for(y)._read_target(y)
            data = Dataset(table.X, table.names, target, table.categories, groups=subjects)
            settings = Settings(FeatureGroups.resolve(table.names, always), target.reported[0])
            training = TrainingSet.of(data, np.arange(data.n_rows), settings)
            self.q_values_ = discover(rankings, training, settings.feature_groups).q_values
        return list(selections), always

    def export(
        self,
        path: Path | str,
        *,
        float64: bool = False,
        label_index: bool = False,
        int8: bool = False,
    ) -> None:
        """Write `estimator_`, which reads only the kept columns, as its own `export` does."""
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
        self.estimator_.export(path, float64=float64, label_index=label_index, int8=int8)

    def get_metadata_routing(self) -> MetadataRouter:
        """`groups` is its own request. Other metadata goes to `estimator`, if that asks for it."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        mapping.add(caller="fit_transform", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if self.estimator is None:
            return router
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def _by_row(
        self, inner: Any, fit_params: dict[str, Any], subjects: np.ndarray | None
    ) -> dict[str, Any]:
        """What the estimator's `fit` gets besides X and y."""
        given = {name: np.asarray(item) for name, item in fit_params.items() if item is not None}
        is_routed = get_config()["enable_metadata_routing"]
        requests = get_routing_for_object(inner) if is_routed else None
        if requests is not None and requests.consumes("fit", list(given)):
            given = dict(process_routing(self, "fit", **given).estimator.fit)
        takers = ["groups"] if has_fit_parameter(inner, "groups") else []
        if isinstance(inner, Pipeline):
            steps = inner.steps
            takers = [
                f"{name}__groups" for name, step in steps if has_fit_parameter(step, "groups")
            ]
            takers = takers if requests is None else list(requests.consumes("fit", ["groups"]))
        if subjects is not None:
            given |= dict.fromkeys(takers, subjects)
        try:
            inspect.signature(inner.fit).bind("X", "y", **given)
        except TypeError as error:
            raise InputError(f"{type(inner).__name__}.fit {error}.") from None
        return given

    def __sklearn_tags__(self) -> Tags:
        tags, inner = (
            super().__sklearn_tags__(),
            get_tags([*wrapped.steps_of(self.estimator), KFSRegressor()][0]),
        )
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.target_tags.required = not self._is_unsupervised
        return tags

    @property
    def _is_unsupervised(self) -> bool:
        return any(isinstance(s, UnsupervisedSelector) for s in wrapped.steps_of(self.estimator))

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "frequencies_")
        if self.fdr is not None:
            check_is_fitted(self, "q_values_")
            return ~(self.q_values_ > self.fdr)
        return self.frequencies_ >= self.threshold


def _network_for(y: Any) -> NeuralSelector:
    """Text is taken for classes, and so are a few whole numbers."""
    values = np.asarray(y)
    if values.dtype.names:
        return KFSSurvival()
    if values.ndim == 2:
        return KFSClassifier() if np.isin(values, (0, 1)).all() else KFSRegressor()
    if values.dtype.kind not in "iuf":
        return KFSClassifier()
    is_whole = bool((values == np.round(values)).all())
    return KFSClassifier() if is_whole and len(set(values)) <= MOST_CLASSES else KFSRegressor()


def _seeded(estimator: Any, rng: np.random.Generator) -> Any:
    selector = clone(estimator)
    seeds = [name for name in selector.get_params() if name.endswith("random_state")]
    return selector.set_params(**{name: int(rng.integers(2**31)) for name in seeds})


def _select(
    selector: Any, X: Any, y: Any, by_row: dict[str, Any], rows: np.ndarray, config: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    extras = {name: values[rows] for name, values in by_row.items()}
    with config_context(**config):  # a worker starts with scikit-learn's defaults
        selector.fit(_safe_indexing(X, rows), _safe_indexing(y, rows), **extras)
    selected, forced = wrapped.selected_columns(selector, X.shape[1])
    return selected, forced, wrapped.ranking(selector, selected, X.shape[1])[None]


def _strata(y: Any) -> np.ndarray:
    """Each row's class, where y looks like classes: one column, whose values all recur."""
    values = np.asarray(y)
    if values.ndim == 1 and not values.dtype.names:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        if codes.max() < len(codes) / 2:
            return codes
    return np.zeros(len(values), int)

"""What the estimators that ship a model share."""

import copy
import inspect
import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, _safe_indexing, check_random_state, indexable
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from kfs._core.counts import as_counts, row_totals
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.groups import Column, FeatureGroups, find_columns
from kfs._core.matrix import dense_blocks
from kfs._core.model import Panel
from kfs._core.ranges import RangeWatch
from kfs._core.result import FitResult
from kfs._core.settings import Method, Metric, Settings
from kfs._core.targets import Target
from kfs._encoding.standardise import varying_columns
from kfs._estimators import inputs
from kfs._estimators import parameters as rules
from kfs._estimators.parameters import Rule
from kfs._estimators.selector import Selector
from kfs._evidence.metrics import checked_metric
from kfs._network.runtime import load_tensorflow
from kfs._readers import frames
from kfs._readers.columns import codings
from kfs._readers.frames import FrameMatrix
from kfs._validation.cards import cards_for
from kfs._validation.cutoff import check_sensitivity, cutoff_for
from kfs._validation.fits import FINAL
from kfs._validation.folds import Folds, Split
from kfs._validation.runner import Runner, joblib_workers
from kfs._validation.search import Choice, Search

_log = logging.getLogger("kfs")


def _are_widths(given: Any) -> bool:
    return all(map(rules.count(1).accepts, np.array(given, dtype=object, ndmin=1)))


class NeuralSelector(Selector):
    _rules: ClassVar[Mapping[str, Rule]] = {
        "n_features_to_select": rules.SIZE,
        "max_cost": rules.NONE | rules.AMOUNT,
        "alpha": rules.NONE | rules.AMOUNT,
        "hidden_layer_sizes": rules.NONE | Rule("positive whole numbers", _are_widths),
        "counts": rules.BOOLEAN,
        "cv": rules.FOLDS,
        "scoring": rules.NONE | rules.instance_of(str, "a name") | Rule("a scorer", callable),
        "n_jobs": rules.JOBS,
        "random_state": rules.SEED,
        "verbose": rules.count(0) | rules.BOOLEAN,
    }  # `FeatureGroups` checks the constraints, since they depend on the columns
    _method: ClassVar[Method] = "neural"
    # An estimator that was pickled before these existed has these values.
    covariates: Iterable[Column] | None = None
    counts = False

    def __init__(
        self,
        n_features_to_select: int | str = "auto",
        *,
        keep: Iterable[Column] | None = None,
        feature_groups: Mapping[str, Iterable[Column]] | None = None,
        feature_costs: Mapping[Column, float] | None = None,
        max_cost: float | None = None,
        covariates: Iterable[Column] | None = None,
        counts: bool = False,
        alpha: float | None = None,
        hidden_layer_sizes: Iterable[int] | int | None = None,
        cv: Any = None,
        scoring: Metric | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.keep = keep
        self.feature_groups = feature_groups
        self.feature_costs = feature_costs
        self.max_cost = max_cost
        self.covariates = covariates
        self.counts = counts
        self.alpha = alpha
        self.hidden_layer_sizes = hidden_layer_sizes
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select columns, and train a network on them.

        `sample_weight` has a weight for each row. `groups` names each row's subject, and a
        subject's rows stay together in the folds.
        """
        self.__dict__.pop("cv_results_", None)
        with self._search(X, y, sample_weight, groups) as search:
            choice, settings, cutoff = search.given, search.settings, None
            if settings.chooses_size or settings.sensitivity:
                splits = self._splits(search, X, y, groups)
            if settings.chooses_size:
                choice = self._choose_size(search, splits, X, y)
            if settings.sensitivity:
                fits = [search.fit(f"fold{n}", choice, *split) for n, split in enumerate(splits, 1)]
                folds = search.runner.run("Setting the cut-off", fits)
                cutoff = cutoff_for(settings.sensitivity, search.data, folds)
            (final,) = search.runner.run("Final model", [search.final(choice, curve=False)])
        assert final.chosen is not None
        constraints = settings.feature_groups
        self._kept_columns = np.flatnonzero(constraints.required[constraints.of_column])
        return self._adopt(final.chosen, search.data, cutoff)

    def export(
        self,
        path: Path | str,
        *,
        float64: bool = False,
        label_index: bool = False,
        int8: bool = False,
    ) -> None:
        """Write a verified ONNX file that takes the selected columns' raw values.

        With `float64` it takes doubles, for values whose differences float32 would lose. With
        `label_index` its label is a position in `classes_`. A `path` that ends in .h gives a C
        header, whose weights `int8` makes smaller.
        """
        check_is_fitted(self)
        load_tensorflow()
        from kfs._network.keras_model import export_panel

        export_panel(self._model, self._card, path, float64, label_index, int8)

    def to_keras(self) -> Any:
        """A Keras model that takes the selected columns' raw values, in `transform`'s order."""
        check_is_fitted(self)
        load_tensorflow()
        from kfs._network.keras_model import to_keras

        return to_keras(self._model, is_count=self._card.is_count)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    @contextmanager
    def _search(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Iterator[Search]:
        """Check the parameters and the rows, and start the workers."""
        rules.check_parameters(self, self._rules)
        frame = frames.as_pandas(X)
        table = self._read_table(X if frame is None else frame, self._kept_in(frame))
        matrix, names, categories = table.X, table.names, table.categories
        target = self._target_of(y, table)
        check_consistent_length(matrix, target.values)
        n_rows = matrix.shape[0]
        if n_rows < 2:
            raise InputError("There is only 1 sample. Selection needs more rows.")
        weights = inputs.row_weights(sample_weight, n_rows)
        subjects = inputs.row_groups(groups, n_rows)
        data = Dataset(matrix, names, target, categories, groups=subjects, weights=weights)
        settings = self._settings(data, list(table.set_aside))
        data = as_counts(data, settings.covariates) if self.counts else data
        settings.feature_groups.check_size(settings.size, varying_columns(data))
        self._warn_about(table, data, stacklevel=5)  # past `contextmanager` and `fit`
        self._units = table.units

        with joblib_workers(data, self.n_jobs) as workers:
            count = int(self.cv) if isinstance(self.cv, Integral) else Folds.count
            folds = Folds(count, seed=settings.seed)
            yield Search(data, settings, folds, Runner(workers, progress=self._progress))

    def _target_of(self, y: Any, table: FrameMatrix) -> Target:
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return self._read_target(y)

    def _read_target(self, y: Any) -> Target:
        raise NotImplementedError

    def _kept_in(self, frame: Any) -> list[int]:
        if frame is None or (self.keep is None and self.covariates is None):
            return []
        names = frames.frame_names(frame)
        covariates = find_columns(names, self.covariates, "covariates")
        found = FeatureGroups.resolve(names, self.keep, self.feature_groups, covariates=covariates)
        return np.flatnonzero(found.required[found.of_column]).tolist()

    def _adopt(self, panel: Panel, data: Dataset, cutoff: float | None = None) -> Self:
        self._model, columns = panel.model, panel.model.columns
        (card,) = cards_for(data, [panel.model], {"units": self._units} if self._units else {})
        self._card = replace(card, cutoff=cutoff)
        self.n_features_ = len(columns)
        self.support_ = np.isin(np.arange(len(data.names)), columns)
        self.feature_importances_ = np.zeros(len(data.names))
        self.feature_importances_[columns] = panel.importance
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        card, watch, parts = self._card, RangeWatch(self._card), []
        for block in self._inputs(X):
            watch.add(block)
            parts.append(self._model.predict(card.normalised(block)))
        if warning := watch.warning():
            warnings.warn(warning, stacklevel=3)
        return np.concatenate(parts)

    def _inputs(self, X: Any) -> Iterator[np.ndarray]:
        """Blocks of rows of the card's features."""
        card, columns = self._card, self._model.columns
        names = dict(zip(columns.tolist(), card.features, strict=False))
        names |= {position: name for name, position in card.counts.items()}
        counted = np.array(list(card.counts.values()), int)
        if (frame := frames.as_pandas(X)) is None:
            matrix, read = inputs.read_array(self, X, reset=False), np.arange(card.n_columns)
        else:
            read = np.array(sorted(names))
            coded = codings([names[position] for position in read], card.categories, card.reader)
            matrix = frames.encode(self._columns(frame, read), coded)
        blocks = dense_blocks(matrix, np.arange(matrix.shape[0]), np.searchsorted(read, columns))
        if not card.counts:
            return (raw.astype(np.float64) for raw in blocks)
        totals = row_totals(matrix, np.searchsorted(read, counted), list(card.counts))
        return iter([np.c_[np.concatenate(list(blocks)), totals]])

    def _settings(self, data: Dataset, set_aside: list[str]) -> Settings:
        size, alpha, hidden = self.n_features_to_select, self.alpha, self.hidden_layer_sizes
        widths = None if hidden is None else tuple(map(int, np.array(hidden, ndmin=1)))
        metric = checked_metric(None if self._has_own_scorer(data) else self.scoring, data)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        covariates = find_columns(data.names, self.covariates, "covariates")
        if (sensitivity := getattr(self, "sensitivity", None)) is not None:
            check_sensitivity(data, sensitivity)
        return Settings(
            FeatureGroups.resolve(
                data.names,
                self.keep,
                self.feature_groups,
                self.feature_costs,
                self.max_cost,
                set_aside,
                covariates,
            ),
            metric,
            size=None if size == "auto" else int(size),
            method=self._method,
            alpha=None if alpha is None else float(alpha),
            hidden=widths,
            class_weight=getattr(self, "class_weight", None),
            seed=int(seed),
            metric_is_given=self.scoring is not None,
            covariates=covariates,
            sensitivity=None if sensitivity is None else float(sensitivity),
        )

    def _has_own_scorer(self, data: Dataset) -> bool:
        """True for a function of `(estimator, X, y)`, which recorded outputs can't satisfy."""
        if not callable(self.scoring) or hasattr(self.scoring, "_score_func"):  # make_scorer's
            return False
        arguments = ["estimator", "X", "y"]
        weights = {} if data.weights is None else {"sample_weight": data.weights}
        try:
            check_scoring(self, self.scoring)
            inspect.signature(self.scoring).bind(*arguments, **weights)
        except (TypeError, ValueError):
            raise InputError(
                f"scoring must be a function of ({', '.join([*arguments, *weights])}). "
                "Wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
            ) from None
        return True

    def _splits(self, search: Search, X: Any, y: Any, groups: Any) -> list[Split]:
        if self.cv is None:
            if rare := search.data.target.shortage(search.folds.count):
                warnings.warn(f"{rare}, so some folds go without.", stacklevel=3)
        elif isinstance(self.cv, Integral):
            search.folds.check(search.data)
        else:
            splitter = check_cv(self.cv, y, classifier=is_classifier(self))
            rows = np.arange(search.data.n_rows)
            pairs = splitter.split(X, y) if groups is None else splitter.split(X, y, groups)
            return [(np.sort(rows[train]), np.sort(rows[test])) for train, test in pairs]
        return search.splits()

    def _choose_size(self, search: Search, splits: list[Split], X: Any, y: Any) -> Choice:
        if self._has_own_scorer(search.data):
            trials = {search.given: [self._own_trial(search, split, X, y) for split in splits]}
        else:
            trials = search.trials("Choosing k", [search.given], splits)
        curve = search.curve(trials[search.given])
        self.cv_results_ = {
            "n_features": np.array([point.size for point in curve]),
            "mean_test_score": np.array([point.score.mean for point in curve]),
            "std_test_score": np.array([point.score.std for point in curve]),
        }
        if self.scoring is None and curve[0].deciding.metric != curve[0].score.metric:
            self.cv_results_ |= {
                "mean_deciding_score": np.array([point.deciding.mean for point in curve]),
                "std_deciding_score": np.array([point.deciding.std for point in curve]),
            }
        return search.choose(trials)

    def _own_trial(self, search: Search, split: Split, X: Any, y: Any) -> FitResult:
        """Give `scoring` a fitted estimator of each size, and the user's own held-out rows."""
        (train, test), scorer, weights = (
            split,
            check_scoring(self, self.scoring),
            search.data.weights,
        )
        extra = {} if weights is None else {"sample_weight": weights[test]}
        rows = [_safe_indexing(part, test) for part in indexable(X, y)]
        fit = search.fit(FINAL, search.given, train, None, curve=True)  # only it returns models
        points = []
        for panel in search.runner.run("Choosing k", [fit])[0].panels:
            score = float(scorer(copy.copy(self)._adopt(panel, search.data), *rows, **extra))
            points.append((panel.size, panel.cost, score, score))
        return FitResult(curve=tuple(points))

    def _progress(self, phase: str, done: int, total: int) -> None:
        # Python shows a warning-level record on standard error without any logging set-up.
        _log.log(logging.WARNING if self.verbose else logging.INFO, "%s: %d/%d", phase, done, total)

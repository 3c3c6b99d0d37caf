"""The estimators that ship a model share this base."""

import copy
import inspect
import logging
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import Tags, _safe_indexing, indexable
from sklearn.utils.validation import check_is_fitted

from kfs._core.card import ModelCard
from kfs._core.counts import row_totals
from kfs._core.dataset import Dataset
from kfs._core.equation import coefficients
from kfs._core.errors import InputError
from kfs._core.groups import Column, FeatureGroups, find_columns
from kfs._core.matrix import dense_blocks
from kfs._core.model import Panel
from kfs._core.result import CurvePoint, SizeScore
from kfs._core.settings import Metric, Settings
from kfs._core.targets import Classification, Target
from kfs._crossval.cards import cards_for
from kfs._crossval.cutoff import cutoff_for
from kfs._crossval.fits import Refit
from kfs._crossval.folds import FEWEST_IN_CLASS
from kfs._crossval.problem import Problem, pose, with_positive
from kfs._crossval.runner import Runner
from kfs._crossval.search import Search
from kfs._crossval.sizes import best_size
from kfs._crossval.workers import joblib_workers
from kfs._deploy.destination import Destination
from kfs._estimators import inputs
from kfs._estimators import parameters as rules
from kfs._estimators.parameters import Rule
from kfs._estimators.selector import Selector
from kfs._intake import frames
from kfs._intake.columns import codings
from kfs._intake.in_memory import BLOCKS, from_blocks, truth_of
from kfs._intake.load import Loaded
from kfs._intake.options import ReadOptions
from kfs._intake.ranges import RangeWatch
from kfs._models.runtime import load_tensorflow
from kfs._selection.method import Method, Sizes
from kfs._selection.shrinking_path import ShrinkingPath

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
        "family": rules.instance_of(str, "a name"),
        "model": rules.one_of("network", "linear"),
        "cv": rules.FOLDS,
        "scoring": rules.NONE | rules.instance_of(str, "a name") | Rule("a scorer", callable),
        "n_jobs": rules.JOBS,
        "random_state": rules.SEED,
        "verbose": rules.count(0) | rules.BOOLEAN,
    }  # `FeatureGroups` checks the constraints, since they depend on the columns
    _method: ClassVar[Method] = ShrinkingPath()
    # An estimator that was pickled before these existed has these values.
    covariates: Iterable[Column] | None = None
    counts = False
    family = "auto"
    model: Literal["network", "linear"] = "network"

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
        family: str = "auto",
        model: Literal["network", "linear"] = "network",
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
        self.family = family
        self.model = model
        self.alpha = alpha
        self.hidden_layer_sizes = hidden_layer_sizes
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select columns, and train a model on them.

        Parameters
        ----------
        X : array, sparse matrix, frame or dict of frames
            The table. It may have gaps, and a frame may have text columns.
        y : array, series or frame
            The target. Rows that have none are left out.
        sample_weight : array, default=None
            A weight for each row.
        groups : array, default=None
            Each row's subject, whose rows stay together. Without it, kfs looks for subjects
            itself.

        Returns
        -------
        self
            The fitted estimator.
        """
        self.__dict__.pop("cv_results_", None)
        problem, loaded = self._pose(X, y, sample_weight, groups)
        self._warn_of(loaded)
        self._warn_of_outliers(problem.data.target)
        with self._searching(problem) as search:
            choice, sensitivity, cutoff = search.given, search.settings.sensitivity, None
            if search.chooses_size or sensitivity:
                self._check_folds(search)
            if search.chooses_size:
                curve = self._size_curve(search, X, y, loaded.rows)
                self.cv_results_ = _cv_results(curve)
                choice = choice._replace(size=best_size(curve, search.data.target))
            if sensitivity:
                folds = search.trials("Setting the cut-off", [choice])[choice]
                cutoff = cutoff_for(sensitivity, search.data, folds)
            (final,) = search.runner.run("Final model", [search.refit(choice, curve=False)])
        card = replace(self._card_of(final.panel, search), cutoff=cutoff)
        return self._adopt(final.panel, search.data, card)

    @property
    def family_(self) -> str | None:
        """Name the family of the target that was used."""
        check_is_fitted(self)
        return self._card.family

    @property
    def coef_(self) -> np.ndarray:
        """Return a linear model's coefficients, in the columns' own units."""
        return self._coefficients()[0]

    @property
    def intercept_(self) -> np.ndarray:
        """Return a linear model's intercept."""
        return self._coefficients()[1]

    def export(
        self,
        path: Path | str,
        *,
        float64: bool = False,
        label_index: bool = False,
        int8: bool = False,
        inputs: str | None = None,
        interval: float | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write a verified ONNX file or C header that takes the selected columns' raw values.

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
        interval : float, default=None
            Add the ends of a prediction interval of this level. It needs a study's model.
        overwrite : bool, default=False
            Replace a file that isn't an unchanged export.
        """
        check_is_fitted(self)
        to = Destination(Path(path), overwrite, float64, label_index, int8, inputs, interval)
        from kfs._deploy.panel_file import export_panel

        export_panel(self._model, self._card, to)

    def to_keras(self) -> Any:
        """Build the model in Keras.

        Returns
        -------
        keras.Model
            It takes the selected columns' raw values, in `transform`'s order.
        """
        check_is_fitted(self)
        load_tensorflow()
        from kfs._models.keras_model import to_keras

        return to_keras(self._model, is_count=self._card.is_count)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def _pose(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        independent_rows: bool = False,
        allow: Any = (),
        *,
        method: Method | None = None,
        is_study: bool = False,
        sites: Any = None,
        **more_settings: Any,
    ) -> tuple[Problem, Loaded]:
        """Check the parameters and the rows. Also return what was understood of the rows."""
        rules.check_parameters(self, self._rules)
        table = self._learn_names(X := from_blocks(X, y))
        self._finds_by_name = bool(getattr(table, "attrs", {}).get(BLOCKS))
        kept = self._kept_in(table, allow)
        fewest = FEWEST_IN_CLASS if is_study else 0
        options = ReadOptions(task=self._task(y), allowed=kept, fewest_in_class=fewest)
        facts = {"groups": groups, "sites": sites, "time": time, "sample_weight": sample_weight}
        loaded = self._with_target(self._load(table, y, options, **facts), y)
        data = loaded.dataset
        if unusable := [name for name in kept if name in loaded.set_aside]:
            raise InputError(
                f"{unusable[0]!r} is asked for, but was set aside: {loaded.set_aside[unusable[0]]}"
                ". Turn it into numbers or categories, or leave it out."
            )
        if is_study and isinstance(data.target, Classification):
            data = replace(data, target=with_positive(data.target))
        if is_study and self._has_own_scorer(data):
            raise InputError(
                "A study scores held-out predictions, so scoring can't be a function of an "
                "estimator. Give a scorer's name, or use sklearn.metrics.make_scorer."
            )
        settings = replace(self._settings(data, list(loaded.set_aside)), **more_settings)
        folds = inputs.folds_of(self.cv, X, y, groups, loaded, settings.seed)
        problem = pose(
            data,
            settings,
            method or self._method,
            folds.suited_to(data) if is_study else folds,
            counts=self.counts,
            independent_rows=independent_rows,
            allowed=find_columns(data.names, allow, "allow"),
        )
        self._reader = loaded.reader
        return problem, replace(loaded, set_aside=loaded.set_aside | problem.excluded)

    @contextmanager
    def _searching(self, problem: Problem) -> Iterator[Search]:
        if problem.splitting.reason:
            self._log(problem.splitting.reason)
        with joblib_workers(problem.data, self.n_jobs) as workers:
            yield problem.search(Runner(workers, progress=self._progress))

    def _task(self, y: Any) -> str:
        raise NotImplementedError

    def _with_target(self, loaded: Loaded, y: Any) -> Loaded:
        """Learn what predictions need to look like `y`, and apply the parameters about it."""
        return loaded

    def _kept_in(self, table: Any, allow: Any) -> tuple[str, ...]:
        """Name the columns that the user asked for, which aren't to be taken for ids."""
        if not isinstance(table, pd.DataFrame):
            return ()
        names = frames.frame_names(table)
        covariates = find_columns(names, self.covariates, "covariates")
        found = FeatureGroups.resolve(names, self.keep, self.feature_groups, covariates=covariates)
        kept = [*np.flatnonzero(found.required_columns), *find_columns(names, allow, "allow")]
        return tuple(names[position] for position in kept)

    def _card_of(self, panel: Panel, search: Search) -> ModelCard:
        return cards_for(search.data, [panel.model], self._reader, search.settings.covariates)[0]

    def _adopt(self, panel: Panel, data: Dataset, card: ModelCard) -> Self:
        return self._hold(panel, card)

    def _hold(self, panel: Panel, card: ModelCard) -> Self:
        self._model, self._card, columns = panel.model, card, panel.model.columns
        self.n_features_ = len(columns)
        self.support_ = np.isin(np.arange(card.n_columns), columns)
        self.feature_importances_ = np.zeros(card.n_columns)
        self.feature_importances_[columns] = panel.importance
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _score(self, metric: str, X: Any, y: Any, sample_weight: Any) -> float:
        outputs = self._outputs(X)
        truth = truth_of(y, self._model.task, sample_weight)
        if len(truth.keep) != len(outputs):
            raise InputError(f"X has {len(outputs):,} rows, and y has {len(truth.keep):,}.")
        target = truth.target
        return float(target.metrics[metric](target.values, outputs[truth.keep], truth.weights()))

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        card, watch, parts = self._card, RangeWatch(self._card), []
        for block in self._inputs(X):
            watch.add(block)
            parts.append(self._model.predict(card.normalised(block)))
        watch.refuse_blank_columns()
        for warning in watch.warnings():
            warnings.warn(warning, stacklevel=3)
        return np.concatenate(parts)

    def _inputs(self, X: Any) -> Iterator[np.ndarray]:
        """Return blocks of rows of the card's features."""
        card, columns = self._card, self._model.columns
        names = dict(zip(columns.tolist(), card.features, strict=False))
        names |= {position: name for name, position in card.counts.items()}
        counted = np.array(list(card.counts.values()), int)
        if (frame := frames.as_pandas(from_blocks(X, card=card))) is None:
            matrix, read = inputs.read_array(self, X, reset=False), np.arange(card.n_columns)
        else:
            read = np.array(sorted(names))
            coded = codings([names[position] for position in read], card.categories, card.reader)
            matrix = self._encoded(frame, read, coded)
        blocks = dense_blocks(matrix, np.arange(matrix.shape[0]), np.searchsorted(read, columns))
        if not card.counts:
            return (raw.astype(np.float64) for raw in blocks)
        totals = row_totals(matrix, np.searchsorted(read, counted), list(card.counts))
        return iter([np.c_[np.concatenate(list(blocks)), totals]])

    def _settings(self, data: Dataset, set_aside: list[str]) -> Settings:
        size, alpha, hidden = self.n_features_to_select, self.alpha, self.hidden_layer_sizes
        widths = None if hidden is None else tuple(map(int, np.array(hidden, ndmin=1)))
        covariates = find_columns(data.names, self.covariates, "covariates")
        sensitivity = getattr(self, "sensitivity", None)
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
            "" if self._has_own_scorer(data) else self.scoring or "",
            size=None if size == "auto" else int(size),
            family=self.family,
            model=self.model,
            alpha=None if alpha is None else float(alpha),
            hidden=widths,
            class_weight=getattr(self, "class_weight", None),
            seed=inputs.seed_of(self.random_state),
            metric_is_given=self.scoring is not None,
            covariates=covariates,
            sensitivity=None if sensitivity is None else float(sensitivity),
        )

    def _has_own_scorer(self, data: Dataset) -> bool:
        """Tell whether it is a function of `(estimator, X, y)`, which recorded outputs can't
        satisfy.
        """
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

    def _coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Return them in the shapes that scikit-learn's linear models give them."""
        check_is_fitted(self)
        if self.model != "linear" or len(self._model.network.kernels) > 1:
            raise AttributeError("Only a fit with model='linear' has coefficients.")
        slopes, intercepts = coefficients(self._model)
        is_flat = not is_classifier(self) and getattr(self, "_flat_target", True)
        return (slopes[0], intercepts[0]) if is_flat else (slopes, intercepts)

    def _warn_of_outliers(self, target: Target) -> None:
        rows = np.arange(len(target.values))
        if not target.is_usable(rows).all():
            for note in target.family_notes(rows):
                warnings.warn(note, stacklevel=3)

    def _check_folds(self, search: Search) -> None:
        if self.cv is not None:
            search.folds.check(search.data)
        elif rare := search.data.target.shortage(search.folds.count):
            warnings.warn(f"{rare}, so some folds go without.", stacklevel=3)

    def _size_curve(
        self, search: Search, X: Any, y: Any, kept: np.ndarray
    ) -> tuple[CurvePoint, ...]:
        if not self._has_own_scorer(search.data):
            return search.size_curve()
        # `scoring` gets a fitted estimator of each size, and the user's own held-out rows.
        scorer, weights, curves = check_scoring(self, self.scoring), search.data.weights, []
        for name, (train, test) in search.splits().items():
            extra = {} if weights is None else {"sample_weight": weights[test]}
            rows, points = [_rows(part, kept[test]) for part in (X, y)], []
            fit = search.fit(Refit, search.given, name, train, Sizes(curve=True))
            for panel in search.runner.run("Choosing k", [fit])[0].other_panels:
                fitted = copy.copy(self)._adopt(panel, search.data, self._card_of(panel, search))
                score = float(scorer(fitted, *rows, **extra))
                points.append(SizeScore(panel.size, panel.cost, score, score))
            curves.append(points)
        return search.curve(curves)

    def _progress(self, phase: str, done: int, total: int) -> None:
        self._log(f"{phase}: {done}/{total}")

    def _log(self, message: str) -> None:
        # Python shows a warning-level record on standard error without any logging set-up.
        _log.log(logging.WARNING if self.verbose else logging.INFO, "%s", message)


def _rows(values: Any, rows: np.ndarray) -> Any:
    return None if values is None else _safe_indexing(*indexable(values), rows)


def _cv_results(curve: tuple[CurvePoint, ...]) -> dict[str, np.ndarray]:
    scores = {"test": [point.score for point in curve]}
    if curve[0].deciding.metric != curve[0].score.metric:
        scores["deciding"] = [point.deciding for point in curve]
    return {"n_features": np.array([point.size for point in curve])} | {
        f"{figure}_{name}_score": np.array([getattr(score, figure) for score in by_size])
        for name, by_size in scores.items()
        for figure in ("mean", "std")
    }

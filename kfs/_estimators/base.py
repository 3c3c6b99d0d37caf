"""What the three neural estimators share."""

import logging
import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.groups import Column, FeatureGroups
from kfs._core.matrix import dense_blocks
from kfs._core.settings import Metric, Settings
from kfs._core.targets import Target
from kfs._encoding.standardise import varying_columns
from kfs._estimators import inputs
from kfs._network.runtime import load_tensorflow
from kfs._readers.frames import frame_to_matrix
from kfs._validation.folds import Folds, Split
from kfs._validation.metrics import checked_metric
from kfs._validation.runner import Runner, joblib_workers
from kfs._validation.search import Choice, Search

_log = logging.getLogger("kfs")


class NeuralSelector(SelectorMixin, BaseEstimator):
    def __init__(
        self,
        n_features_to_select: int | str = "auto",
        *,
        keep: Iterable[Column] | None = None,
        feature_groups: Mapping[str, Iterable[Column]] | None = None,
        feature_costs: Mapping[Column, float] | None = None,
        max_cost: float | None = None,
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
        self.alpha = alpha
        self.hidden_layer_sizes = hidden_layer_sizes
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select columns and train a network on them. `groups` names each row's subject."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        matrix, names, categories, set_aside = inputs.read_training_table(self, X)
        target = self._read_target(y)
        check_consistent_length(matrix, target.values)
        n_rows = matrix.shape[0]
        if n_rows < 2:
            raise InputError("There is only 1 sample. Selection needs more rows.")
        weights = inputs.row_weights(sample_weight, n_rows)
        subjects = inputs.row_groups(groups, n_rows)
        data = Dataset(matrix, names, target, categories, groups=subjects, weights=weights)
        settings = self._settings(data, set_aside)
        settings.feature_groups.check_size(settings.size, varying_columns(data))

        self.__dict__.pop("cv_results_", None)
        with joblib_workers(data, self.n_jobs) as workers:
            count = int(self.cv) if isinstance(self.cv, Integral) else Folds.count
            folds = Folds(count, seed=settings.seed)
            search = Search(data, settings, folds, Runner(workers, progress=self._progress))
            choice = search.given
            if settings.chooses_size:
                choice = self._choose_size(search, self._splits(search, X, y, groups))
            (final,) = search.runner.run("Final model", [search.final(choice, curve=False)])
        assert final.chosen is not None
        self._model = final.chosen.model
        self._card = ModelCard.of(data, self._model.columns, {})
        self.n_features_ = len(self._model.columns)
        self.support_ = np.isin(np.arange(len(names)), self._model.columns)
        self.feature_importances_ = np.zeros(len(names))
        self.feature_importances_[self._model.columns] = final.chosen.importance
        return self

    def transform(self, X: Any) -> Any:
        """Reduce X to the selected columns."""
        if isinstance(X, pd.DataFrame):  # scikit-learn can't put dates and numbers in one array
            dates = [name for name, dtype in X.dtypes.items() if dtype.kind in "mM"]
            X = X.astype(dict.fromkeys(dates, object)) if dates else X
        return super().transform(X)

    def export(self, path: Path | str, *, float64: bool = False) -> None:
        """Write a verified ONNX file that takes the selected columns' raw values."""
        check_is_fitted(self)
        load_tensorflow()
        from kfs._network.keras_model import export_panel

        export_panel(self._model, self._card, path, float64)

    def to_keras(self) -> Any:
        """A Keras model that takes the selected columns' raw values, in `transform`'s order."""
        check_is_fitted(self)
        load_tensorflow()
        from kfs._network.keras_model import to_keras

        return to_keras(self._model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")

    def _read_target(self, y: Any) -> Target:
        raise NotImplementedError

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return self.support_

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        columns = self._model.columns
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=False, skip_check_array=True)
            panel = X.iloc[:, columns].set_axis(self._card.features, axis=1)
            raw, _, _, set_aside = frame_to_matrix(panel, self._card.categories)
            for name, reason in set_aside.items():
                raise InputError(f"Column {name!r} held numbers in training, and now: {reason}.")
            return self._model.predict(raw)
        matrix = inputs.read_array(self, X, reset=False)
        blocks = dense_blocks(matrix, np.arange(matrix.shape[0]), columns)
        return np.concatenate([self._model.predict(raw.astype(np.float64)) for raw in blocks])

    def _settings(self, data: Dataset, set_aside: list[str]) -> Settings:
        size, alpha, hidden = self.n_features_to_select, self.alpha, self.hidden_layer_sizes
        if isinstance(size, bool) or not (isinstance(size, Integral) or size == "auto"):
            raise InputError(
                f"n_features_to_select must be a whole number or 'auto', not {size!r}."
            )
        if alpha is not None and not (isinstance(alpha, Real) and 0 <= alpha < np.inf):
            raise InputError(f"alpha must be a number, 0 or more, or None. Got {alpha!r}.")
        widths = None if hidden is None else tuple(np.array(hidden, ndmin=1).tolist())
        if not all(isinstance(width, int) and width > 0 for width in widths or ()):
            raise InputError(f"hidden_layer_sizes must be positive whole numbers, not {hidden!r}.")
        metric = checked_metric(self.scoring, data)
        seed = self.random_state
        if not isinstance(seed, Integral) or seed < 0:
            seed = check_random_state(seed).randint(2**31)
        return Settings(
            FeatureGroups.resolve(
                data.names,
                self.keep,
                self.feature_groups,
                self.feature_costs,
                self.max_cost,
                set_aside,
            ),
            metric,
            size=None if size == "auto" else int(size),
            alpha=alpha,
            hidden=widths,
            class_weight=getattr(self, "class_weight", None),
            seed=int(seed),
            metric_is_given=self.scoring is not None,
        )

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

    def _choose_size(self, search: Search, splits: list[Split]) -> Choice:
        trials = search.trials("Choosing k", [search.given], splits)
        curve = search.curve(trials[search.given])
        self.cv_results_ = {
            "n_features": np.array([point.size for point in curve]),
            "mean_test_score": np.array([point.score.mean for point in curve]),
            "std_test_score": np.array([point.score.std for point in curve]),
        }
        return search.choose(trials)

    def _progress(self, phase: str, done: int, total: int) -> None:
        # Python shows a warning-level record on standard error without any logging set-up.
        _log.log(logging.WARNING if self.verbose else logging.INFO, "%s: %d/%d", phase, done, total)

"""Use any scikit-learn selector as a method."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata
from sklearn import clone, config_context, get_config
from sklearn.pipeline import Pipeline

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.matrix import read
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._core.targets import Survival, Target
from kfs._encoding.training_set import TrainingSet
from kfs._selection import pipelines
from kfs._selection.method import Method, Sizes
from kfs._selection.origins import MADE_UP, input_origins


@dataclass(frozen=True)
class ScikitSelector(Method):
    selector: Any
    labels: Sequence[Any] | None = None  # of the columns, if the selector expects a frame
    by_row: Mapping[str, np.ndarray] = field(default_factory=dict)  # what else its `fit` takes
    reseeds: bool = False  # even a seed that the user has set
    config: dict[str, Any] = field(default_factory=get_config)  # a worker starts with the defaults

    name = "scikit-learn"
    has_sizes = False

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        columns, places = self._fit(training, seed)
        covariates = np.intersect1d(settings.covariates, training.schema.varying).astype(int)
        if lost := [training.data.names[at] for at in np.setdiff1d(covariates, columns)]:
            raise InputError(
                f"The pipeline drops or moves the covariates {listing(lost)} before kfs's "
                "estimator gets them. Give that estimator alone: it scales and fills by itself."
            )
        shares, size = 1 / places[columns], len(columns) - len(covariates)
        yield Selection(columns, shares / shares.sum(), size, 0.0, is_smallest=True)

    def rankings(self, training: TrainingSet, settings: Settings, seed: int) -> np.ndarray:
        return self._fit(training, seed)[1][None]

    def check(self, data: Dataset) -> None:
        splitters = pipelines.group_splitters(self.selector)
        if splitters and data.groups is None:
            name = type(next(iter(splitters.values()))).__name__
            raise InputError(f"The selector's {name} needs each row's subject. Give groups.")

    def describe(self, settings: Settings) -> str:
        return f"Columns were selected by {pipelines.brief(self.selector)}."

    def _fit(self, training: TrainingSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the selected columns, and every column's place."""
        selector, X = clone(self.selector), self._table(training)
        y, name = _as_given(training.data.target, training.rows), pipelines.brief(self.selector)
        with config_context(**self.config), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", r"Features \[[\d\s.]*\] are constant")
            selector.set_params(**self._seeds(seed), **self._inner_folds(training, y))
            try:
                selector.fit(X, y, **self._facts(training))
            except (ValueError, TypeError) as error:
                raise InputError(f"{name} can't be fitted on these rows: {error}") from error
            origins = input_origins(selector, X)
        last = pipelines.steps_of(selector)[-1]
        support, scores = np.asarray(last.get_support()), pipelines.scores_of(last)
        is_ranked = (origins != MADE_UP) & (support | np.isfinite(scores))
        places = np.full(X.shape[1], np.inf)
        np.minimum.at(places, origins[is_ranked], rankdata(-scores[is_ranked], "max"))
        return np.intersect1d(origins[support], training.schema.varying), places

    def _seeds(self, seed: int) -> dict[str, int]:
        return {
            name: seed % 2**31
            for name, value in self.selector.get_params().items()
            if name.endswith("random_state") and (value is None or self.reseeds)
        }

    def _inner_folds(self, training: TrainingSet, y: Any) -> dict[str, list[Any]]:
        """Few selectors pass subjects on to their splitter, so they get its folds in its place."""
        groups, rows = training.data.groups, training.rows
        return {
            name: list(splitter.split(rows, y, groups[rows]))
            for name, splitter in pipelines.group_splitters(self.selector).items()
            if groups is not None
        }

    def _facts(self, training: TrainingSet) -> dict[str, np.ndarray]:
        """The weights and subjects go to the steps that take them, or that ask under routing."""
        data = training.data
        facts: dict[str, np.ndarray] = {}
        is_routed = self.config["enable_metadata_routing"]
        for parameter, values in (("groups", data.groups), ("sample_weight", data.weights)):
            names = pipelines.takers(self.selector, parameter)
            if is_routed and isinstance(self.selector, Pipeline):
                names = list(self.selector.get_metadata_routing().consumes("fit", [parameter]))
            facts |= {} if values is None else dict.fromkeys(names, values)
        return {name: values[training.rows] for name, values in (facts | dict(self.by_row)).items()}

    def _table(self, training: TrainingSet) -> Any:
        """Return the training rows. What no model may read is constant, so that positions hold."""
        data, schema = training.data, training.schema
        is_usable = np.isin(np.arange(len(data.names)), schema.varying)
        if isinstance(data.X, sparse.csr_array):
            return sparse.csr_array(data.X[training.rows] * is_usable)
        x = np.where(is_usable, read(data.X, training.rows, np.arange(len(data.names))), 0)
        takes_raw = pipelines.takes_raw_columns(self.selector)
        if not (takes_raw or pipelines.takes_gaps(self.selector)):
            means = schema.mean[np.searchsorted(schema.column, np.arange(len(data.names)))]
            x = np.where(np.isnan(x), means, x)
        if self.labels is None:
            return x
        table = pd.DataFrame(x)
        for position, name in enumerate(data.names):
            if takes_raw and name in data.categories:
                codes = np.nan_to_num(x[:, position], nan=-1).astype(int)
                table[position] = np.array([*data.categories[name], np.nan], object)[codes]
        return table.set_axis(self.labels, axis=1)


def _as_given(target: Target, rows: np.ndarray) -> np.ndarray | None:
    """Return these rows' targets in the form that scikit-learn and scikit-survival take."""
    values = target.values[rows]
    if target.classes:
        return np.array(target.classes)[values]
    if isinstance(target, Survival):
        return np.array(
            list(map(tuple, values)), [(target.names[0], bool), (target.names[1], float)]
        )
    return None if not values.size else values[:, 0] if values.shape[1] == 1 else values

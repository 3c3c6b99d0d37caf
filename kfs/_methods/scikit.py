"""Any scikit-learn selector as a method."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import clone, config_context, get_config
from sklearn.utils import _safe_indexing, get_tags

from kfs._core.matrix import read
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._encoding.training_set import TrainingSet
from kfs._methods import pipelines
from kfs._methods.base import Method, Sizes


@dataclass(frozen=True)
class ScikitSelector(Method):
    selector: Any
    y: Any  # as the user gave it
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
        shares = 1 / places[columns]
        yield Selection(columns, shares / shares.sum(), len(columns), 0.0, is_smallest=True)

    def rankings(self, training: TrainingSet, settings: Settings, seed: int) -> np.ndarray:
        return self._fit(training, seed)[1][None]

    def describe(self, settings: Settings) -> str:
        return f"Columns were selected by {pipelines.brief(self.selector)}."

    def _fit(self, training: TrainingSet, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The selected columns, and every column's place."""
        selector, rows, width = clone(self.selector), training.rows, len(training.data.names)
        seeds = {
            name: seed % 2**31
            for name, value in selector.get_params().items()
            if name.endswith("random_state") and (value is None or self.reseeds)
        }
        y = None if self.y is None else _safe_indexing(self.y, rows)
        extras = {name: values[rows] for name, values in self.by_row.items()}
        with config_context(**self.config), warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", r"Features \[[\d\s.]*\] are constant")
            selector.set_params(**seeds).fit(self._table(training), y, **extras)
        columns = np.intersect1d(
            pipelines.selected_columns(selector, width), training.schema.varying
        )
        return columns, pipelines.ranking(selector, columns, width)

    def _table(self, training: TrainingSet) -> Any:
        """The training rows. What no model may read is constant, so that positions still hold."""
        data, schema = training.data, training.schema
        is_usable = np.isin(np.arange(len(data.names)), schema.varying)
        if isinstance(data.X, sparse.csr_array):
            return sparse.csr_array(data.X[training.rows] * is_usable)
        x = np.where(is_usable, read(data.X, training.rows, np.arange(len(data.names))), 0)
        takes_raw = pipelines.takes_raw_columns(self.selector)
        steps = pipelines.steps_of(self.selector)
        has_imputer = any("Imputer" in type(step).__name__ for step in steps)
        if not (takes_raw or has_imputer or get_tags(steps[-1]).input_tags.allow_nan):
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

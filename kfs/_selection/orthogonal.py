"""As a method, the linear selector ranks once, then cuts the ranking shorter and shorter."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._core.targets import Survival
from kfs._elimination.path import by_ranking
from kfs._encoding.training_set import TrainingSet
from kfs._selection.method import Method, Sizes, all_candidates
from kfs._selection.olsr import column_importance


@dataclass(frozen=True)
class Orthogonal(Method):
    solver_options: Mapping[str, Any] = field(default_factory=dict)

    name = "orthogonal"

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        candidates = all_candidates(training, settings)
        if not isinstance(training.data.X, np.ndarray):  # it needs dense rows
            candidates.screen(np.maximum(*training.relevance(candidates.inputs)))
        rows = training.encode(candidates.inputs, np.random.default_rng(seed))
        rows = rows.narrowed(candidates.sort_by_content(rows.x))
        y = training.signal[rows.positions]
        scores = column_importance(rows.x, y, settings.alpha, rows.weights, **self.solver_options)
        return by_ranking(candidates, scores)

    def check(self, data: Dataset) -> None:
        if isinstance(data.target, Survival):
            raise InputError("The orthogonal method has no survival loss. Use --method neural.")
        n_inputs = sum(len(data.categories.get(name, "x")) for name in data.names)
        if n_inputs < data.target.n_outputs:
            raise InputError(
                "The orthogonal method needs at least as many columns as classes, and this data "
                f"has {n_inputs} columns for {data.target.n_outputs} classes. Use --method neural."
            )

    def describe(self, settings: Settings) -> str:
        return (
            "Columns were ranked by ℓ2,1-regularised orthogonal least squares regression with "
            "optimal scaling (Zhang, Nie and Li, 2017)."
        )

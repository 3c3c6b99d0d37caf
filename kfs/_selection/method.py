"""A method is an object that yields ever smaller selections from some training rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.recipe import CURVE_SIZES
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._core.targets import Reconstruction
from kfs._elimination.candidates import Candidates
from kfs._encoding.sites import within_sites
from kfs._encoding.training_set import TrainingSet
from kfs._models.base import Models
from kfs._models.predictors import Predictors
from kfs._models.reconstructions import Reconstructions

PENALTY_NAMES = {
    "l21m2": "the ℓ2,1-2 penalty (Zheng, 2022)",
    "l21": "the ℓ2,1 penalty",
    "frobenius": "weight decay",
    "none": "no penalty",
}


class Sizes(NamedTuple):
    """This says which selections a fit needs."""

    panel: int | None = None  # the largest that is no larger; None takes the smallest
    curve: bool = False

    def among(
        self, selections: Iterable[Selection], settings: Settings
    ) -> tuple[Selection, list[Selection]]:
        """Return the panel's selection, and the curve's from the largest down."""
        chosen, curve = None, []
        for position, selection in enumerate(selections):
            size = selection.size
            if chosen is None and (size <= (self.panel or 0) or selection.is_smallest):
                chosen = selection
                if not self.curve:
                    break
            is_end = selection.is_smallest or (position == 0 and size < max(CURVE_SIZES))
            if self.curve and (is_end or size in (*CURVE_SIZES, settings.size)):
                curve.append(selection)
        assert chosen is not None
        return chosen, curve


@dataclass(frozen=True)
class Method:
    name: ClassVar[str]  # in result.json
    has_sizes: ClassVar[bool] = True  # else it yields one selection, and so decides k itself
    has_strength: ClassVar[bool] = False  # alpha decides what stays, and is part of the result

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        """Yield selections from the largest down.

        Only those in `sizes` are read, so the others may be skipped.
        """
        raise NotImplementedError

    def describe(self, settings: Settings) -> str:
        """Describe the method for the report's methods."""
        raise NotImplementedError

    def check(self, data: Dataset) -> None:
        """Refuse what the method would, before TensorFlow loads."""

    def models(self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes) -> Models:
        """Select, and be ready to fit models on what was selected."""
        kind = Reconstructions if isinstance(training.data.target, Reconstruction) else Predictors
        found = sizes.among(
            self.selections(within_sites(training), settings, seed, sizes), settings
        )
        return kind(training, settings, seed, *found)

    def rankings(self, training: TrainingSet, settings: Settings, seed: int) -> np.ndarray:
        """Return a row for each way to rank: every column's place from 1, or infinity."""
        sizes, importance = np.full((2, len(training.data.names)), np.inf)
        for selection in self.selections(training, settings, seed, Sizes(curve=True)):
            sizes[selection.columns] = selection.size
            importance[selection.columns] = selection.importance
        order = np.lexsort((-importance, sizes))[: np.isfinite(sizes).sum()]
        return places(order, len(sizes))[None]


@dataclass(frozen=True)
class Given(Method):
    """These columns were chosen already, on the same training rows."""

    selection: Selection

    name = "given"
    has_sizes = False

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        yield self.selection


def all_candidates(training: TrainingSet, settings: Settings) -> Candidates:
    schema = training.schema
    return Candidates(settings.feature_groups, schema.column, schema.varying, settings.size)


def places(order: np.ndarray, n_columns: int) -> np.ndarray:
    found = np.full(n_columns, np.inf, "f4")
    found[order] = np.arange(1, len(order) + 1)
    return found

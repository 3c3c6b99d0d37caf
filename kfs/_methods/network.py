"""The two ways to select with the ℓ2,1-2 network: along a path, or at one strength."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kfs._core.model import Model, Panel
from kfs._core.result import UNPRUNED
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._encoding.training_set import TrainingSet
from kfs._methods.additive import additive_order
from kfs._methods.base import Method, Sizes, all_candidates, places
from kfs._methods.models import Models
from kfs._methods.predictors import Predictors
from kfs._network.runtime import load_tensorflow

_PENALTIES = {
    "l21m2": "the ℓ2,1-2 penalty (Zheng, 2022)",
    "l21": "the ℓ2,1 penalty",
    "frobenius": "weight decay",
    "none": "no penalty",
}


@dataclass(frozen=True)
class ShrinkingPath(Method):
    name = "neural"

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        load_tensorflow()
        from kfs._network.path import shrinking_path

        rng = np.random.default_rng(seed)
        return shrinking_path(training, all_candidates(training, settings), settings, rng)

    def rankings(self, training: TrainingSet, settings: Settings, seed: int) -> np.ndarray:
        additive = additive_order(training, settings.feature_groups, seed)
        own = super().rankings(training, settings, seed)
        return np.vstack([own, places(additive, own.shape[1])])

    def describe(self, settings: Settings) -> str:
        return (
            "Columns were selected by training a neural network with "
            f"{_PENALTIES[settings.penalty]} on its input layer, and removing the weakest columns "
            "step by step. Score tests against shuffled columns weighted each one's penalty and "
            "its saliency, which was multiplied by its importance in extremely randomised trees."
        )


@dataclass(frozen=True)
class FixedStrength(Method):
    """The thesis's method. The network that selects is also the one that ships."""

    name = "fixed"
    has_sizes = False
    has_strength = True

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        yield self.models(training, settings, seed, sizes).chosen

    def models(self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes) -> Models:
        load_tensorflow()
        from kfs._network.fixed import train_at_fixed_strength

        candidates, rng = all_candidates(training, settings), np.random.default_rng(seed)
        panel, unpruned = train_at_fixed_strength(training, candidates, settings, rng)
        chosen = Selection(panel.model.columns, panel.importance, panel.size, panel.cost, True)
        return _Pruned(training, settings, seed, chosen, [], panel, unpruned)

    def describe(self, settings: Settings) -> str:
        return (
            f"A neural network was trained with {_PENALTIES[settings.penalty]} at "
            f"α = {settings.alpha:g}, and the columns whose weights became zero were removed."
        )


@dataclass(frozen=True)
class _Pruned(Predictors):
    pruned: Panel
    unpruned: Model

    def panel(self) -> Panel:
        return self.pruned

    def _other_models(self, baselines: bool) -> dict[str, Model]:
        return super()._other_models(baselines) | {UNPRUNED: self.unpruned}

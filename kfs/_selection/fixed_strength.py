"""In the thesis's method, one strength of the penalty decides which columns stay."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kfs._core.model import Model, Panel
from kfs._core.result import UNPRUNED
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._encoding.training_set import TrainingSet
from kfs._models.base import Models
from kfs._models.predictors import Predictors
from kfs._models.runtime import load_tensorflow
from kfs._selection.method import PENALTY_NAMES, Method, Sizes, all_candidates


@dataclass(frozen=True)
class FixedStrength(Method):
    """This is the thesis's method. The network that selects is also the one that ships."""

    name = "fixed"
    has_sizes = False
    has_strength = True

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        yield self.models(training, settings, seed, sizes).chosen

    def models(self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes) -> Models:
        load_tensorflow()
        from kfs._selection.fixed_training import train_at_fixed_strength

        candidates, rng = all_candidates(training, settings), np.random.default_rng(seed)
        panel, unpruned = train_at_fixed_strength(training, candidates, settings, rng)
        chosen = Selection(panel.model.columns, panel.importance, panel.size, panel.cost, True)
        return _Pruned(training, settings, seed, chosen, [], panel, unpruned)

    def describe(self, settings: Settings) -> str:
        return (
            f"A neural network was trained with {PENALTY_NAMES[settings.penalty]} at "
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

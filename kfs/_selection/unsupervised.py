"""This is the method for a table without a target."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kfs._core import recipe
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._encoding.training_set import TrainingSet
from kfs._models.base import Models
from kfs._models.rebuilding.components import Components
from kfs._models.rebuilding.regression import ComponentRegression
from kfs._models.reconstructions import Reconstructions, shared_components
from kfs._selection.forward_search import ForwardSelection
from kfs._selection.method import Method, Sizes


@dataclass(frozen=True)
class Forward(Method):
    name = "forward"

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        return _selections(training, settings, sizes, *shared_components(training, settings, seed))

    def models(self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes) -> Models:
        components, x = shared_components(training, settings, seed)
        found = sizes.among(_selections(training, settings, sizes, components, x), settings)
        return Reconstructions(training, settings, seed, *found, components)

    def describe(self, settings: Settings) -> str:
        return (
            "Columns were selected by forward selection with exchanges, to predict the leading "
            "principal components of the standardised table."
        )


def _selections(
    training: TrainingSet, settings: Settings, sizes: Sizes, components: Components, x: np.ndarray
) -> Iterator[Selection]:
    groups = settings.feature_groups
    regression = ComponentRegression(x, components, groups.of_column)
    forward = ForwardSelection(regression, groups, training.schema.varying)
    on_curve = [size for size in recipe.CURVE_SIZES if size <= recipe.LARGEST_UNSUPERVISED]
    wanted = np.clip([sizes.panel or 1, *on_curve * sizes.curve], forward.fewest, forward.most)
    for size in np.unique(wanted)[::-1].tolist():
        yield forward.select(size, exchanges=bool(sizes.panel) and size == wanted[0])

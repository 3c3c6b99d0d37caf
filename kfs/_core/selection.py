"""A selection passes from choosing the columns to fitting a model on them."""

from dataclasses import dataclass

import numpy as np

from kfs._core.model import Model, Panel


@dataclass(frozen=True)
class Selection:
    columns: np.ndarray  # ascending positions in the table
    importance: np.ndarray  # a share for each
    size: int  # in feature groups
    cost: float
    is_smallest: bool  # nothing more can be removed
    above_noise: np.ndarray | None = None  # for each column, whether it can be told from noise

    def with_model(self, model: Model) -> Panel:
        return Panel(self.size, self.cost, model, self.importance)

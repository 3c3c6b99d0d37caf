"""A selection in one fit is followed by its models, and their outputs for held-out rows."""

from dataclasses import dataclass

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.model import Panel
from kfs._core.result import Fold, SizeScore
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._encoding.training_set import TrainingSet


@dataclass(frozen=True)
class Models:
    """Nothing trains until it is asked for."""

    training: TrainingSet
    settings: Settings
    seed: int
    chosen: Selection
    on_curve: list[Selection]  # largest first

    def panel(self) -> Panel:
        """Return the full model on the chosen columns."""
        raise NotImplementedError

    def curve_panels(self) -> list[Panel]:
        """Return a quicker model for each size on the curve."""
        raise NotImplementedError

    def curve(self, data: Dataset, rows: np.ndarray) -> tuple[SizeScore, ...]:
        raise NotImplementedError

    def test(self, data: Dataset, rows: np.ndarray, baselines: bool) -> Fold:
        raise NotImplementedError

    @property
    def sparse_rate(self) -> float:
        return 1 - float(np.isin(self.training.schema.varying, self.chosen.columns).mean())

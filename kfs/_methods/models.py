"""What follows a selection in one fit: its models, and their outputs for held-out rows."""

from dataclasses import dataclass

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.model import Panel
from kfs._core.result import Final, Fold, SizeScore
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._core.targets import Reconstruction
from kfs._encoding.training_set import TrainingSet
from kfs._network.screening import above_noise


@dataclass(frozen=True)
class Models:
    """Nothing trains until it is asked for."""

    training: TrainingSet
    settings: Settings
    seed: int
    chosen: Selection
    on_curve: list[Selection]  # largest first

    def panel(self) -> Panel:
        """The full model on the chosen columns."""
        raise NotImplementedError

    def curve_panels(self) -> list[Panel]:
        """A quicker model for each size on the curve."""
        raise NotImplementedError

    def curve(self, data: Dataset, rows: np.ndarray) -> tuple[SizeScore, ...]:
        raise NotImplementedError

    def test(self, data: Dataset, rows: np.ndarray, baselines: bool) -> Fold:
        raise NotImplementedError

    def final(self) -> Final:
        return Final(self.panel(), tuple(self.curve_panels()), self.sparse_rate, self._marks())

    @property
    def sparse_rate(self) -> float:
        return 1 - float(np.isin(self.training.schema.varying, self.chosen.columns).mean())

    def _marks(self) -> np.ndarray:
        """Which of the chosen columns can be told from noise."""
        columns = self.chosen.columns
        if self.chosen.above_noise is not None:
            return self.chosen.above_noise
        if isinstance(self.training.data.target, Reconstruction) or not len(columns):
            return np.ones(len(columns), bool)
        return above_noise(self.training, columns)

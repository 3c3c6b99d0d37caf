"""Several labels a row, each 0 or 1."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from kfs._core.targets.base import ScorerView, Target
from kfs._core.targets.classification import mean_auc
from kfs._core.targets.regression import refuse_constant


@dataclass(frozen=True)
class Multilabel(Target):
    task = "multilabel"
    activation = "sigmoid"
    metrics: ClassVar = {"roc_auc": mean_auc}
    reported = ("roc_auc", "accuracy")

    def check(self, source: str) -> None:
        refuse_constant(self, source)

    @staticmethod
    def head(outputs: np.ndarray) -> np.ndarray:
        return expit(outputs)

    @staticmethod
    def decide(outputs: np.ndarray) -> np.ndarray:
        return (outputs > 0.5).astype(int)

    def for_scorer(self, rows: np.ndarray, outputs: np.ndarray) -> ScorerView:
        return ScorerView(
            self.values[rows], self.decide(outputs), outputs, np.arange(self.n_outputs)
        )

    @property
    def headline(self) -> tuple[str, ...]:
        return self.reported

"""Several labels a row, each 0 or 1."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from kfs._core.targets.base import ScorerView, Target, Weights
from kfs._core.targets.classification import mean_auc
from kfs._core.targets.regression import refuse_constant


def log_likelihood(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    chances = np.where(y, outputs, 1 - outputs).clip(1e-15)
    return np.average(np.log(chances).mean(axis=1), weights=weights)


@dataclass(frozen=True)
class Multilabel(Target):
    task = "multilabel"
    activation = "sigmoid"
    is_least_squares = False
    metrics: ClassVar = {"roc_auc": mean_auc, "neg_log_loss": log_likelihood}
    reported = ("roc_auc", "accuracy")
    proper_metric = "neg_log_loss"

    def check(self, source: str) -> None:
        refuse_constant(self, source)

    def constant_output(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return logit(super().constant_output(y, weights).clip(0.1 / len(y), 1 - 0.1 / len(y)))

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        return (weights @ (np.logaddexp(0, outputs) - y * outputs)).sum()

    @staticmethod
    def head(outputs: np.ndarray) -> np.ndarray:
        return expit(outputs)

    @staticmethod
    def decide(outputs: np.ndarray) -> np.ndarray:
        return (outputs > 0.5).astype(int)

    def for_scorer(self, rows: np.ndarray, outputs: np.ndarray, by_name: bool) -> ScorerView:
        return ScorerView(
            self.values[rows], self.decide(outputs), outputs, np.arange(self.n_outputs)
        )

    @property
    def headline(self) -> tuple[str, ...]:
        return self.reported

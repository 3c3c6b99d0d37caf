"""Each row has several labels, which are 0 or 1, or NaN for a gap."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, logit

from kfs._core.targets.base import ScorerView, Target, Weights, by_target, without_gaps
from kfs._core.targets.classification import mean_auc
from kfs._core.targets.regression import refuse_constant


def log_likelihood(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    return np.average(np.log(np.where(y, outputs, 1 - outputs).clip(1e-15)), weights=weights)


def accuracy(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    """Return the share of the rows in which every known label is right."""
    is_gap = np.isnan(y)
    weights = ~is_gap.all(axis=1) * (1.0 if weights is None else weights)
    is_right = ((y == (outputs > 0.5)) | is_gap).all(axis=1)
    return np.average(is_right, weights=weights) if np.any(weights) else np.nan


@dataclass(frozen=True)
class Multilabel(Target):
    task = "multilabel"
    activation = "sigmoid"
    is_least_squares = False
    metrics: ClassVar = {
        "roc_auc": mean_auc,
        "accuracy": accuracy,
        "neg_log_loss": by_target(log_likelihood),
    }
    reported = ("roc_auc", "accuracy")
    proper_metric = "neg_log_loss"

    def check(self, source: str) -> None:
        refuse_constant(self, source)

    def is_usable(self, rows: np.ndarray) -> np.ndarray:
        return ~np.isnan(self.values[rows]).all(axis=1)

    def constant_output(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return logit(super().constant_output(y, weights).clip(0.1 / len(y), 1 - 0.1 / len(y)))

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        return (weights @ np.nan_to_num(np.logaddexp(0, outputs) - y * outputs)).sum()

    @classmethod
    def output_gradient(cls, ops: Any, outputs: Any, y: Any, weights: Any) -> Any:
        return without_gaps(ops, ops.sigmoid(outputs) - y, y) * weights

    def bias_step(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        expected = weights @ (self.head(outputs) * ~np.isnan(y))
        return np.log((weights @ np.nan_to_num(y) + 1) / (expected + 1))

    @staticmethod
    def head(outputs: np.ndarray) -> np.ndarray:
        return expit(outputs)

    @staticmethod
    def decide(outputs: np.ndarray) -> np.ndarray:
        return (outputs > 0.5).astype(int)

    def for_scorer(self, rows: np.ndarray, outputs: np.ndarray, by_name: bool) -> ScorerView:
        self._refuse_gaps()
        return ScorerView(
            self.values[rows], self.decide(outputs), outputs, np.arange(self.n_outputs)
        )

    @property
    def headline(self) -> tuple[str, ...]:
        return self.reported

"""One or several numbers a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kfs._core.errors import InputError
from kfs._core.targets.base import Encoded, ScorerView, Target, Weights


def r2(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    from sklearn.metrics import r2_score  # predicting does without scikit-learn

    return r2_score(y, outputs, sample_weight=weights) if len(y) > 1 else np.nan


def refuse_constant(target: Target, source: str) -> None:
    if (constant := np.flatnonzero(np.ptp(target.values, axis=0) == 0)).size:
        raise InputError(f"{target.names[constant[0]]!r} is the same in every row of {source}.")


@dataclass(frozen=True)
class Regression(Target):
    task = "regression"
    family = "gaussian"
    families = ("gaussian", "robust", "positive", "count")
    metrics: ClassVar = {"r2": r2}
    reported = ("r2",)
    proper_metric = "r2"

    def check(self, source: str) -> None:
        refuse_constant(self, source)

    def encode(self, rows: np.ndarray) -> Encoded:
        values = self.values[rows].astype(float)
        spread, mean = values.std(axis=0), values.mean(axis=0)
        standardised = (values - mean) / np.where(spread > 0, spread, 1)
        return Encoded(standardised.astype("f4"), spread, mean)

    def residual(self, y: np.ndarray, outputs: Callable[[], np.ndarray]) -> float:
        return min(1.0, float(np.sqrt(np.mean(np.square(outputs() - y)))))

    def for_scorer(self, rows: np.ndarray, outputs: np.ndarray, by_name: bool) -> ScorerView:
        column = 0 if self.n_outputs == 1 else slice(None)
        return ScorerView(self.values[rows, column], outputs[:, column])

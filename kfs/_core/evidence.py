"""What a run's held-out predictions say beyond its score."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from kfs._core.result import Interval, Score


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.value:.2f}" + (f" ({low:.2f} to {high:.2f})" if low <= high else "")


@dataclass(frozen=True)
class Baseline:
    """Another model on the same folds. Both mappings are by metric."""

    scores: dict[str, Score]
    differences: dict[str, Score]  # the panel's score less this model's


@dataclass(frozen=True)
class Rate:
    hits: int
    total: int
    interval: Interval

    @property
    def value(self) -> float:
        return self.hits / self.total if self.total else np.nan

    def __str__(self) -> str:
        return f"{Estimate(self.value, self.interval)}, {self.hits:,} of {self.total:,}"


@dataclass(frozen=True)
class Effect:
    """The model's mean outputs as one column moves and the others stay: partial dependence."""

    direction: Literal["up", "down", "mixed"]
    values: np.ndarray
    outputs: np.ndarray  # values × outputs


@dataclass(frozen=True)
class Evidence:
    metric: str  # the one that the baselines are shown in
    ranking_metric: str  # the one that tells a panel from chance, whatever the cut-off
    baselines: dict[str, Baseline]
    beats_chance: bool
    effects: dict[int, Effect] = field(default_factory=dict)  # by column
    calibration: Estimate | None = None  # the slope
    brier: float | None = None
    sensitivity: Rate | None = None
    specificity: Rate | None = None
    hazard_ratio: Estimate | None = None  # of the higher-risk group to the lower

    def beats(self, name: str) -> bool:
        return self.baselines[name].differences[self.metric].interval[0] > 0

    def loses_to(self, name: str) -> bool:
        return self.baselines[name].differences[self.metric].interval[1] < 0

"""What a task found, and what a whole run found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from kfs._core.errors import InputError
from kfs._core.model import Panel


@dataclass(frozen=True)
class Outcome:
    """One task's result. The scores come from its test rows."""

    size: int = 0
    columns: np.ndarray | None = None
    n_parameters: int = 0
    sparse_rate: float = 0.0  # the share of the varying columns that were dropped
    scores: dict[str, float] = field(default_factory=dict)  # the main metric comes first
    baseline_score: float = np.nan
    unpruned_score: float = np.nan
    curve: tuple[tuple[int, float, float], ...] = ()  # size, cost, score; largest first
    confusion: np.ndarray | None = None
    predicted: np.ndarray | None = None  # for other tasks, a sample of the test rows' outputs
    actual: np.ndarray | None = None
    # Only the task that trains on every row returns models.
    chosen: Panel | None = None
    panels: tuple[Panel, ...] = ()

    @property
    def score(self) -> float:
        return next(iter(self.scores.values()))


@dataclass(frozen=True)
class Score:
    """A fold on which the metric is undefined has NaN, and doesn't count."""

    metric: str
    folds: tuple[float, ...]

    @classmethod
    def of(cls, metric: str, folds: Iterable[float]) -> "Score":
        return cls(metric, tuple(float(fold) for fold in folds))

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.std:.3f}"

    @property
    def mean(self) -> float:
        return float(np.mean(self._defined)) if self._defined else np.nan

    @property
    def std(self) -> float:
        return float(np.std(self._defined)) if self._defined else np.nan

    @property
    def standard_error(self) -> float:
        return self.std / np.sqrt(max(len(self._defined) - 1, 1))

    @property
    def _defined(self) -> list[float]:
        return [fold for fold in self.folds if np.isfinite(fold)]


def smallest_within_one_error(by_size: Mapping[int, Score]) -> int:
    """The smallest size whose score is within one standard error of the best."""
    scored = {size: score for size, score in by_size.items() if np.isfinite(score.mean)}
    if not scored:
        raise InputError(
            f"The metric {next(iter(by_size.values())).metric} is undefined on every fold, so k "
            "can't be chosen. Use fewer folds or another metric, or give k."
        )
    best = max(scored.values(), key=lambda score: score.mean)
    least = best.mean - best.standard_error - 1e-12
    return min(size for size, score in scored.items() if score.mean >= least)


@dataclass(frozen=True)
class CurvePoint:
    size: int
    cost: float
    score: Score


@dataclass(frozen=True)
class Arm:
    """One penalty at its best strength. The t-tests are of this arm minus the Frobenius arm."""

    alpha: float
    score: Score
    sparse_rate: float
    sparse_score: Score
    tests: dict[str, float] = field(default_factory=dict)  # t, p, t_corrected, p_corrected

    def test(self, suffix: str = "") -> str:
        """`t (p)`, or a dash where there is none."""
        t, p = (self.tests.get(name + suffix, np.nan) for name in "tp")
        return f"{t:.2f} ({p:.3f})" if np.isfinite(t) else "-"


@dataclass(frozen=True)
class Stability:
    n_resamples: int
    frequencies: np.ndarray  # one a column
    cutoff: float
    index: float
    stand_ins: dict[int, list[tuple[int, float]]]  # column -> (other column, correlation)

    @property
    def stable(self) -> np.ndarray:
        """The columns that reach the cut-off, most frequent first."""
        order = np.argsort(-self.frequencies, kind="stable")
        return order[self.frequencies[order] >= self.cutoff]


@dataclass(frozen=True)
class Result:
    panel: Panel
    other_panels: tuple[Panel, ...]  # for the sizes on the curve
    folds: tuple[Outcome, ...]
    scores: tuple[Score, ...]  # the main metric comes first
    baseline: Score
    curve: tuple[CurvePoint, ...]  # smallest first
    alpha: float | None = None
    sparse_rate: float = 0.0
    comparison: dict[str, Arm] = field(default_factory=dict)
    stability: Stability | None = None
    test_scores: dict[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    @property
    def score(self) -> Score:
        return self.scores[0]

    def folds_choosing(self, column: int) -> int:
        return sum(fold.columns is not None and column in fold.columns for fold in self.folds)

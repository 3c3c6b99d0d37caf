"""These values hold what one fit found, and what a whole run found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.model import Panel

# The models whose held-out outputs a fit returns.
PANEL, ALL_COLUMNS, UNPRUNED = "panel", "all columns", "unpruned"
CHANCE, COVARIATES, CONFOUNDERS, LINEAR, LASSO = (
    "chance",
    "covariates",
    "confounders",
    "linear",
    "lasso",
)
TUNED_LASSO, FOREST, BOOSTING, RANDOM, PCA = "tuned_lasso", "forest", "boosting", "random", "pca"
BASELINES = (
    CHANCE,
    COVARIATES,
    CONFOUNDERS,
    LINEAR,
    LASSO,
    TUNED_LASSO,
    FOREST,
    BOOSTING,
    RANDOM,
    PCA,
)

Interval: TypeAlias = tuple[float, float]  # at 95%
NO_INTERVAL = (np.nan, np.nan)
_Option = TypeVar("_Option")


def sized(size: int) -> str:
    """Return the name of a model on the curve."""
    return f"{PANEL} of {size}"


def from_block(name: str) -> str:
    """Name the model whose panel comes from one block alone."""
    return f"{PANEL} from {name}"


def baseline_rows(data: Dataset) -> int:
    """Return how many rows the lasso and the forest train on at most, which bounds their time."""
    return int(np.clip(5_000_000 // len(data.names), 1000, 4000))


def baseline_limit(data: Dataset) -> int | None:
    """Return how many columns the model of all columns may read, if it can't read them all.

    Training reads dense batches, which for a huge sparse or streamed table would take hours.
    """
    return 1500 if not isinstance(data.X, np.ndarray) and len(data.names) > 10_000 else None


@dataclass(frozen=True)
class Hazard:
    """Hold what a survival model's training rows add to its risk scores."""

    times: np.ndarray
    cumulative: np.ndarray  # at a risk of 0
    median_risk: float


@dataclass(frozen=True)
class SizeScore:
    """This scores one size of panel, on one split."""

    size: int
    cost: float
    score: float
    deciding: float  # the score that chooses k
    baselines: dict[str, float] = field(default_factory=dict)  # at the same size
    weights: tuple[float, float] = (1.0, 1.0)  # of this split, in the two scores


@dataclass(frozen=True)
class Fold:
    """This holds a panel, and what it made of the rows that were held out."""

    size: int
    columns: np.ndarray
    rows: np.ndarray
    outputs: dict[str, np.ndarray]  # by model, one for each row
    sparse_rate: float = 0.0  # the share of the varying columns that were dropped
    curve: tuple[SizeScore, ...] = ()  # largest first
    hazard: Hazard | None = None
    by_column: np.ndarray | None = None  # without a target, each column's misses
    guess: np.ndarray | None = None  # for numbers, what the training rows alone would predict
    baseline_sizes: dict[str, int] = field(default_factory=dict)  # the columns that each reads


@dataclass(frozen=True)
class Final:
    """These models were trained on every row."""

    panel: Panel
    other_panels: tuple[Panel, ...]  # for the sizes on the curve
    sparse_rate: float
    above_noise: np.ndarray  # for each of the panel's columns


@dataclass(frozen=True)
class Splitting:
    """Hold what the folds keep apart."""

    by: Literal["rows", "subjects", "time", "sites"]
    source: str  # where that came from, in words
    n_subjects: int
    reason: str = ""  # if kfs decided it, the sentence that says what and why


@dataclass(frozen=True)
class Score:
    """A fold on which the metric is undefined has NaN, and doesn't count.

    A share explained weights each fold by what there was to explain, which pools their rows.
    """

    metric: str
    folds: tuple[float, ...]
    interval: Interval = NO_INTERVAL
    weights: tuple[float, ...] = ()  # or else the folds count alike

    @classmethod
    def of(cls, metric: str, folds: Iterable[float], weights: Iterable[float] = ()) -> "Score":
        shares = np.nan_to_num(np.array([*weights], float))
        uneven = (shares / shares.sum()).tolist() if len(shares) and np.ptp(shares) else ()
        return cls(metric, tuple(float(fold) for fold in folds), weights=tuple(uneven))

    def __str__(self) -> str:
        return f"{self.mean:.3f} ± {self.std:.3f}"

    def with_interval(self, sign: str = "") -> str:
        """`sign` is "+" for a difference."""
        mean, low, high = (f"{value:{sign}z.3f}" for value in (self.mean, *self.interval))
        return f"{mean} ({low} to {high})" if self.interval[0] < self.interval[1] else mean

    @property
    def mean(self) -> float:
        is_defined, shares = np.isfinite(self.folds), self.shares
        defined = np.array(self.folds)[is_defined]
        return float(np.mean(shares[is_defined] * defined)) if shares.any() else np.nan

    @property
    def std(self) -> float:
        """Return how much the folds move the mean.

        It is their standard deviation if they count alike.
        """
        is_defined = np.isfinite(self.folds)
        moves = self.shares[is_defined] * (np.array(self.folds)[is_defined] - self.mean)
        return float(np.std(moves)) if len(moves) else np.nan

    @property
    def standard_error(self) -> float:
        return self.std / np.sqrt(max(np.isfinite(self.folds).sum() - 1, 1))

    @property
    def shares(self) -> np.ndarray:
        """Return each fold's weight, where those that count have a mean of 1."""
        is_defined = np.isfinite(self.folds)
        weights = is_defined * np.array(self.weights or 1.0)
        return weights * is_defined.sum() / (weights.sum() or 1)


def first_adequate(scores: Mapping[_Option, Score], share: float = 1) -> _Option:
    """Return the first option whose score is that share of the best. List the simplest first."""
    defined = [score for score in scores.values() if np.isfinite(score.mean)]
    if not defined:
        raise InputError(
            f"The metric {next(iter(scores.values())).metric} is undefined on every fold, so "
            "nothing can be chosen by it. Use fewer folds or another metric, or give k."
        )
    best = max(score.mean for score in defined)
    least = best - (1 - share) * abs(best) - 1e-12
    return next(option for option, score in scores.items() if score.mean >= least)


@dataclass(frozen=True)
class CurvePoint:
    size: int
    cost: float
    score: Score
    deciding: Score  # the score that chooses k
    baselines: dict[str, Score] = field(default_factory=dict)  # at the same size
    net: float = np.nan  # the deciding score, less a charge for each column
    weight: float = 0.0  # in the mean of the sizes that gives k


@dataclass(frozen=True)
class Arm:
    """An arm is one penalty at its best strength.

    The t-tests are of this arm minus the Frobenius arm.
    """

    alpha: float
    score: Score
    sparse_rate: float
    sparse_score: Score
    tests: dict[str, float] = field(default_factory=dict)  # t, p, t_corrected, p_corrected

    def test(self, suffix: str = "") -> str:
        """Return `t (p)`, or a dash where there is none."""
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
        """Return the columns that reach the cut-off, most frequent first."""
        order = np.argsort(-self.frequencies, kind="stable")
        return order[self.frequencies[order] >= self.cutoff]


@dataclass(frozen=True)
class Result:
    panel: Panel
    other_panels: tuple[Panel, ...]  # for the sizes on the curve
    folds: tuple[Fold, ...]
    scores: tuple[Score, ...]  # the main metric comes first
    whole_scores: tuple[Score, ...]  # of all the columns: in the main metric, then the verdict's
    curve: tuple[CurvePoint, ...]  # smallest first
    above_noise: np.ndarray  # for each of the panel's columns
    is_nested: bool  # each fold chose its own size
    alpha: float | None = None
    sparse_rate: float = 0.0
    comparison: dict[str, Arm] = field(default_factory=dict)
    stability: Stability | None = None
    test_scores: dict[str, Score] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    fold_cutoffs: tuple[float, ...] = ()  # under a wanted sensitivity
    q_values: np.ndarray | None = None  # one a column
    choice: tuple[CurvePoint, ...] = ()  # the curve that chose the size, if one did

    @property
    def score(self) -> Score:
        return self.scores[0]

    def held_out(self, model: str = PANEL) -> tuple[np.ndarray, np.ndarray]:
        """Return every fold's test rows, and that model's outputs for them."""
        rows = np.concatenate([fold.rows for fold in self.folds])
        return rows, np.concatenate([fold.outputs[model] for fold in self.folds])

    def explained_by_column(self) -> np.ndarray:
        """Return the share of each column's held-out variance that a run without a target explains.

        NaN if it has none.
        """
        errors, deviations = np.array([fold.by_column for fold in self.folds]).sum(axis=0)
        return 1 - errors / np.where(deviations > 0, deviations, np.nan)

    def folds_choosing(self, column: int) -> float:
        """Count the folds whose panel has this column, as a mean over the repeats."""
        count = sum(column in fold.columns for fold in self.folds)
        return count if self.n_repeats == 1 else round(count / self.n_repeats, 2)

    @cached_property
    def repeat_of_fold(self) -> np.ndarray:
        return repeats_of([fold.rows for fold in self.folds])

    @property
    def n_repeats(self) -> int:
        return int(self.repeat_of_fold[-1]) + 1

    def baseline_size(self, name: str) -> int:
        return round(float(np.median([fold.baseline_sizes[name] for fold in self.folds])))


def repeats_of(tests: Sequence[np.ndarray]) -> np.ndarray:
    """Give each fold its repeat, from 0. A new one starts where a row is held out again."""
    is_seen, starts = np.zeros(max(rows.max(initial=0) for rows in tests) + 1, bool), []
    for rows in tests:
        starts.append(is_seen[rows].any())
        is_seen &= not starts[-1]
        is_seen[rows] = True
    return np.cumsum(starts)

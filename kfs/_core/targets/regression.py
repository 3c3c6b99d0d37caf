"""Each row has one or several numbers. The other families derive from this gaussian one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from kfs._core.errors import InputError, listing
from kfs._core.targets.base import (
    Encoded,
    LossFunction,
    ScorerView,
    Target,
    Weights,
    by_target,
    known_mean,
)

NAMED_OUTLIERS = 5


def share_explained(error: float, spread: float) -> float:
    """As in scikit-learn, a constant target scores 1 if it is met exactly and 0 otherwise."""
    return 1 - error / spread if spread else float(not error)


def r2_of_one(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    unit = np.abs(y).max() or 1.0  # squares of 1e200 overflow
    deviations = (y - outputs, y - np.average(y, weights=weights))
    error, spread = (np.average(np.square(each / unit), weights=weights) for each in deviations)
    return share_explained(error, spread * (np.ptp(y) > 0)) if len(y) > 1 else np.nan


r2 = by_target(r2_of_one)


def squared_error(y: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> float:
    return float(weights @ np.square(y - outputs))


@by_target
def neg_mean_absolute_error(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    return -np.average(np.abs(y - outputs), weights=weights)


@by_target
def neg_root_mean_squared_error(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    return -np.sqrt(np.average(np.square(y - outputs), weights=weights))


def refuse_constant(target: Target, source: str) -> None:
    for name, values in zip(target.names, target.values.T, strict=False):
        known = values[~np.isnan(values)]
        if not len(known):
            raise InputError(f"{name!r} is empty in every row of {source}.")
        if known.min() == known.max():
            raise InputError(f"{name!r} is the same in every row of {source}.")


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, without its gaps."""
    unit = np.ldexp(1.0, np.frexp(np.abs(np.nan_to_num(values)).max(axis=0))[1] - 1)
    mean = known_mean(values / unit)
    return mean * unit, np.sqrt(known_mean(np.square(values / unit - mean))) * unit


@dataclass(frozen=True)
class Regression(Target):
    # For each target, the lowest and the highest value that can belong. Beyond is like a gap.
    bounds: tuple[tuple[float, float], ...] = ()
    reason: str = ""  # for the family, if the data chose it

    task = "regression"
    family = "gaussian"
    families = ("gaussian", "robust", "positive", "count")
    metrics: ClassVar = {
        "r2": r2,
        "neg_mean_absolute_error": neg_mean_absolute_error,
        "neg_root_mean_squared_error": neg_root_mean_squared_error,
    }
    reported: ClassVar[tuple[str, ...]] = ("r2",)
    proper_metric = "r2"
    treatment: ClassVar[str] = ""  # what the family does, in a sentence

    def check(self, source: str) -> None:
        refuse_constant(self, source)

    def family_notes(self, row_names: Sequence[object] | np.ndarray) -> list[str]:
        notes = []
        if self.reason:
            notes.append(
                f"{self.reason}, so the family is {self.family}: {self.treatment}. "
                "--family overrides that."
            )
        for name, values, kept in zip(self.names, self.values.T, self.inliers.T, strict=False):
            if len(rows := np.flatnonzero(np.isnan(kept) & ~np.isnan(values))):
                notes.append(
                    _outlier_note(name, values[rows], [row_names[r] for r in rows.tolist()], kept)
                )
        return notes

    @cached_property
    def inliers(self) -> np.ndarray:
        return self.without_outliers(self.values)

    def without_outliers(self, values: np.ndarray) -> np.ndarray:
        low, high = np.transpose(self.bounds) if self.bounds else (-np.inf, np.inf)
        return np.where((values < low) | (values > high), np.nan, values.astype(float))

    def is_usable(self, rows: np.ndarray) -> np.ndarray:
        return ~np.isnan(self.inliers[rows]).all(axis=1)

    def encode(self, rows: np.ndarray) -> Encoded:
        return standardised(self.inliers[rows])

    def residual(self, y: np.ndarray, outputs: Callable[[], np.ndarray]) -> float:
        gradient = self.output_gradient(np, outputs(), y, 1.0)
        return min(1.0, float(np.sqrt(np.mean(np.square(gradient)))))

    @property
    def share_losses(self) -> Mapping[str, Sequence[LossFunction]]:
        return {"r2": [squared_error] * self.n_outputs}

    def for_scorer(self, rows: np.ndarray, outputs: np.ndarray, by_name: bool) -> ScorerView:
        self._refuse_gaps()
        column = 0 if self.n_outputs == 1 else slice(None)
        return ScorerView(self.values[rows, column], outputs[:, column])


def standardised(values: np.ndarray, typical: np.ndarray | None = None) -> Encoded:
    """Scale by the mean and spread of `typical`, which by default are the values themselves."""
    mean, spread = moments(values if typical is None else typical)
    return Encoded(((values - mean) / np.where(spread > 0, spread, 1)).astype("f4"), spread, mean)


def _outlier_note(name: str, values: np.ndarray, rows: list[object], kept: np.ndarray) -> str:
    shown = [
        f"{value:g} in row {row}" for value, row in zip(values, rows[:NAMED_OUTLIERS], strict=False)
    ]
    more = f" and {len(rows) - len(shown):,} more" if len(rows) > len(shown) else ""
    is_code = len(values) > 1 and np.ptp(values) == 0
    return (
        f"{listing([name])} is {', '.join(shown)}{more}, where the other rows lie between "
        f"{np.nanmin(kept):g} and {np.nanmax(kept):g}. No column explains that, so "
        f"{'these values are' if len(rows) > 1 else 'this value is'} left out of training and of "
        "the verdict. "
        + (
            f"If it marks a gap, pass --na={values[0]:g}."
            if is_code
            else "Look for a typing error."
        )
    )

"""Numbers that aren't gaussian. Each family has its view of the values, its loss and its metric."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import logsumexp, xlogy

from kfs._core import recipe
from kfs._core.targets.base import (
    Encoded,
    MetricFunction,
    Stacking,
    Weights,
    by_target,
    known_mean,
    without_gaps,
)
from kfs._core.targets.regression import Regression, r2_of_one, share_explained, standardised

HUBER = 1.345  # in standard deviations of the residuals: 95% efficient if they are normal
FAR = 3.0  # in robust standard deviations of the target


def robust_spread(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation if it is normal, unmoved by a tenth of wild values."""
    distances = np.abs(values - np.nanmedian(values, axis=0))
    spread = np.nanquantile(distances, 0.8, axis=0) / 1.2816
    return np.where(spread > 0, spread, np.nanmax(distances, axis=0))


def huber(residuals: np.ndarray, threshold: float) -> np.ndarray:
    inner = np.minimum(np.abs(residuals), threshold)
    return inner * (np.abs(residuals) - inner / 2)


def robust_r2(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    """R², but a miss beyond `FAR` standard deviations counts by its size and not its square."""
    spread = float(robust_spread(y)) or 1.0
    error, total = (
        np.average(huber((y - guess) / spread, FAR), weights=weights)
        for guess in (outputs, np.median(y))
    )
    return share_explained(error, total) if len(y) > 1 else np.nan


def explained_log_variance(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    """R² of the logarithms, up to a common factor: the mean lies above the typical value."""
    if not (y > 0).any():
        return np.nan
    floor = y[y > 0].min() / 2
    truth, guess = np.log(y.clip(floor)), np.log(outputs.clip(floor))
    return r2_of_one(truth, guess + np.average(truth - guess, weights=weights), weights)


def d2_poisson(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
    """The share of the Poisson deviance that is explained."""
    mean = np.average(y, weights=weights)
    if not (mean > 0 and y.min() >= 0 and len(y) > 1):
        return np.nan
    error, total = (
        np.average(xlogy(y, y / guess) - y + guess, weights=weights)
        for guess in (outputs.clip(1e-6 * mean), mean)
    )
    return share_explained(error, total)


@dataclass(frozen=True)
class _Family(Regression):
    own_metric: ClassVar[MetricFunction]

    def _largest(self, rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.inliers[rows]).max(axis=0)

    @property
    def metrics(self) -> Mapping[str, MetricFunction]:  # type: ignore[override]
        """Its own metric passes over the values that can't belong, and the others don't."""
        own = by_target(type(self).own_metric)
        return Regression.metrics | {
            self.proper_metric: lambda y, out, weights: own(self.without_outliers(y), out, weights)
        }


@dataclass(frozen=True)
class Robust(_Family):
    """Huber's loss."""

    family = "robust"
    treatment = "far values can't outweigh the rest"
    own_metric, proper_metric = robust_r2, "robust_r2"
    reported = (proper_metric, "r2")

    def encode(self, rows: np.ndarray) -> Encoded:
        values = self.inliers[rows]
        filled = np.where(np.isnan(values).all(axis=0), 0, values)
        middle, width = np.nanmedian(filled, axis=0), FAR * robust_spread(filled)
        return standardised(values, values.clip(middle - width, middle + width))

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        return super().as_numbers(y.clip(-HUBER, HUBER))

    def robust_weights(self, residuals: np.ndarray) -> np.ndarray:
        filled = np.where(np.isnan(residuals).all(axis=0), 0, residuals)
        sizes = np.abs(np.nan_to_num(filled)) / (robust_spread(filled) + 1e-30)
        return HUBER / sizes.max(axis=1).clip(HUBER)

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        return (weights @ np.nan_to_num(huber(outputs - y, HUBER))).sum()

    @classmethod
    def output_gradient(cls, ops: Any, outputs: Any, y: Any, weights: Any) -> Any:
        return without_gaps(ops, ops.clip(outputs - y, -HUBER, HUBER), y) * weights


@dataclass(frozen=True)
class Positive(_Family):
    """Least squares on the logarithms. A zero counts as half the smallest other value."""

    family, link = "positive", "log"
    treatment = "it is modelled by its logarithm, and predicted in its own units"
    own_metric, proper_metric = explained_log_variance, "explained_log_variance"
    reported = (proper_metric, "r2")

    def encode(self, rows: np.ndarray) -> Encoded:
        return standardised(self._logarithms(rows))._replace(ceiling=self._largest(rows))

    def to_link(
        self,
        encoded: Encoded,
        rows: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
        shrinkage: float = 1.0,
    ) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Duan's smearing, so that the prediction is the mean and not the median."""
        residuals = self._logarithms(rows) - outputs * encoded.scale
        shares = weights[:, None] * ~np.isnan(residuals) + 1e-30
        residuals = np.where(np.isnan(residuals), encoded.offset, residuals)
        return encoded.scale, logsumexp(residuals, axis=0, b=shares / shares.sum(axis=0))

    def _logarithms(self, rows: np.ndarray) -> np.ndarray:
        values = self.inliers[rows]
        least = np.where(values > 0, values, np.inf).min(axis=0)
        return np.log(values.clip(np.where(np.isfinite(least), least / 2, 1)))


@dataclass(frozen=True)
class Count(_Family):
    """A log link, and the negative binomial loss whose dispersion is the mean count.

    Like Poisson's it aims at the mean, but a few large counts can't outweigh the rest.
    """

    family, link = "count", "log"
    treatment = "it is modelled as a rate, which is never negative"
    is_least_squares = False
    own_metric, proper_metric = d2_poisson, "d2_poisson"
    reported = (proper_metric, "r2")

    def encode(self, rows: np.ndarray) -> Encoded:
        """As multiples of the mean."""
        values = self.inliers[rows]
        mean = known_mean(values).clip(0.1 / len(values))
        return Encoded((values / mean).astype("f4"), 1.0, np.log(mean), 2 * self._largest(rows))

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        """Near the mean, this changes as the logarithm of the rate does."""
        return super().as_numbers(2 * np.log1p(y))

    def weight_decay(self, n_rows: int) -> float:
        return recipe.NUMBER_DECAY / n_rows

    def stacking(self, variance: float) -> Stacking:
        """The largest counts matter most, and a line reaches them better than a network."""
        return Stacking(1.2, (0, 1), firmness=2.0)

    def constant_output(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(known_mean(y, weights).clip(0.1 / len(y)))

    def bias_step(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        expected = weights @ (np.exp(outputs) * ~np.isnan(y))
        return np.log((weights @ np.nan_to_num(y) + 1) / (expected + 1))

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        return 2 * (weights @ np.nan_to_num((1 + y) * np.logaddexp(0, outputs) - y * outputs)).sum()

    @classmethod
    def output_gradient(cls, ops: Any, outputs: Any, y: Any, weights: Any) -> Any:
        return without_gaps(ops, (1 + y) * ops.tanh(outputs / 2) + 1 - y, y) * weights

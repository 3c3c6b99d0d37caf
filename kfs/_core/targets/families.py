"""These families are for numbers that aren't gaussian.

Each family has its view of the values, its loss and its metric.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import logsumexp, xlogy

from kfs._core import recipe
from kfs._core.targets.base import (
    Encoded,
    LossFunction,
    MetricFunction,
    Stacking,
    by_target,
    known_mean,
    without_gaps,
)
from kfs._core.targets.regression import Regression, share_explained, standardised

HUBER = 1.345  # in standard deviations of the residuals: 95% efficient if they are normal
FAR = 3.0  # in robust standard deviations of the target


def robust_spread(values: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation if it is normal, unmoved by a tenth of wild
    values.
    """
    distances = np.abs(values - np.nanmedian(values, axis=0))
    spread = np.nanquantile(distances, 0.8, axis=0) / 1.2816
    return np.where(spread > 0, spread, np.nanmax(distances, axis=0))


def huber(residuals: np.ndarray, threshold: float) -> np.ndarray:
    inner = np.minimum(np.abs(residuals), threshold)
    return inner * (np.abs(residuals) - inner / 2)


def robust_loss(every: np.ndarray) -> LossFunction:
    """A miss beyond `FAR` standard deviations counts by its size and not by its square."""
    spread = float(robust_spread(every)) or 1.0
    return lambda y, outputs, weights: weights @ huber((y - outputs) / spread, FAR)


def log_squared_error(every: np.ndarray) -> LossFunction:
    """Return the squared error of the logarithms, up to a common factor.

    A prediction is a mean, which lies above the typical value. So the factor may be as large as
    the target's own mean is over its geometric mean, and a wrong scale still counts.
    """
    floor = every[every > 0].min() / 2 if (every > 0).any() else 1.0
    logs = np.log(every.clip(floor))
    most = logsumexp(logs) - np.log(len(logs)) - logs.mean()

    def loss(y: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> float:
        excess = np.log(outputs.clip(floor)) - np.log(y.clip(floor))
        return weights @ np.square(excess - np.average(excess, weights=weights).clip(0, most))

    return loss


def poisson_deviance(every: np.ndarray) -> LossFunction:
    floor = 1e-6 * every.mean()

    def loss(y: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> float:
        if not (floor > 0 and y.min() >= 0):
            return np.nan
        return weights @ (xlogy(y, y / outputs.clip(floor)) - y + outputs.clip(floor))

    return loss


@dataclass(frozen=True)
class _Family(Regression):
    # From all of one target's values, which give its scale, the loss of the family's own metric.
    own_loss: ClassVar[Callable[[np.ndarray], LossFunction]]

    @staticmethod
    def _typical(y: np.ndarray, weights: np.ndarray) -> float:
        """Return the constant that the family's own metric compares with."""
        return float(np.average(y, weights=weights))

    def _largest(self, rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num(self.inliers[rows]).max(axis=0)

    @property
    def metrics(self) -> Mapping[str, MetricFunction]:  # type: ignore[override]
        """Its own metric passes over the values that can't belong, and the others don't."""

        @by_target
        def own(y: np.ndarray, outputs: np.ndarray, weights: Any) -> float:
            loss, guess = type(self).own_loss(y), np.full(len(y), self._typical(y, weights))
            error, total = loss(y, outputs, weights), loss(y, guess, weights)
            return share_explained(error, total * (np.ptp(y) > 0)) if len(y) > 1 else np.nan

        return Regression.metrics | {
            self.proper_metric: lambda y, out, weights: own(self.without_outliers(y), out, weights)
        }

    @cached_property
    def _own_scales(self) -> list[np.ndarray]:
        """Return a bounded sample of each target's values, since a loss is made for every score."""
        known = (np.sort(y[~np.isnan(y)]) for y in self.inliers.T)
        return [y[:: len(y) // 2000 + 1] for y in known]

    @property
    def share_losses(self) -> Mapping[str, Sequence[LossFunction]]:
        own = [type(self).own_loss(every) for every in self._own_scales]
        return {**super().share_losses, self.proper_metric: own}


@dataclass(frozen=True)
class Robust(_Family):
    """This family has Huber's loss."""

    family = "robust"
    treatment = "far values can't outweigh the rest"
    own_loss, proper_metric = robust_loss, "robust_r2"
    reported = (proper_metric, "r2")

    @staticmethod
    def _typical(y: np.ndarray, weights: np.ndarray) -> float:
        return float(np.median(y))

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
    """This family has least squares on the logarithms. A zero counts as half the smallest other
    value.
    """

    family, link = "positive", "log"
    treatment = "it is modelled by its logarithm, and predicted in its own units"
    own_loss, proper_metric = log_squared_error, "explained_log_variance"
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
        """Return Duan's smearing, so that the prediction is the mean and not the median."""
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
    """This family has a log link, and a negative binomial loss whose dispersion is the mean count.

    Like Poisson's it aims at the mean, but a few large counts can't outweigh the rest.
    """

    family, link = "count", "log"
    treatment = "it is modelled as a rate, which is never negative"
    is_least_squares = False
    own_loss, proper_metric = poisson_deviance, "d2_poisson"
    reported = (proper_metric, "r2")

    def encode(self, rows: np.ndarray) -> Encoded:
        """Encode the counts as multiples of the mean."""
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

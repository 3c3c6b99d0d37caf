"""Make 95% intervals from each row's influence on a figure, in one pass and without resampling.

A row's influence is how far it moves the figure, to first order. Summed within each subject, and
then squared and summed, influences give the cluster-robust variance.
"""

import numpy as np
from scipy.special import ndtri

from kfs._core.evidence import UNDEFINED, Estimate
from kfs._core.held_out import HeldOut
from kfs._core.result import NO_INTERVAL
from kfs._evidence import intervals
from kfs._evidence.intervals import quantile, wilson

TIME_BLOCKS = 10


class Intervals:
    """It makes intervals for figures of these rows. Each method takes arrays with a value a row."""

    def __init__(self, held: HeldOut) -> None:
        self._units = intervals.units(len(held), held.subjects, held.time, TIME_BLOCKS)
        self._inflation = intervals.SHARED_TRAINING if held.is_cross_validated else 1.0
        n_units = int(self._units.max(initial=0)) + 1
        self._bessel = n_units / (n_units - 1) if n_units > 1 else np.nan
        self._is_clustered = n_units < len(held)
        self._t = quantile(n_units - 1)

    def variance(self, influence: np.ndarray) -> float:
        total = np.square(np.bincount(self._units, influence)).sum()
        return float(total * self._bessel * self._inflation)

    def around(self, value: float, influence: np.ndarray) -> Estimate:
        half = self._t * float(np.sqrt(self.variance(influence)))
        return Estimate(float(value), (float(value - half), float(value + half)))

    def mean_loss(self, losses: np.ndarray, weights: np.ndarray) -> Estimate:
        """Make the interval on the log scale, since losses are positive and skewed."""
        value, influence = mean(losses, weights)
        if not value > 0:
            return Estimate(value, NO_INTERVAL)
        low, high = np.exp(self.around(np.log(value), influence / value).interval).tolist()
        return Estimate(value, (low, high))

    def share(self, is_hit: np.ndarray, weights: np.ndarray) -> Estimate:
        """Estimate a share among the rows that have a weight.

        For independent rows this is Wilson's interval.
        """
        if not weights.any():
            return UNDEFINED
        value, z = mean(is_hit, weights)[0], self._t if self._is_clustered else ndtri(0.975)
        return Estimate(value, wilson(value, self.trials(is_hit, weights), z))

    def trials(self, is_hit: np.ndarray, weights: np.ndarray) -> float:
        """Return how many independent rows would tell this share as well."""
        value, influence = mean(is_hit, weights)
        variance = np.square(np.bincount(self._units, influence)).sum()
        if variance < 1e-20:
            return len(np.unique(self._units[weights > 0]))
        return min(value * (1 - value) / variance, int(np.count_nonzero(weights)))

    def area_under_roc(
        self, risks: np.ndarray, cases: np.ndarray, controls: np.ndarray
    ) -> Estimate:
        """Estimate the AUC, with DeLong's variance. `cases` and `controls` are each row's
        weight as one.
        """
        if not (cases.any() and controls.any()):
            return UNDEFINED
        rank = np.unique(risks, return_inverse=True)[1]
        below = [np.bincount(rank, side / side.sum()) for side in (cases, controls)]
        cases_below, controls_below = ((np.cumsum(each) - each / 2)[rank] for each in below)
        value, influence = mean(controls_below, cases)
        value = float(np.clip(value, 0, 1))
        variance = self.variance(influence + mean(1 - cases_below, controls)[1])
        fewest = min(len(np.unique(self._units[side > 0])) for side in (cases, controls))
        trials = value * (1 - value) / variance if variance > 1e-20 else fewest
        return Estimate(value, wilson(value, trials, self._t))


def mean(values: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the weighted mean, and each row's influence on it."""
    total = weights.sum() or np.nan
    value = float((weights * values).sum() / total)
    return value, weights * (values - value) / total

"""Estimate weighted Kaplan-Meier curves, of the events and of the censoring."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Curve(NamedTuple):
    times: np.ndarray
    survival: np.ndarray  # just after each time
    log_variance: np.ndarray  # Greenwood's

    def at(self, times: ArrayLike, just_before: bool = False) -> np.ndarray:
        steps = np.searchsorted(self.times, times, "left" if just_before else "right")
        return np.r_[1, self.survival][steps]

    def band(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the 95% interval after each time, on the log-log scale. NaN at 0 and 1."""
        with np.errstate(all="ignore"):
            power = np.exp(1.96 * np.sqrt(self.log_variance) / -np.log(self.survival))
            return self.survival**power, self.survival ** (1 / power)


def kaplan_meier(
    event: np.ndarray, time: np.ndarray, weights: np.ndarray, of_censoring: bool = False
) -> Curve:
    """Where an event and a censoring share a time, the event came first."""
    times, step = np.unique(time, return_inverse=True)
    events, leaving = np.bincount(step, weights * event), np.bincount(step, weights)
    at_risk = np.cumsum(leaving[::-1])[::-1]
    if of_censoring:
        events, at_risk = leaving - events, at_risk - events
    hazard = np.divide(events, at_risk, out=np.zeros(len(times)), where=at_risk > 0).clip(0, 1)
    with np.errstate(all="ignore"):
        return Curve(times, np.cumprod(1 - hazard), np.cumsum(hazard / (at_risk - events)))


def censoring_weights(
    event: np.ndarray, time: np.ndarray, weights: np.ndarray, horizon: float
) -> np.ndarray:
    """Return one over each row's probability of being followed until its state at `horizon` was
    known.

    It is 0 for a row that was censored by then.
    """
    followed = kaplan_meier(event, time, weights, of_censoring=True)
    chance = np.where(time > horizon, followed.at(horizon), followed.at(time, just_before=True))
    is_known = ((time > horizon) | (event > 0)) & (chance > 0)
    return np.divide(1, chance, out=np.zeros(len(time)), where=is_known)

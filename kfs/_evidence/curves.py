"""What calling rows positive at each threshold would give: ROC and decision curves."""

from typing import NamedTuple

import numpy as np

from kfs._core.held_out import HeldOut
from kfs._evidence.influence import Intervals, mean

THRESHOLDS = np.arange(1, 100) / 100


class DecisionCurve(NamedTuple):
    """Net benefit: true positives a row, less false positives at the threshold's odds."""

    thresholds: np.ndarray
    net_benefit: np.ndarray
    interval: np.ndarray  # thresholds × 2
    treat_all: np.ndarray  # treating nobody has 0

    def to_record(self) -> dict[str, list[float]]:
        return {name: values.round(6).tolist() for name, values in self._asdict().items()}


def decision_curve(held: HeldOut, prevalence: float | None = None) -> DecisionCurve | None:
    """Between two classes. At another prevalence, the probabilities stay as they are."""
    if held.positive is None:
        return None
    happened, chances = (each[:, 0] for each in held.events)
    cases, controls = held.weights * happened, held.weights * (1 - happened)
    if not (cases.any() and controls.any()):
        return None
    intervals, odds, benefits = Intervals(held), THRESHOLDS / (1 - THRESHOLDS), []
    for threshold, harm in zip(THRESHOLDS, odds, strict=True):
        is_called = chances >= threshold
        if prevalence is None:
            value, influence = mean(is_called * (happened * (1 + harm) - harm), held.weights)
        else:
            (found, by_cases), (false, by_controls) = (
                mean(is_called, cases),
                mean(is_called, controls),
            )
            value = prevalence * found - (1 - prevalence) * harm * false
            influence = prevalence * by_cases - (1 - prevalence) * harm * by_controls
        benefits.append(intervals.around(value, influence))
    share = mean(happened, held.weights)[0] if prevalence is None else prevalence
    values, ends = zip(*((each.value, each.interval) for each in benefits), strict=True)
    return DecisionCurve(THRESHOLDS, np.array(values), np.array(ends), share - (1 - share) * odds)


def called_positive(
    happened: np.ndarray, chances: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weight of the true and the false positives as the threshold falls, from none to all."""
    rank = np.unique(-chances, return_inverse=True)[1]
    true, false = (np.bincount(rank, weights * side) for side in (happened, 1 - happened))
    return np.cumsum(np.r_[0, true]), np.cumsum(np.r_[0, false])

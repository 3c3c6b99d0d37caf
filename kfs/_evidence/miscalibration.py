"""Notice predictions that follow a numeric target, but on another scale or from another zero."""

from typing import NamedTuple

import numpy as np

from kfs._core.held_out import HeldOut
from kfs._core.targets import Regression
from kfs._evidence.influence import Intervals, mean

MENDED = 0.25  # the share of the squared error that one factor or offset must account for
SURE = 3.0  # standard errors, of the correlation


class Miscalibration(NamedTuple):
    target: str
    correlation: float
    offset: float  # the predictions' mean less the target's
    factor: float | None  # the predictions over the target, if that mends more than the offset


def miscalibration(held: HeldOut) -> Miscalibration | None:
    """Find the first target whose errors are largely one factor or one offset."""
    if not isinstance(held.target, Regression):
        return None
    intervals = Intervals(held)
    for name, truth, outputs in zip(held.target.names, held.truth.T, held.outputs.T, strict=True):
        weights, y, x = held.weights * ~np.isnan(truth), np.nan_to_num(truth), outputs.astype(float)
        # By ranks, a long tail can't make the correlation look unsure.
        ranks = [_standardised(np.argsort(np.argsort(each)), weights) for each in (x, y)]
        following, influence = mean(ranks[0] * ranks[1], weights)
        if not (np.ptp(x) and following > SURE * np.sqrt(intervals.variance(influence))):
            continue
        correlation = mean(_standardised(x, weights) * _standardised(y, weights), weights)[0]
        offset, factor = mean(x - y, weights)[0], _factor(x, y, weights)
        error, shifted, scaled = (
            mean(np.square(mended - y), weights)[0] for mended in (x, x - offset, x / factor)
        )
        if correlation > 0 and min(shifted, scaled) < (1 - MENDED) * error:
            if abs(offset) > SURE * np.sqrt(intervals.variance(mean(x - y, weights)[1])):
                return Miscalibration(
                    name, correlation, offset, factor if scaled < shifted else None
                )
            if scaled < shifted and abs(np.log(factor)) > np.log(2):
                return Miscalibration(name, correlation, offset, factor)
    return None


def _factor(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Amounts compare by their means. Around 0 only the slope of one on the other tells."""
    if y[weights > 0].min() >= 0:
        top, bottom = weights @ x, weights @ y
    else:
        top, bottom = weights @ np.square(x), weights @ (x * y)
    return float(top / bottom) if top > 0 and bottom > 0 else 1.0


def _standardised(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = values - mean(values, weights)[0]
    return centred / (np.sqrt(mean(np.square(centred), weights)[0]) or 1)

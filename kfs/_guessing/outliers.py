"""Tell a value that can't belong, like a typing error or a code for a gap, from a long tail."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

# Reads the standardised inputs of some ascending rows from the table.
Inputs: TypeAlias = Callable[[np.ndarray], np.ndarray]
FEWEST_ROWS, FEWEST_VALUES = 20, 5  # among fewer, nothing can be called far
MOST_SHARE = 0.25  # of the rows, on each side
LEAST_JUMP = 2.0  # the first outlier is at least this many times as far out as the last inlier
SURPRISE = 7.0  # minus the logarithm of the chance that the tail itself makes such a jump
SAMPLED_ROWS, LINE_COLUMNS = 1000, 5  # for a quick look at the columns


def bounds(values: np.ndarray, rows: np.ndarray, inputs: Inputs | None) -> tuple[float, float]:
    """Return the lowest and highest values that can belong.

    `values` are those of `rows`, without gaps.
    """
    low, high = max(-_fence(-values), _above_a_code(values)), _fence(values)
    is_usual = (low <= values) & (values <= high)
    if (
        inputs
        and (values < low).any()
        and is_explained(values, rows, values < low, is_usual, inputs)
    ):
        low = -np.inf
    if (
        inputs
        and (values > high).any()
        and is_explained(values, rows, values > high, is_usual, inputs)
    ):
        high = np.inf
    return float(low), float(high)


def spread_out(positions: np.ndarray, most: int = SAMPLED_ROWS) -> np.ndarray:
    """Return a sample that is the same every time, in ascending order."""
    return np.sort(np.random.default_rng(0).permutation(positions)[:most])


def quick_line(x: np.ndarray, y: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the predictions for `others` of least squares on a few columns, chosen one by one."""
    mean, lengths = x.mean(axis=0), x.std(axis=0) + 1e-6
    x, chosen, kernel = x - mean, np.zeros(0, int), np.zeros(0)
    residuals = centred = y - y.mean()
    for _ in range(min(LINE_COLUMNS, len(y) // 10, x.shape[1])):
        chosen = np.r_[chosen, np.argmax(np.abs(residuals.astype(x.dtype) @ x) / lengths)]
        kernel = np.linalg.lstsq(x[:, chosen], centred, rcond=1e-5)[0]
        residuals = centred - x[:, chosen] @ kernel
    return y.mean() + (others[:, chosen] - mean[chosen]) @ kernel


def _fence(values: np.ndarray) -> float:
    """Return a limit inside the first jump that the upper tail is too light to make, or infinity.

    In a tail of Pareto's kind, the jump in the log distance that has m values beyond it is
    exponential, with a mean of the tail's index over m. Hill's estimate gives that index.
    """
    ordered, n = np.sort(values), len(values)
    if n < FEWEST_ROWS:
        return np.inf
    middle = np.median(ordered)
    distances = ordered[ordered > middle] - middle
    jumps, beyond = np.diff(np.log(distances)), np.arange(len(distances) - 1, 0, -1)
    for at in np.flatnonzero((jumps > np.log(LEAST_JUMP)) & (beyond <= MOST_SHARE * n)):
        tail = np.log(distances[: at + 1][-max(n // 20, 10) - 1 :])
        index = np.mean(tail - tail[0])
        n_values = len(np.unique(ordered[: n - beyond[at]]))
        # Only a code repeats exactly. Other values count as one, as the index is uncertain.
        count = np.count_nonzero(distances == distances[at + 1])
        is_surprising = count * jumps[at] > SURPRISE * index
        if is_surprising and at + 1 >= n // 10 and n_values >= FEWEST_VALUES:
            return middle + distances[at] * LEAST_JUMP
    return np.inf


def _above_a_code(values: np.ndarray) -> float:
    """Return 0 if the only negative value looks like a code for a gap, as a repeated -1 or
    -9 does.
    """
    negative, others = values[values < 0], values[values >= 0]
    if not 2 <= len(negative) <= MOST_SHARE * len(values) or len(values) < FEWEST_ROWS:
        return -np.inf
    is_code = np.ptp(negative) == 0 and negative[0] % 1 == 0
    # On a scale of whole or half points, -1 is a value like the others.
    steps = np.diff(np.unique(others))
    is_apart = len(steps) >= FEWEST_VALUES and -negative[0] > 4 * steps.min()
    return 0.0 if is_code and is_apart else -np.inf


def is_explained(
    values: np.ndarray, rows: np.ndarray, is_far: np.ndarray, is_usual: np.ndarray, inputs: Inputs
) -> bool:
    """Tell whether a column sets the far rows apart, or a line through the others leads to them."""
    sample = np.union1d(
        spread_out(np.flatnonzero(is_usual)), spread_out(np.flatnonzero(is_far), SAMPLED_ROWS // 10)
    )
    x, far = inputs(rows[sample]), is_far[sample]
    y = values[sample] - np.median(values)
    y /= np.abs(y).max()
    if np.median(quick_line(x[~far], y[~far], x[far]) / y[far]) > 1 / 3:
        return True
    places = np.mean([np.sign(row - x[~far]).mean(axis=0) for row in x[far]], axis=0)
    z = np.abs(places) * np.sqrt(3 * far.sum() * np.mean(~far))  # Mann and Whitney's
    return bool(z.max(initial=0) > -ndtri(0.005 / max(x.shape[1], 1)))

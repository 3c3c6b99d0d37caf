"""Decide whether held-out predictions follow the target beyond what some other columns explain."""

import numpy as np
from scipy.special import stdtr

from kfs._core.dataset import Dataset
from kfs._evidence.intervals import units

TIME_BLOCKS = 25


def p_beyond(data: Dataset, rows: np.ndarray, outputs: np.ndarray, known: np.ndarray) -> float:
    """Return the generalised covariance measure of Shah and Peters.

    It takes the `known` columns out of the target and of the outputs, and asks whether what is left
    still moves together. So a weak but independent panel passes, and a finer measure of them fails.
    """
    y, scores = _as_columns(data, rows, outputs)
    known = known - known.mean(axis=0)
    known /= np.maximum(known.std(axis=0), 1e-12)
    both = np.c_[y - y.mean(axis=0), scores - scores.mean(axis=0)]
    weights, _, rank, _ = np.linalg.lstsq(known, both, rcond=1e-6)
    truth, score = np.hsplit(both - known @ weights, 2)
    if truth.var() < 0.02 * y.var(axis=0).mean() or len(rows) <= rank + 3:  # nothing is left
        return 1.0
    groups, time = (None if each is None else each[rows] for each in (data.groups, data.time))
    groups = rows if groups is None else groups  # repeats hold a row out more than once
    sums = np.bincount(units(len(rows), groups, time, TIME_BLOCKS), (truth * score).sum(axis=1))
    if len(sums) < 3 or sums.std() < 1e-9:
        return 1.0
    # Each row also trains the other folds, which can double the variance.
    variance = 2 * sums.var(ddof=1) / len(sums) * len(rows) / (len(rows) - rank - 1)
    return float(stdtr(len(sums) - 1, -sums.mean() / np.sqrt(variance)))


def _as_columns(
    data: Dataset, rows: np.ndarray, outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the target as numbers, and the predictions on a scale where they are about linear in
    it.
    """
    target, outputs = data.target, outputs.astype(float)
    y = target.as_numbers(target.encode(rows).y).astype(float)
    if target.activation == "linear":
        if target.family in ("positive", "count"):
            outputs = np.log(outputs.clip(1e-300))
        outputs = outputs / np.maximum(np.abs(outputs).max(axis=0), 1e-300)
        return y, outputs / np.maximum(outputs.std(axis=0), 1e-300)
    if outputs.shape[1] != y.shape[1]:  # grades are one number
        return y, outputs @ np.argsort(target.grades)[:, None]
    chances = outputs.clip(1e-4, 1 - 1e-4)
    return y, np.log(chances / (1 - chances))

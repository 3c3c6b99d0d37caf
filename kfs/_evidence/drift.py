"""Decide whether predictions follow a drifting target in its own ups and downs.

Two unrelated series that wander often agree for long stretches, so a score of a few periods says
little either way. What is new in each row is nearly independent, and tells much more.
"""

from collections.abc import Sequence

import numpy as np

from kfs._core.dataset import Dataset
from kfs._evidence.association import association

WINDOWS = 1, 2, 4, 12  # the rows before, over which the recent level is taken
LEVEL = 0.025
MOST_ROWS = 2000  # of a fold


def follows_changes(
    data: Dataset, folds: Sequence[np.ndarray], outputs: Sequence[np.ndarray]
) -> bool:
    """Tell whether the outputs add to the recent levels of the target and of themselves."""
    assert data.time is not None
    rows, target = np.concatenate(folds), data.target
    ends = np.cumsum([len(fold) for fold in folds])
    truths = np.split(target.as_numbers(target.encode(rows).y), ends[:-1])
    parts, rng = [], np.random.default_rng(0)
    for number, (fold, truth, guess) in enumerate(zip(folds, truths, outputs, strict=True)):
        order = np.lexsort((rng.random(len(fold)), data.time[fold]))[-MOST_ROWS:]
        y, x = truth[order].astype(float), guess[order].astype(float)
        x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-6 * np.abs(x).max() + 1e-300)
        which = np.eye(len(folds))[np.full(len(order) - 1, number)]
        parts.append((x[1:], y[1:], np.c_[_recent(np.c_[x, y]), which]))
    x, y, given = map(np.concatenate, zip(*parts, strict=True))
    n_subjects = None if data.groups is None else min(len(np.unique(data.groups[rows])), len(x))
    return association(x, y, given, n_subjects).p_value < LEVEL


def _recent(values: np.ndarray) -> np.ndarray:
    """Return, for each row from the second on, the means of the rows before it."""
    sums = np.cumsum(np.r_[np.zeros_like(values[:1]), values], axis=0)
    rows = np.arange(1, len(values))
    starts = ((rows - window).clip(0) for window in WINDOWS)
    return np.hstack([(sums[rows] - sums[start]) / (rows - start)[:, None] for start in starts])

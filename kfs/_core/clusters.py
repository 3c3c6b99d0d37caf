"""Measure how much the rows of one group have in common."""

import numpy as np


def intraclass_correlation(y: np.ndarray, groups: np.ndarray) -> float:
    """Return the share of the variance of the columns `y` that lies between the groups.

    `groups` has codes from 0. Chance gives about 0.
    """
    sizes, n_rows = np.bincount(groups), len(y)
    y = y - y.mean(axis=0, dtype=float)
    total = np.square(y).sum()
    if not 1 < len(sizes) < n_rows or not total:
        return 0.0
    between = sum(np.square(np.bincount(groups, column)) @ (1 / sizes) for column in y.T)
    return float(1 - (total - between) / (n_rows - len(sizes)) / (total / (n_rows - 1)))

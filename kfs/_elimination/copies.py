"""Find columns that repeat each other, up to their units and sign."""

import numpy as np
from scipy.spatial import KDTree

_PROJECTIONS = 8
_SLACK = 2.5  # so many projections stretch a distance this much once in 25 million pairs
_PAIRS_AT_ONCE = 1000


def correlated_pairs(x: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of columns whose correlation is at least that large, the earlier one first,
    and those absolute correlations.

    A few random projections spare comparing every pair.
    """
    varying = np.flatnonzero(np.ptp(x, axis=0))
    columns = x.T[varying].astype(float)
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= np.linalg.norm(columns, axis=1, keepdims=True)
    points = columns @ np.random.default_rng(0).normal(
        0, _PROJECTIONS**-0.5, (len(x), _PROJECTIONS)
    )
    near = KDTree(np.r_[points, -points]).query_pairs(
        _SLACK * np.sqrt(2 * (1 - least)), output_type="ndarray"
    )
    first, second = near[:, 0], near[:, 1] % max(len(varying), 1)
    pairs = np.c_[first, second][first < second]
    parts = np.array_split(pairs, len(pairs) // _PAIRS_AT_ONCE + 1)
    correlations = np.abs(np.concatenate([np.vecdot(*columns[part.T]) for part in parts]))
    return varying[pairs[correlations >= least]], correlations[correlations >= least]

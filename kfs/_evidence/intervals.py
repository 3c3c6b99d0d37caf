"""All the 95% intervals share these parts. docs/evidence.md says how they are made."""

import numpy as np
from scipy.special import stdtrit

from kfs._core.result import NO_INTERVAL, Interval

LEVEL = 0.95
# In cross-validation each row also trains the other folds, which multiplies a score's variance by
# about this much. A score of labels has more noise of its own. `bench_evidence.py coverage` checks.
SHARED_TRAINING, SHARED_TRAINING_OF_LABELS = 1.8, 1.45


def wilson(share: float, trials: float, z: float) -> Interval:
    """Return Wilson's interval. SciPy's takes only whole numbers of trials."""
    if not trials > 0:
        return NO_INTERVAL
    centre = share + z * z / (2 * trials)
    half = z * np.sqrt(share * (1 - share) / trials + (z / (2 * trials)) ** 2)
    low, high = np.array([centre - half, centre + half]) / (1 + z * z / trials)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def quantile(freedom: float) -> float:
    """Return the quantile of Student's t that a 95% interval needs."""
    return float(stdtrit(min(freedom, 1e9), (1 + LEVEL) / 2))


def units(
    n_rows: int, subjects: np.ndarray | None, time: np.ndarray | None, n_blocks: int
) -> np.ndarray:
    """Return, for each row, its independent unit, from 0: its subject, or a block of those along
    time.
    """
    codes = np.arange(n_rows) if subjects is None else np.unique(subjects, return_inverse=True)[1]
    if time is None:
        return codes
    middles = np.bincount(codes, time) / np.bincount(codes)
    blocks = np.searchsorted(np.sort(middles), middles) * n_blocks // len(middles)
    return np.unique(blocks, return_inverse=True)[1][codes]

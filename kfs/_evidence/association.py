"""Test whether some columns say anything about the target, beyond what others say."""

from typing import NamedTuple

import numpy as np
from scipy import stats


class Association(NamedTuple):
    p_value: float
    explained: float  # the share of the variance that was left, adjusted for chance


def association(
    x: np.ndarray, y: np.ndarray, given: np.ndarray | None = None, n_subjects: int | None = None
) -> Association:
    """Return Pillai's trace with its F approximation, which for one target is the partial F-test.

    Rows of the same subject may be copies, so only `n_subjects` count as independent.
    """
    constant = np.ones((len(x), 1))
    known = _basis(constant if given is None else np.c_[constant, given])
    new, left = (_basis(z - known @ (known.T @ z), float(np.linalg.norm(z))) for z in (x, y))
    (fewer, more), n_new = sorted((new.shape[1], left.shape[1])), new.shape[1]
    n_free = (n_subjects or len(x)) - known.shape[1]
    freedom = n_free - n_new - left.shape[1] + fewer
    if fewer == 0 or freedom < 1:
        return Association(1.0, 0.0)
    share = min(float(np.square(new.T @ left).sum()) / fewer, 1 - 1e-12)
    f_ratio = share / (1 - share) * freedom / more
    by_chance = more / (len(x) - known.shape[1])
    p_value = float(stats.f.sf(f_ratio, fewer * more, fewer * freedom))
    return Association(p_value, (share - by_chance) / (1 - by_chance))


def _basis(columns: np.ndarray, scale: float = 0.0) -> np.ndarray:
    """Return an orthonormal basis. Directions that are tiny beside `scale` are rounding, and
    are left out.
    """
    vectors, sizes, _ = np.linalg.svd(columns.astype(float), full_matrices=False)
    return vectors[:, sizes > 1e-6 * max(scale, sizes.max(initial=0))]

"""Solve ridge regressions from sums of products, at one strength or at many."""

import numpy as np

from kfs._core import recipe

_STRENGTHS = np.geomspace(*recipe.RIDGES)  # for one row


def solve_ridge(gram: np.ndarray, products: np.ndarray, strength: float) -> np.ndarray:
    """Return (XᵀX + strength · I)⁻¹ Xᵀy. Leading axes hold separate problems."""
    return np.linalg.solve(gram + strength * np.eye(gram.shape[-1], dtype=gram.dtype), products)


class RidgePath:
    """One eigendecomposition gives the solutions at all the `strengths`."""

    def __init__(self, gram: np.ndarray, n_rows: int) -> None:
        sizes, self.axes = np.linalg.eigh(gram)
        self.sizes, self.strengths = sizes.clip(0), n_rows * _STRENGTHS
        self.shrinks = 1 / (self.sizes + self.strengths[:, None])  # strengths × axes

"""Estimate the objective's curvature cheaply, which lets the default solver take long steps."""

from collections.abc import Callable

import numpy as np
from sklearn.utils.extmath import randomized_range_finder

from kfs._selection.olsr.problem import LeastSquares

SKETCH_RANK = 128
DIAGONAL_FLOOR = 1e-3  # keeps the estimate invertible without a penalty


class Curvature:
    """It takes XᵀX for SᵀS plus a diagonal, where the sketch S holds X's strongest directions."""

    def __init__(self, problem: LeastSquares) -> None:
        X, squares = problem.X, problem.column_squares
        basis = randomized_range_finder(
            X, size=min(SKETCH_RANK, *X.shape), n_iter=1, random_state=0
        )
        self._sketch = basis.T @ X
        missed = squares - np.einsum("ij,ij->j", self._sketch, self._sketch)
        self._diagonal = np.maximum(missed, DIAGONAL_FLOOR * squares)

    def inverse(self, scale: float, row_weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return multiplication by (2γ² XᵀX + diag(row_weights))⁻¹, by Woodbury's identity."""
        weight = 2 * scale**2
        units = (weight * self._diagonal + row_weights) ** -0.5
        sketch = self._sketch * (np.sqrt(weight) * units)
        core = np.linalg.inv(np.eye(len(sketch)) + sketch @ sketch.T)

        def multiply(matrix: np.ndarray) -> np.ndarray:
            scaled = units[:, None] * matrix
            return units[:, None] * (scaled - ((core @ (sketch @ scaled)).T @ sketch).T)

        return multiply

"""Minimise ‖γ X W − Y‖² + α ‖W‖₂,₁ over WᵀW = I and the scale γ, for centred X and Y."""

from typing import NamedTuple

import numpy as np


class Loss(NamedTuple):
    """This is the squared error at some W, with the best scale for that W."""

    value: float
    scale: float
    gradient: np.ndarray


class LeastSquares:
    """It holds AW = XᵀXW in its cheaper form: XᵀX on tall data, and two products with X on wide."""

    def __init__(self, X: np.ndarray, Y: np.ndarray, alpha: float, fit_scale: bool) -> None:
        self.X, self.Y, self.alpha, self.fit_scale = X, Y, alpha, fit_scale
        self.cross = X.T @ Y
        self.column_squares = np.einsum("ij,ij->j", X, X)
        self.target_squares = float(np.vdot(Y, Y))
        self._gram = X.T @ X if X.shape[0] >= X.shape[1] else None

    def loss(self, W: np.ndarray) -> Loss:
        """Return the squared error of any W, orthonormal or not."""
        match = float(np.vdot(W, self.cross))
        if self._gram is None:
            projected = self.X @ W
            scale = self._best_scale(match, float(np.vdot(projected, projected)))
            residual = scale * projected - self.Y
            pull = (residual.T @ self.X).T  # reads X in storage order
            return Loss(float(np.vdot(residual, residual)), scale, 2 * scale * pull)
        mapped = self._gram @ W
        spread = float(np.vdot(W, mapped))
        scale = self._best_scale(match, spread)
        value = scale**2 * spread - 2 * scale * match + self.target_squares
        return Loss(max(value, 0.0), scale, 2 * scale * (scale * mapped - self.cross))

    def objective(self, W: np.ndarray) -> float:
        return self.loss(W).value + self.alpha * float(row_norms(W).sum())

    def start(self) -> np.ndarray:
        """Return the orthonormal matrix nearest to XᵀY."""
        # One-hot targets leave XᵀY a rank short. A fixed nudge fills that direction, which
        # rounding errors would otherwise choose.
        nudge = np.random.default_rng(0).standard_normal(self.cross.shape)
        size = np.linalg.norm(self.cross) / np.linalg.norm(nudge) or 1.0
        return polar(self.cross + 1e-6 * size * nudge)

    def _best_scale(self, match: float, spread: float) -> float:
        if not self.fit_scale:
            return 1.0
        return match / spread if spread > 0 else 0.0


def polar(matrix: np.ndarray) -> np.ndarray:
    """Return the nearest matrix with orthonormal columns."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def row_norms(W: np.ndarray, smoothing: float = 0.0) -> np.ndarray:
    return np.sqrt(np.einsum("ij,ij->i", W, W) + smoothing**2)

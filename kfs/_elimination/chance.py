"""Test how often chance would tie an input to the target as closely as the table does.

The reference is a decoy: the same input with its rows shuffled, a subject's together. Its moments
are known, so none has to be drawn.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtrc


class Tested(NamedTuple):
    """Hold one entry for each input."""

    explained: np.ndarray  # the squared multiple correlation with the target
    p: np.ndarray

    def take(self, positions: np.ndarray) -> "Tested":
        return Tested(self.explained[positions], self.p[positions])

    def include(self, positions: np.ndarray, other: "Tested") -> None:
        """Keep the stronger of two results for the entries at these positions."""
        np.maximum.at(self.explained, positions, other.explained)
        np.minimum.at(self.p, positions, other.p)


class ScoreTest:
    def __init__(self, targets: np.ndarray, subjects: np.ndarray | None) -> None:
        """`targets` are centred and weighted. `subjects` count from 0."""
        n_rows = len(targets)
        directions, sizes, _ = np.linalg.svd(targets, full_matrices=False)
        self.freedom = max(int((sizes > 1e-5 * sizes[0]).sum()), 1)
        self.basis = (directions[:, : self.freedom] * np.sqrt(n_rows)).astype("f4")
        self._kurtosis = _excess_kurtosis(
            standardised(targets / sizes[0].clip(1e-30) * np.sqrt(n_rows))
        ).max()
        self._of_subject = None
        if subjects is not None and np.bincount(subjects).max() > 1:
            self._of_subject = sparse.csr_array((np.ones(n_rows, "f4"), (subjects, range(n_rows))))

    def __call__(self, x: np.ndarray, inflation: np.ndarray | float = 1.0) -> Tested:
        """Test standardised inputs, whose decoys' correlations have this much more variance."""
        explained = self.explained(x)
        statistic = len(x) * explained / self._design_effect(x) / inflation
        return Tested(explained, chdtrc(self.freedom, self._with_light_tail(statistic, x)))

    def explained(self, x: np.ndarray) -> np.ndarray:
        return np.square(self.basis.T @ x / len(x), dtype=float).sum(axis=0)

    def _with_light_tail(self, statistic: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Where a rare value meets a rare class, a few rows decide, and the tail is Poisson's.
        His deviance then stands in for χ²."""
        if not self._kurtosis:
            return statistic
        skew = np.sqrt(_excess_kurtosis(x) * self._kurtosis / len(x), dtype=float) + 1e-4
        usual = np.minimum(statistic, self.freedom - 1)
        excess = skew * np.sqrt(statistic - usual)
        return usual + 2 * ((1 + excess) * np.log1p(excess) - excess).clip(0) / skew**2

    def _design_effect(self, x: np.ndarray) -> np.ndarray | float:
        """Return how much repeated subjects add to a correlation's variance (Moulton's factor)."""
        if self._of_subject is None:
            return 1.0
        n_rows, n_pairs = len(x), np.square(self._of_subject.sum(axis=1)).sum() - len(x)
        of_x, of_targets = (
            (np.square(self._of_subject @ values).sum(axis=0) - n_rows) / n_pairs
            for values in (x, self.basis)
        )
        return (1 + of_x * of_targets.mean() * n_pairs / n_rows).clip(1)


def standardised(x: np.ndarray) -> np.ndarray:
    """Standardise in single precision. An input that doesn't vary becomes 0."""
    x = (x - x.mean(axis=0)).astype("f4", copy=False)
    spread = np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
    x /= np.where(spread > 1e-4, spread, np.inf)
    return x


def discovery_threshold(p: np.ndarray, n_tests: int, rate: float) -> float:
    """Return Benjamini and Hochberg's, where `p` are the smallest of `n_tests`."""
    passing = np.flatnonzero(np.sort(p) <= rate * np.arange(1, len(p) + 1) / n_tests)
    return rate * (passing.max(initial=0) + 1) / n_tests


def _excess_kurtosis(x: np.ndarray) -> np.ndarray:
    squares = np.square(x)
    return (np.einsum("ij,ij->j", squares, squares) / len(x) - 3).clip(0)

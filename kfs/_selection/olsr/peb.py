"""This is the expansion-balanced iteration, PEB-FS.

This is a reconstruction from the problem that the paper states and the name it gives the method,
not a transcription of its algorithm.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import null_space

from kfs._selection.olsr.problem import LeastSquares, polar, row_norms

ZERO_ROW_GUARD = 1e-12


def expansion_balanced(problem: LeastSquares, W: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ever better W. Each costs O(d³) time and O(d²) memory.

    Expanding W to a square orthogonal [W, W⊥] balances the problem: the step becomes an
    orthogonal Procrustes problem, which a polar factor solves.
    """
    gram = problem.X.T @ problem.X
    complement = null_space(W.T)
    while True:
        scale = problem.loss(W).scale
        row_weights = problem.alpha / (2 * row_norms(W) + ZERO_ROW_GUARD)
        balance = scale**2 * (gram @ complement) + row_weights[:, None] * complement
        square = polar(np.hstack([scale * problem.cross, balance]))
        W, complement = np.hsplit(square, [W.shape[1]])
        yield W

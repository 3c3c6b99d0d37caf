"""Measure how much of a column a better one already tells.

A network spreads its weight over near-copies, such as neighbouring wavelengths. Ranked by that
alone, they would all stay, or all go.
"""

import numpy as np

from kfs._core import recipe
from kfs._elimination.candidates import Candidates


class Redundancy:
    def __init__(self, candidates: Candidates, x: np.ndarray, noisiness: float) -> None:
        """`x` holds standardised rows of the candidates' inputs."""
        _, first_inputs, sizes = np.unique(candidates.group_of_input, True, return_counts=True)
        # Only a lone number or flag, with its bins and gaps, has one value to compare.
        is_lone = (candidates.n_columns == 1) & (sizes <= recipe.PATH_BINS + 2)
        # Over budget, a cheap near-copy may have to replace the better column.
        self._lone = np.flatnonzero(is_lone & candidates.is_affordable)
        values = x[:, first_inputs[self._lone]]
        # Near-copies average their noise away, so a noisy target gives them some credit.
        credit = recipe.COPY_CREDIT * noisiness**2
        unshared = (1 - np.square(values.T @ values / len(x))).clip(1e-7)
        self._unshared = (unshared + credit) / (1 + credit)
        self._required = candidates.required

    def novelty(self, worth: np.ndarray, alive: np.ndarray) -> np.ndarray:
        """Return, for each member, 1 − r² with the most similar of the better or required
        columns.
        """
        rank = np.argsort(np.lexsort((-worth, ~self._required, ~alive)))[self._lone]
        novelty = np.ones(len(worth))
        novelty[self._lone] = self._unshared.min(axis=1, where=rank < rank[:, None], initial=1)
        return novelty

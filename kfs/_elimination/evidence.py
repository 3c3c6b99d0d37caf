"""What the table says about each group without the network: its F-ratio, and trees.

With few rows a network soon fits chance patterns, and these fit other ones.
"""

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from kfs._core import recipe
from kfs._elimination.candidates import Candidates


class Evidence:
    def __init__(
        self,
        candidates: Candidates,
        f_ratios: np.ndarray,
        is_value: np.ndarray,
        rows: tuple[np.ndarray, np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> None:
        """`f_ratios` are the members', and `is_value` masks the inputs that trees should read.

        `rows` holds the candidates' inputs, the centred targets and the weights.
        """
        x, signal, weights = rows
        self._members, self._inputs, self._rng = (
            candidates.members,
            candidates.inputs[is_value],
            rng,
        )
        order = rng.permutation(len(x))
        self._x, self._signal = np.ascontiguousarray(x[order][:, is_value].T), signal[order]
        self._ends = np.cumsum(weights[order], dtype=float)
        self.weight = min(1.0, recipe.FEW_ROWS_FOR_A_NETWORK / _effective_rows(signal))
        self._prior, self._importance = f_ratios ** (recipe.F_POWER * self.weight), 0 * f_ratios

    def factors(self, candidates: Candidates) -> np.ndarray:
        """What each member's saliency is multiplied by. Every call grows a few more trees."""
        members = np.searchsorted(self._members, candidates.members)
        is_read = np.isin(candidates.inputs, self._inputs)
        gains = self._tree_gains(np.isin(self._inputs, candidates.inputs))
        gains = np.bincount(candidates.group_of_input[is_read], gains, len(members)) + 1e-30
        importance = recipe.TREE_MEMORY * self._importance[members] + gains / gains.sum()
        self._importance[members] = importance
        return self._prior[members] * (importance / importance.mean() + recipe.TREE_FLOOR)

    def _tree_gains(self, inputs: np.ndarray) -> np.ndarray:
        """The squared error that each input removes in some extremely randomised trees."""
        x, size = self._x[inputs], min(len(self._ends), recipe.TREE_ROWS)
        gains, state = np.zeros(len(x)), np.random.RandomState(self._rng.integers(2**31))
        tree = ExtraTreeRegressor(
            max_features=recipe.TREE_SHARE, min_samples_leaf=recipe.TREE_LEAF, random_state=state
        )
        # Checking the arguments would cost more than growing a tree, so rows are drawn by weight.
        with config_context(skip_parameter_validation=True):
            for _ in range(recipe.TREES if len(x) else 0):
                marks = (np.arange(size) + self._rng.random()) * self._ends[-1] / size
                rows = np.searchsorted(self._ends[:-1], marks)
                tree.fit(x.take(rows, axis=1).T, self._signal[rows], check_input=False)
                gains += tree.tree_.compute_feature_importances(normalize=False)
        return gains.clip(0)


def _effective_rows(signal: np.ndarray) -> float:
    """Kish's sample size, where a row counts as much as it adds to the targets' variance.

    A rare class or a heavy tail leaves few rows to learn from, however long the table is. The
    factor is a normal distribution's kurtosis, so that every row of such a target counts.
    """
    shares = np.square(signal - signal.mean(axis=0), dtype=float).sum(axis=1) + 1e-30
    return min(len(shares), float(3 * shares.sum() ** 2 / np.square(shares).sum()))

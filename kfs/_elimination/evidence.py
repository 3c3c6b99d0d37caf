"""Judge each group without the network, by tests against decoys and by trees.

With few rows a network soon fits chance patterns, and these fit other ones.
"""

from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from kfs._core import recipe
from kfs._core.matrix import sample_rows
from kfs._elimination.candidates import Candidates
from kfs._elimination.chance import ScoreTest, Tested, discovery_threshold, standardised
from kfs._elimination.joint import joint_effects


class Sample(NamedTuple):
    """These are training rows of the candidates' inputs."""

    x: np.ndarray
    is_value: np.ndarray  # masks the inputs that aren't a column's bins
    signal: np.ndarray  # the centred targets
    weights: np.ndarray
    subjects: np.ndarray | None = None

    def narrowed(self, inputs: np.ndarray) -> "Sample":
        return self._replace(x=self.x.take(inputs, axis=1), is_value=self.is_value[inputs])

    def alone(self, inputs: np.ndarray | slice = slice(None)) -> Tested:
        """Test each of these inputs on its own."""
        return ScoreTest(*self._targets(slice(None)))(standardised(self.x[:, inputs]))

    def jointly(self, n_tests: int, rng: np.random.Generator) -> Tested:
        """Test the values beside each other, and in pairs."""
        rows = sample_rows(len(self.x), recipe.STATISTICS_ROWS, rng)
        values = standardised(self.x[:, self.is_value][rows])
        return joint_effects(values, *self._targets(rows), n_tests)

    def _targets(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray | None]:
        signal, weights = self.signal[rows], self.weights[rows]
        centred = signal - np.average(signal, axis=0, weights=weights.astype(float))
        return centred * weights[:, None], None if self.subjects is None else self.subjects[rows]


def tested_inputs(
    candidates: Candidates, sample: Sample, n_tests: int, rng: np.random.Generator
) -> Tested:
    """Return the strongest result for each input. Its column is one of the best of `n_tests`."""
    tested, columns = sample.alone(), candidates.column_of_input
    doubt = np.where(sample.is_value, 1, recipe.RAMP_DOUBT)
    tested.p[:] *= np.bincount(columns)[columns] * doubt
    # About the share explained that this doubt costs, so that the F-ratios agree with p.
    tested.explained[:] = (tested.explained - 2 * np.log(doubt) / len(sample.x)).clip(0)
    tested.include(np.flatnonzero(sample.is_value), sample.jointly(n_tests, rng))
    return tested


def real_inputs(candidates: Candidates, p: np.ndarray, n_tests: int) -> tuple[np.ndarray, float]:
    """Return a mask of the inputs that can be told from noise, and the p that this takes."""
    columns = np.unique(candidates.column_of_input, return_inverse=True)[1]
    by_column = np.ones(columns.max() + 1)
    np.minimum.at(by_column, columns, p)
    threshold = discovery_threshold(by_column, n_tests, recipe.NOISE_RATE)
    return p <= threshold, threshold


class ColumnTests:
    def __init__(
        self,
        candidates: Candidates,
        sample: Sample,
        tested: Tested,
        n_tests: int,
        rng: np.random.Generator,
    ) -> None:
        self._inputs, self._rng, n_rows = candidates.inputs, rng, len(sample.x)
        self._is_real, threshold = real_inputs(candidates, tested.p, n_tests)
        self._passing = 1 / (1 + tested.p.clip(max=1) / threshold)
        explained, freedom = tested.explained.clip(max=0.99), max(sample.signal.shape[1] - 1, 1)
        self._f_ratios = explained / (1 - explained) + freedom / n_rows
        # Columns that fail the test are alike, or the network couldn't find what the test misses.
        least_real = self._f_ratios.min(where=self._is_real, initial=self._f_ratios.max())
        self._credit = self._f_ratios.clip(least_real) ** (freedom**-recipe.TARGETS_POWER)
        self._weight = min(1.0, recipe.FEW_ROWS_FOR_A_NETWORK / _effective_rows(sample.signal))
        n_real = len(np.unique(candidates.group_of_input[self._is_real]))
        self.n_trained = candidates.room_for(max(recipe.TRAINED, n_rows, n_real))

        order = rng.permutation(n_rows)
        self._is_value, self._signal = sample.is_value, sample.signal[order].astype(float)
        self._x = np.ascontiguousarray(sample.x[:, sample.is_value][order].T, "f4")
        self._ends = np.cumsum(sample.weights[order], dtype=float)
        self._importance = np.zeros(len(self._inputs))

    def is_real(self, candidates: Candidates) -> np.ndarray:
        """Mask the candidates' inputs that can be told from noise."""
        return self._is_real[self._staying(candidates)]

    def strengths(self, candidates: Candidates) -> np.ndarray:
        """Return the strength of each of the candidates' inputs, before any training."""
        return (self._f_ratios * self._passing)[self._staying(candidates)]

    def penalty_weights(self, candidates: Candidates) -> np.ndarray:
        """Return the weight of each member's penalty, which is about 1.

        Of columns that could stand in for each other, the penalty then keeps the one that tells
        most on its own, which other rows would agree on.
        """
        credit = candidates.largest(self._credit[self._staying(candidates)])
        most = np.where(candidates.required, 1, recipe.MOST_PENALTY_WEIGHT)
        return (np.median(credit) / credit).clip(1 / recipe.MOST_PENALTY_WEIGHT, most)

    def floors_and_factors(
        self, candidates: Candidates, noisiness: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each member: the share of the average saliency that is added to its own, and
        what the sum is multiplied by.

        Every call grows a few more trees.
        """
        staying = self._staying(candidates)
        gains = self._tree_gains(staying[self._is_value]) + 1e-30
        self._importance *= recipe.MEMORY
        self._importance[staying & self._is_value] += gains / gains.sum()
        trees = np.bincount(candidates.group_of_input, self._importance[staying])
        passing = candidates.largest(self._passing[staying]) ** recipe.GATE_POWER
        # On a long table, the network may overrule the tests.
        binding = passing**self._weight
        # Where the fit is exact, the network's choice isn't chance, and F-ratios only mislead.
        credit = candidates.largest(self._credit[staying]) ** (recipe.CREDIT_POWER * noisiness)
        factors = (trees / trees.mean() + recipe.FLOOR) * binding * credit
        return recipe.FLOOR * noisiness * passing / binding, factors

    def _staying(self, candidates: Candidates) -> np.ndarray:
        return np.isin(self._inputs, candidates.inputs)

    def _tree_gains(self, inputs: np.ndarray) -> np.ndarray:
        """Return the squared error that each input removes in some extremely randomised trees."""
        x, size = self._x[inputs], min(len(self._ends), recipe.TREE_ROWS)
        gains, state = np.zeros(len(x)), np.random.RandomState(self._rng.integers(2**31))
        tried = int(np.clip(len(x) // 2, 1, recipe.TRIED_INPUTS))
        tree = ExtraTreeRegressor(
            max_features=tried, min_samples_leaf=recipe.TREE_LEAF, random_state=state
        )
        # Checking the arguments would cost more than growing a tree, so rows are drawn by weight.
        with config_context(skip_parameter_validation=True):
            for _ in range(recipe.TREES if len(x) else 0):
                marks = (np.arange(size) + self._rng.random()) * self._ends[-1] / size
                rows = np.searchsorted(self._ends[:-1], marks)
                y = self._signal[rows]
                if y.shape[1] > recipe.TREE_OUTPUTS:  # a tree's time grows with its outputs
                    y = y @ self._rng.standard_normal((y.shape[1], recipe.TREE_OUTPUTS))
                tree.fit(x.take(rows, axis=1).T, y, check_input=False)
                gains += tree.tree_.compute_feature_importances(normalize=False)
        return gains.clip(0)


def _effective_rows(signal: np.ndarray) -> float:
    """Return Kish's sample size, where a row counts as much as it adds to the targets' variance.

    A rare class or a heavy tail leaves few rows to learn from, however long the table is. The
    factor is a normal distribution's kurtosis, so that every row of such a target counts.
    """
    shares = np.square(signal - signal.mean(axis=0), dtype=float).sum(axis=1) + 1e-30
    return min(len(shares), float(3 * shares.sum() ** 2 / np.square(shares).sum()))

"""What a panel is compared with: chance, a lasso and a forest, in the family's view."""

import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path
from sklearn.tree import DecisionTreeRegressor

from kfs._core.matrix import sample_rows
from kfs._core.result import CHANCE, FOREST, LASSO, baseline_rows
from kfs._encoding.training_set import TrainingSet
from kfs._models.linear_model import linear_network

TREES, TREE_ROWS = (40, 100), 40_000  # a long table needs fewer trees: these rows in all
MANY_ROWS = 500  # from which a leaf has two
MOST_INPUTS = 5000  # a wider table is cut to its most relevant inputs
TRIED_INPUTS = 20  # at a split: a third of the inputs up to this, and their square root beyond
SHRINKING, MOST_ALPHAS = 0.85, 45  # the lasso's steps down from the strength that keeps nothing

Predict: TypeAlias = Callable[[np.ndarray], np.ndarray]


def chance(training: TrainingSet) -> np.ndarray:
    """The one row of outputs that suits the training rows best."""
    return _linear(training, np.zeros((len(training.rows), 0)))(np.zeros((1, 0)))[0]


def baseline_outputs(
    training: TrainingSet, test: np.ndarray, n_columns: int, kept: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """By name, the outputs for `test`. The lasso has `n_columns`, with those in the mask `kept`."""
    data, rng = training.data, np.random.default_rng(seed)
    inputs = np.flatnonzero(training.schema.gain)
    required = inputs[kept[training.schema.column[inputs]]]
    schema = training.schema.take(np.union1d(training.screen(inputs, MOST_INPUTS), required))
    sample = training.take(sample_rows(len(training.rows), baseline_rows(data), rng))
    x = np.concatenate([block.astype("f4") for block in schema.encoded_blocks(data.X, sample.rows)])

    models = {FOREST: _forest(sample, x, seed)}
    if n_columns:
        is_kept = kept[schema.column]
        chosen = _lasso_inputs(x, sample.signal, sample.weights, schema.column, is_kept, n_columns)
        # It is refitted, as the lasso shrinks its columns far too much while they are few.
        linear = _linear(sample, x[:, chosen])
        models[LASSO] = lambda rows: linear(rows[:, chosen])
    parts: dict[str, list[np.ndarray]] = {name: [] for name in models}
    for rows in schema.encoded_blocks(data.X, test):
        for name, model in models.items():
            parts[name].append(model(rows))
    guess = np.tile(chance(training), (len(test), 1))
    return {CHANCE: guess, LASSO: guess} | {name: np.concatenate(parts[name]) for name in parts}


def _linear(sample: TrainingSet, x: np.ndarray) -> Predict:
    model = sample.joined(sample.schema, linear_network(sample, x))
    return lambda rows: model.head(model.network(rows))


def _forest(sample: TrainingSet, x: np.ndarray, seed: int) -> Predict:
    """On indicators of classes, squared error is Gini's impurity, and a mean is a probability.

    The trees are bagged here, as scikit-learn's forest resets the warning filters of every thread.
    """
    target, encoded, rng = sample.data.target, sample.targets, np.random.default_rng(seed)
    y, n_rows = target.as_numbers(encoded.y).astype(float), len(x)
    tried = max(min(x.shape[1] // 3, TRIED_INPUTS), round(x.shape[1] ** 0.5))
    leaf, n_trees = 1 + (n_rows >= MANY_ROWS), int(np.clip(TREE_ROWS // n_rows, *TREES))
    draws = rng.multinomial(n_rows, np.full(n_rows, 1 / n_rows), n_trees)
    trees = [
        DecisionTreeRegressor(min_samples_leaf=leaf, max_features=tried, random_state=state).fit(
            x, y, sample.weights * drawn, check_input=False
        )
        for drawn, state in zip(draws, rng.integers(2**31, size=n_trees), strict=True)
    ]

    def mean(rows: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """`votes` is trees × rows, and says which tree counts for which row."""
        rows, votes = rows.astype("f4"), votes[:, :, None]
        each = (tree.predict(rows, check_input=False).reshape(len(rows), -1) for tree in trees)
        return sum(map(np.multiply, votes, each)) / votes.sum(axis=0).clip(1)

    every = np.ones((n_trees, 1))
    is_altered = y.shape == encoded.y.shape and (y != encoded.y).any()  # clipped, or filled in
    if target.link or is_altered:  # out-of-bag rows show what its outputs mean
        linear = _linear(sample, mean(x, draws == 0))
        return lambda rows: linear(mean(rows, every))
    return lambda rows: mean(rows, every) * encoded.scale + encoded.offset


def _lasso_inputs(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    column: np.ndarray,
    kept: np.ndarray,
    n_columns: int,
) -> np.ndarray:
    """A mask of the inputs of the first columns to enter the path. Kept ones aren't penalised."""
    n_wanted = n_columns - len(np.unique(column[kept]))
    if n_wanted <= 0 or n_columns >= len(np.unique(column)):
        return kept | (n_wanted > 0)
    root = np.sqrt(weights, dtype=float)[:, None]
    given, both = np.c_[np.ones(len(x)), x[:, kept]] * root, np.c_[x[:, ~kept], y] * root
    both -= given @ np.linalg.lstsq(given, both)[0]
    if len(both) > 2 * both.shape[1]:  # the same sums of products, from fewer rows
        both = np.linalg.qr(both, mode="r")
    free, y = np.asfortranarray(both[:, : -y.shape[1]]), both[:, -y.shape[1] :]
    pull = np.linalg.norm(free.T @ y, axis=1) / len(y)
    alpha, coefficients = pull.max(), None
    sizes = np.zeros(column.max() + 1)
    for _ in range(MOST_ALPHAS if alpha else 0):
        alpha *= SHRINKING
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            path = lasso_path(
                free, y, alphas=[alpha], coef_init=coefficients, tol=1e-3, max_iter=50
            )
        coefficients = path[1][..., 0]
        sizes = np.bincount(column[~kept], np.square(coefficients).sum(axis=0))
        if np.count_nonzero(sizes) >= n_wanted:
            break
    best = np.argsort(-sizes, kind="stable")[: min(n_wanted, max(np.count_nonzero(sizes), 1))]
    chosen = kept | np.isin(column, best)
    return chosen if chosen.any() else column == column[0]

"""A panel is compared with a forest or, on a long table, with boosted trees."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from kfs._encoding.training_set import TrainingSet
from kfs._models.linear_model import linear_network

TREES, TREE_ROWS = (40, 100), 40_000  # a long table needs fewer trees: these rows in all
MANY_ROWS = 500  # from which a leaf has two
TRIED_INPUTS = 20  # at a split: a third of the inputs up to this, and their square root beyond
ROUNDS, BOOSTED_CELLS = (15, 100), 1.5e8  # rows × columns × outputs × rounds, which bounds the time
BOOSTED_LEVELS = 255

Predict: TypeAlias = Callable[[np.ndarray], np.ndarray]


def linear(sample: TrainingSet, x: np.ndarray) -> Predict:
    """Fit the target's own linear model on `x`, which also tells what other models' scores mean."""
    model = sample.joined(sample.schema, linear_network(sample, x))
    return lambda rows: model.head(model.network(rows))


def boosting(training: TrainingSet, raw: np.ndarray, columns: np.ndarray, seed: int) -> Predict:
    """Boost on raw values, with their gaps and their levels."""
    data, target = training.data, training.data.target
    rounds = int(np.clip(BOOSTED_CELLS / raw.size / target.network_width, *ROUNDS))
    n_levels = [len(data.categories.get(data.names[column], ())) for column in columns]
    settings = {
        "max_iter": rounds,
        "learning_rate": min(10 / rounds, 0.3),
        "l2_regularization": 1.0,
        "early_stopping": False,
        "categorical_features": [0 < count <= BOOSTED_LEVELS for count in n_levels],
        "random_state": seed,
    }
    y = target.as_numbers(training.targets.y).astype(float)
    weights = None if (training.weights == 1).all() else training.weights
    with threadpool_limits(1, "openmp"):  # fits run side by side
        if target.family == "unordered":
            model = HistGradientBoostingClassifier(**settings).fit(
                raw, target.values[training.rows], weights
            )
        else:
            models = [
                HistGradientBoostingRegressor(**settings).fit(raw, each, weights) for each in y.T
            ]

    def predict(rows: np.ndarray) -> np.ndarray:
        with threadpool_limits(1, "openmp"):
            if target.family == "unordered":
                return model.predict_proba(rows) @ np.eye(target.n_outputs)[model.classes_]
            return np.column_stack([each.predict(rows) for each in models])

    if target.family == "unordered":
        return predict
    head = linear(training, predict(raw))
    return lambda rows: head(predict(rows))


def forest(sample: TrainingSet, x: np.ndarray, seed: int) -> Predict:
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
        head = linear(sample, mean(x, draws == 0))
        return lambda rows: head(mean(rows, every))
    return lambda rows: mean(rows, every) * encoded.scale + encoded.offset

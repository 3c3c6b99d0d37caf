"""What a panel is compared with: chance, a lasso and a forest, all from scikit-learn."""

import warnings
from collections.abc import Callable
from functools import singledispatch
from typing import TypeAlias

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge, lasso_path

from kfs._core.matrix import sample_rows
from kfs._core.result import CHANCE, FOREST, LASSO, baseline_rows
from kfs._core.targets import Classification, Multilabel, Target
from kfs._encoding.training_set import TrainingSet

TREES = 100
MOST_INPUTS = 5000  # a wider table is cut to its most relevant inputs
TRIED_INPUTS = 20  # at a split: a third of the inputs up to this, and their square root beyond
SHRINKING, MOST_ALPHAS = 0.85, 45  # the lasso's steps down from the strength that keeps nothing

Predict: TypeAlias = Callable[[np.ndarray], np.ndarray]


def chance(training: TrainingSet) -> np.ndarray:
    """The one row of outputs that suits the training rows best."""
    encoded = training.targets
    y = training.data.target.as_numbers(encoded.y).astype(float)
    return np.average(y, axis=0, weights=training.weights) * encoded.scale + encoded.offset


def baseline_outputs(
    training: TrainingSet, test: np.ndarray, n_columns: int, kept: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """By name, the outputs for `test`. The lasso has `n_columns`, with those in the mask `kept`."""
    data, rng, encoded = training.data, np.random.default_rng(seed), training.targets
    schema = training.schema.take(_inputs(training, kept))
    sample = sample_rows(len(training.rows), baseline_rows(data), rng)
    blocks = schema.encoded_blocks(data.X, training.rows[sample])
    x = np.concatenate([block.astype("f4") for block in blocks])
    # For survival these are martingale residuals, the first step toward a Cox model.
    y, weights = data.target.as_numbers(encoded.y)[sample].astype(float), training.weights[sample]

    models = {FOREST: _forest(x, y, weights, seed)}
    if n_columns:
        chosen = _lasso_inputs(x, y, weights, schema.column, kept[schema.column], n_columns)
        linear = _linear(data.target, x[:, chosen].astype(float), y, weights)
        models[LASSO] = lambda rows: linear(rows[:, chosen])
    parts: dict[str, list[np.ndarray]] = {name: [] for name in models}
    for rows in schema.encoded_blocks(data.X, test):
        for name, model in models.items():
            outputs = model(rows).reshape(len(rows), -1)
            parts[name].append(outputs * encoded.scale + encoded.offset)
    guess = np.tile(chance(training), (len(test), 1))
    return {CHANCE: guess, LASSO: guess} | {name: np.concatenate(parts[name]) for name in parts}


def _inputs(training: TrainingSet, kept: np.ndarray) -> np.ndarray:
    inputs = np.flatnonzero(training.schema.gain)
    if len(inputs) <= MOST_INPUTS:
        return inputs
    relevance = np.maximum(*training.relevance(inputs)) + kept[training.schema.column[inputs]]
    return np.sort(inputs[np.argsort(-relevance, kind="stable")[:MOST_INPUTS]])


def _forest(x: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Predict:
    """On indicators of classes, squared error is Gini's impurity, and a mean is a probability."""
    tried = max(min(x.shape[1] // 3, TRIED_INPUTS), round(x.shape[1] ** 0.5))
    forest = RandomForestRegressor(TREES, max_features=tried, random_state=seed)
    return forest.fit(x, y[:, 0] if y.shape[1] == 1 else y, weights).predict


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


@singledispatch
def _linear(target: Target, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Predict:
    """Refit on the lasso's columns, which it shrinks far too much while they are few."""
    return Ridge().fit(x, y, weights).predict


@_linear.register
def _(target: Classification, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Predict:
    return _logistic(x, y.argmax(axis=1), weights, target.n_outputs)


@_linear.register
def _(target: Multilabel, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Predict:
    models = [_logistic(x, label.astype(int), weights, 2) for label in y.T]
    return lambda rows: np.column_stack([model(rows)[:, 1] for model in models])


def _logistic(x: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int) -> Predict:
    """A class that these rows lack gets probability 0."""
    placing = np.eye(n_classes)[np.unique(codes)]
    if len(placing) == 1:
        return lambda rows: np.tile(placing, (len(rows), 1))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model = LogisticRegression(tol=1e-3).fit(x, codes, weights)
    return lambda rows: model.predict_proba(rows) @ placing

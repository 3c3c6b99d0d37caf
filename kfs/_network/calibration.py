"""How far the final model's parts can be believed, by the rows that they didn't see."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

from kfs._core import recipe
from kfs._core.groups import FeatureGroups
from kfs._core.ridge import solve_ridge
from kfs._core.targets.base import Stacking
from kfs._encoding.training_set import HELD_CELLS, TrainingSet


def stack(
    held: TrainingSet, parts: np.ndarray, base: np.ndarray, scale: float, prior: Stacking
) -> np.ndarray:
    """The weights of the networks' outputs and the linear path's that suit the rows `held`.

    `base` is the best constant output, and `scale` the size of a regression's residuals.
    """
    target, y, weights = held.data.target, held.targets.y / scale, held.weights

    def objective(shares: np.ndarray) -> float:
        outputs = (base + np.tensordot(shares, parts, 1)) / scale
        if target.link:  # under a log link, steeper outputs need a lower bias
            outputs += target.bias_step(outputs, y, weights)
        distance = np.square(shares - prior.usual).sum()
        return target.loss(outputs, y, weights) + prior.firmness * distance

    return minimize(objective, prior.usual, bounds=[(0, None)] * 2, options={"eps": 1e-5}).x


def intercept(held: TrainingSet, outputs: np.ndarray, base: np.ndarray) -> np.ndarray:
    """The bias with which the held-out probabilities average to the frequencies."""
    for _ in range(5):
        base = base + held.data.target.bias_step(base + outputs, held.targets.y, held.weights)
    return base


def selection_optimism(training: TrainingSet, columns: np.ndarray, groups: FeatureGroups) -> float:
    """What choosing these columns may have taken from the targets, in nats a subject."""
    n_chosen, n_offered = (
        np.count_nonzero(~groups.required[np.unique(groups.of_column[each])])
        for each in (columns, np.union1d(columns, training.schema.varying))
    )
    choices = gammaln(n_offered + 1) - gammaln(n_chosen + 1) - gammaln(n_offered - n_chosen + 1)
    return max(choices, 0.0) / (training.subjects.max() + 1)


def shrinkage(
    training: TrainingSet,
    columns: np.ndarray,
    correlation: float,
    optimism: float,
    rng: np.random.Generator,
) -> float:
    """The factor on the outputs that takes out the optimism from choosing the columns.

    The columns were chosen on every row, so the model's held-out `correlation` flatters it.
    Chance can explain only so much of that. Where it could explain a lot, a quick linear selector
    shows how much: it chooses anew in each fold, and is compared with itself on our columns.
    """
    left = np.sqrt(max(0, 1 - (1 - correlation**2) * np.exp(2 * optimism))) / max(correlation, 1e-9)
    left = left if optimism else 1.0
    if left < recipe.LITTLE_OPTIMISM and training.subjects.max() >= recipe.PROXY_FOLDS:
        left = max(left, _share_that_repeats(training, columns, rng))
    return training.data.target.shrinkage(float(np.clip(left, 0, 1)))


def correlation(signal: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> float:
    a, b = (values - np.average(values, axis=0, weights=weights) for values in (signal, outputs))
    lengths = (weights @ np.square(a)).sum() * (weights @ np.square(b)).sum()
    return float((weights @ (a * b)).sum() / np.sqrt(lengths + 1e-30))


def _share_that_repeats(
    training: TrainingSet, columns: np.ndarray, rng: np.random.Generator
) -> float:
    ours = np.flatnonzero(np.isin(training.schema.column, columns) & (training.schema.gain > 0))
    ours = ours[: min(recipe.MOST_PROXY_INPUTS, HELD_CELLS // len(training.rows))]
    if not len(ours):
        return 0.0
    table, signal, n_rows = training.most_relevant, training.signal.astype("f4"), len(training.rows)
    folds = training.deal(recipe.PROXY_FOLDS, rng)
    seen = training.weights * (folds != np.arange(recipe.PROXY_FOLDS)[:, None])
    seen = seen[:, :, None]  # the axes are fold, row, column

    def predictions(x: np.ndarray) -> np.ndarray:
        """Of a ridge in each fold, on that fold's inputs."""
        x = x - (seen * x).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True)
        taught = (seen * x).mT
        return x @ solve_ridge(taught @ x, taught @ signal, recipe.PROXY_RIDGE * n_rows)

    chosen, fitted = np.zeros((len(seen), 0), int), np.zeros_like(signal)
    rounds = np.arange(1, recipe.PROXY_ROUNDS + 1) / recipe.PROXY_ROUNDS
    for size in np.unique(np.ceil(len(ours) * rounds).astype(int)):
        products = ((signal - fitted) * seen).mT.reshape(-1, n_rows) @ table
        gains = np.square(products).reshape(len(seen), signal.shape[1], -1).sum(axis=1)
        np.put_along_axis(gains, chosen, -1, axis=1)
        more = size - chosen.shape[1]
        chosen = np.c_[chosen, np.argpartition(-gains, more - 1)[:, :more]]
        fitted = predictions(table[:, chosen].transpose(1, 0, 2))
    honest, apparent = (
        correlation(signal, each[folds, np.arange(n_rows)], training.weights)
        for each in (fitted, predictions(training.encode(ours, rng).x[None]))
    )
    return honest / max(apparent, 1e-9)

"""Measure how far the final model's parts can be believed, by the rows that they didn't see."""

from collections.abc import Sequence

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
    """Return the weights of the networks' outputs and the linear path's that suit the rows `held`.

    `base` is the best constant output, and `scale` the size of a regression's residuals.
    """
    target, y, weights = held.data.target, held.targets.y / scale, held.weights

    def loss(shares: np.ndarray) -> float:
        outputs = (base + shares[0] * parts[0] + shares[1] * parts[1]) / scale
        if target.link:  # under a log link, steeper outputs need a lower bias
            outputs += target.bias_step(outputs, y, weights)
        distance = np.square(shares - prior.usual).sum()
        return target.loss(outputs, y, weights) + prior.firmness * distance

    def with_slopes(shares: np.ndarray) -> tuple[float, np.ndarray]:
        """SciPy's own differences take longer than the losses."""
        here, *beside = map(loss, shares + 1e-5 * np.eye(3, 2, -1))
        return here, (np.array(beside) - here) / 1e-5

    return minimize(with_slopes, prior.usual, jac=True, bounds=[(0, None)] * 2, tol=1e-6).x


def intercept(held: TrainingSet, outputs: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Return the bias with which the held-out probabilities average to the frequencies."""
    for _ in range(5):
        base = base + held.data.target.bias_step(base + outputs, held.targets.y, held.weights)
    return base


def selection_optimism(training: TrainingSet, columns: np.ndarray, groups: FeatureGroups) -> float:
    """Return what choosing these columns may have taken from the targets, in nats an independent
    row.
    """
    is_chosen, is_offered = np.zeros((2, len(groups.required)), bool)
    is_chosen[groups.of_column[columns]] = True
    is_offered[groups.of_column[training.schema.varying]] = True
    n_chosen, n_offered = (
        np.count_nonzero(each & ~groups.required) for each in (is_chosen, is_chosen | is_offered)
    )
    choices = gammaln(n_offered + 1) - gammaln(n_chosen + 1) - gammaln(n_offered - n_chosen + 1)
    return max(choices, 0.0) / training.n_independent


def shrinkages(
    training: TrainingSet,
    panels: Sequence[np.ndarray],
    correlations: Sequence[float],
    optimisms: Sequence[float],
    rng: np.random.Generator,
) -> list[float]:
    """Return, for each panel, the factor on the outputs that takes out the optimism from choosing
    it.

    The columns were chosen on every row, so the model's held-out correlation flatters it.
    Chance can explain only so much of that. Where it could explain a lot, a quick linear selector
    shows how much: it chooses anew in each fold, and is compared with itself on our columns.
    """
    fits, optimism = np.array(correlations), np.array(optimisms)
    explained = 1 - (1 - fits**2) * np.exp(2 * optimism.clip(max=100))
    left = np.where(optimism > 0, np.sqrt(explained.clip(0)) / fits.clip(1e-9), 1)
    doubted = np.flatnonzero(left < recipe.LITTLE_OPTIMISM)
    if len(doubted) and training.subjects.max() >= recipe.FOLDS[0]:
        repeating = _shares_that_repeat(training, [panels[at] for at in doubted.tolist()], rng)
        left[doubted] = np.maximum(left[doubted], repeating)
    return [training.data.target.shrinkage(share) for share in left.clip(0, 1).tolist()]


def correlation(signal: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> float:
    a, b = (values - np.average(values, axis=0, weights=weights) for values in (signal, outputs))
    lengths = (weights @ np.square(a)).sum() * (weights @ np.square(b)).sum()
    return float((weights @ (a * b)).sum() / np.sqrt(lengths + 1e-30))


def _shares_that_repeat(
    training: TrainingSet, panels: Sequence[np.ndarray], rng: np.random.Generator
) -> list[float]:
    """One run of the quick selector passes through every panel's size."""
    schema, signal, n_rows = training.schema, training.signal.astype("f4"), len(training.rows)
    most, varying = min(recipe.MOST_PROXY_INPUTS, HELD_CELLS // n_rows), np.flatnonzero(schema.gain)
    ours = [varying[np.isin(schema.column[varying], columns)][:most] for columns in panels]
    if not (sizes := {len(inputs) for inputs in ours} - {0}):
        return [0.0] * len(panels)
    folds = training.deal(recipe.PROXY_FOLDS, rng, training.subjects)
    seen = training.weights * (folds != np.arange(folds.max() + 1)[:, None])
    seen = seen[:, :, None]  # the axes are fold, row, column
    roots, shares = np.sqrt(seen), (seen / seen.sum(axis=1, keepdims=True).clip(1e-30)).mT

    def predictions(x: np.ndarray) -> np.ndarray:
        """Predict each fold by a ridge on that fold's inputs."""
        x, strength = x - shares @ x, recipe.PROXY_RIDGE * n_rows
        taught, y = roots * x, roots * signal
        if x.shape[2] > n_rows:
            return x @ (taught.mT @ solve_ridge(taught @ taught.mT, y, strength))
        return x @ solve_ridge(taught.mT @ taught, taught.mT @ y, strength)

    def held_out_fit(fitted: np.ndarray) -> float:
        return correlation(signal, fitted[folds, np.arange(n_rows)], training.weights)

    table, honest = training.most_relevant, {0: 0.0}
    chosen, fitted = np.zeros((len(seen), 0), int), np.zeros_like(signal)
    rounds = np.ceil(min(sizes) * np.arange(1, recipe.PROXY_ROUNDS) / recipe.PROXY_ROUNDS)
    for size in sorted({*rounds.astype(int).tolist(), *sizes}):
        products = ((signal - fitted) * seen).mT.reshape(-1, n_rows) @ table
        gains = np.square(products).reshape(len(seen), signal.shape[1], -1).sum(axis=1)
        np.put_along_axis(gains, chosen, -1, axis=1)
        more = size - chosen.shape[1]
        chosen = np.c_[chosen, np.argpartition(-gains, more - 1)[:, :more]]
        fitted = predictions(table[:, chosen].transpose(1, 0, 2))
        honest[size] = held_out_fit(fitted)
    apparent = (held_out_fit(predictions(training.encode(each, rng).x[None])) for each in ours)
    return [honest[len(each)] / max(fit, 1e-9) for each, fit in zip(ours, apparent, strict=True)]

"""The final model's linear path is made of ridge regressions, in closed form."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from kfs._core import recipe
from kfs._core.model import Network
from kfs._core.ridge import RidgePath
from kfs._core.schema import NUMERIC, Schema
from kfs._core.targets import Target
from kfs._core.targets.base import known_mean
from kfs._encoding.bins import learn_inputs, value_inputs
from kfs._encoding.training_set import TrainingSet

ROBUST_STEPS = 4


class Ridge(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray  # each row's prediction, from all the other rows
    strength: float

    def among(self, own: np.ndarray) -> "Ridge":
        """Widen the kernel to more inputs, of which the mask `own` marks those that
        it reads.
        """
        kernel = np.zeros((len(own), self.kernel.shape[1]))
        kernel[own] = self.kernel
        return self._replace(kernel=kernel)


class RidgeTask(NamedTuple):
    """The targets are centred, with NaN for a gap. Rows are held out by `folds`, or one by one."""

    y: np.ndarray
    weights: np.ndarray
    folds: np.ndarray | None

    @classmethod
    def of(cls, training: TrainingSet, folds: np.ndarray | None = None) -> "RidgeTask":
        """The folds are used only where rows come in groups."""
        y, weights = training.targets.y, training.weights.astype(float)
        if training.data.target.is_least_squares:
            y = y - known_mean(y, weights)
        elif np.isnan(y).any():
            y = np.where(np.isnan(y), np.nan, training.signal)
        else:
            y = training.signal
        if training.n_groups == len(training.rows):
            return cls(y, weights, None)
        if folds is None:
            folds = training.deal(recipe.FOLDS[0], np.random.default_rng(0))
        return cls(y, weights, folds)

    def misses(self, predictions: np.ndarray | float) -> np.ndarray:
        return np.where(np.isnan(self.y), 0, self.y - predictions)

    def error(self, predictions: np.ndarray | float) -> float:
        total = (self.weights @ np.square(self.misses(predictions))).sum()
        return float(total / max(np.count_nonzero(self.y == self.y), 1)) + 1e-12

    def ridge(self, x: np.ndarray) -> Ridge:
        """Return the ridge whose held-out predictions are best.

        `RidgeCV` is too slow for the curve.
        """
        if not 0 < min(x.shape) <= recipe.LARGEST_RIDGE:
            level, kernel = (
                known_mean(self.y, self.weights),
                np.zeros((x.shape[1], self.y.shape[1])),
            )
            return Ridge(kernel, level, np.tile(level, (len(x), 1)), len(x))
        if np.isnan(self.y).any():
            kernels, biases, held, strengths = zip(
                *map(partial(self._one_target, x), self.y.T), strict=True
            )
            return Ridge(np.hstack(kernels), np.hstack(biases), np.hstack(held), min(strengths))
        kernels, biases, leverages, strengths = _ridges(x, self.y, self.weights)
        held_out = self.y - (self.y - x @ kernels - biases) / (1 - leverages).clip(1e-9)
        for fold in np.unique(() if self.folds is None else self.folds):
            if (seen := self.folds != fold).any():
                others, their_biases, *_ = _ridges(x[seen], self.y[seen], self.weights[seen])
                held_out[:, ~seen] = x[~seen] @ others + their_biases
        best = np.argmin(np.square(self.y - held_out).sum(axis=2) @ self.weights)
        return Ridge(kernels[best], biases[best, 0], held_out[best], strengths[best])

    def _one_target(self, x: np.ndarray, y: np.ndarray) -> Ridge:
        known = ~np.isnan(y)
        folds = None if self.folds is None else self.folds[known]
        fitted = RidgeTask(y[known, None], self.weights[known], folds).ridge(x[known])
        held_out = x @ fitted.kernel + fitted.bias
        held_out[known] = fitted.held_out
        return fitted._replace(held_out=held_out)

    def robustly(
        self, target: Target, fit: Callable[["RidgeTask"], Ridge]
    ) -> tuple["RidgeTask", Ridge]:
        """Return iteratively reweighted least squares, if the target's loss asks for it."""
        task, residuals = self, self.y
        for _ in range(ROBUST_STEPS):
            if ((factors := target.robust_weights(residuals)) == 1).all():
                return self, fit(self)
            fitted = fit(task := self._replace(weights=self.weights * factors))
            residuals = self.y - fitted.held_out
        return task, fitted

    def straight_ridge(self, schema: Schema, raw: np.ndarray) -> Ridge:
        """Return a ridge that reads the columns' values alone."""
        is_value = value_inputs(schema)
        return self.ridge(schema.take(np.flatnonzero(is_value)).encode(raw)).among(is_value)

    def blend(self, first: Ridge, second: Ridge) -> Ridge:
        """Return the mixture of the two whose held-out predictions are best."""
        step = second.held_out - first.held_out
        step = np.where(np.isnan(self.y), 0, step)
        gain, length = (
            self.weights @ (other * step) for other in (self.misses(first.held_out), step)
        )
        share = np.clip(gain.sum() / (length.sum() + 1e-30), 0, 1)
        kernel, bias, held_out = (
            a + share * (b - a) for a, b in zip(first[:3], second[:3], strict=True)
        )
        return Ridge(kernel, bias, held_out, first.strength)


def inputs_and_ridge(
    raw: np.ndarray, plain: Schema, task: RidgeTask, target: Target, n_bins: int
) -> tuple[Schema, Ridge, RidgeTask]:
    """Return the inputs, a ridge on their values alone, and the task with that ridge's weights.

    Far values count as outliers, unless a straight line plainly goes on through them.
    """
    fenced = learn_inputs(raw, plain, n_bins)
    task, fitted = task.robustly(target, lambda task: task.straight_ridge(fenced, raw))
    if target.is_least_squares:
        unfenced = learn_inputs(raw, plain, n_bins, fence=np.inf)
        if not np.array_equal(unfenced.mean, fenced.mean):
            rival = task.straight_ridge(unfenced, raw)
            if task.error(rival.held_out) < recipe.LONG_TAIL * task.error(fitted.held_out):
                return unfenced, rival, task
    return fenced, fitted, task


def _ridges(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the kernel, the bias and the rows' leverages, for each of the strengths, which come
    last.
    """
    mean, level = (np.average(values, axis=0, weights=weights) for values in (x, y))
    scaled, is_tall = (x - mean) * np.sqrt(weights)[:, None], len(x) >= x.shape[1]
    path = RidgePath(scaled.T @ scaled if is_tall else scaled @ scaled.T, len(x))
    axes = path.axes if is_tall else scaled.T @ path.axes / np.sqrt(path.sizes.clip(1e-9))
    rotated, shrinks = scaled @ axes, path.shrinks
    kernels = axes @ (shrinks[:, :, None] * (rotated.T @ ((y - level) * np.sqrt(weights)[:, None])))
    leverages = shrinks @ np.square(rotated).T + weights / weights.sum()
    return kernels, (level - mean @ kernels)[:, None], leverages[:, :, None], path.strengths


def with_trends(
    schema: Schema, network: Network, slopes: np.ndarray, raw: np.ndarray, distance: float
) -> tuple[Schema, Network]:
    """Follow the `slopes` for `distance` standard deviations beyond each end that had no outliers.

    They then fade back, so that a wild value counts as the end of the range. That is
    2 clip(near) − clip(far) − clip(range), with two more inputs a column.
    """
    assert network.skip is not None
    inputs = np.flatnonzero(slopes.any(axis=1) & (schema.level == NUMERIC))
    values, slopes = schema.take(inputs), slopes[inputs]
    x = replace(values, clip=np.inf).encode(raw[:, schema.source[inputs]])
    is_clean = np.abs([x.min(axis=0), x.max(axis=0)] - values.limits) < 1e-6
    margins = distance * x.clip(*values.limits).std(axis=0) * is_clean * np.c_[[-1, 1]]
    near, far = (replace(values, clip=values.limits + times * margins) for times in (1, 2))
    schema, order = Schema.joined([schema, near, far])
    skip = np.r_[network.skip, 2 * slopes, -slopes]
    skip[inputs] -= slopes
    first = np.pad(network.kernels[0], ((0, 2 * len(inputs)), (0, 0)))
    return schema, replace(network.with_first_kernel(first), skip=skip).narrowed(order)

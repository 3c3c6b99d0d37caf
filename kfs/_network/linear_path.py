"""The final model's linear path: ridge regressions, in closed form."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kfs._core import recipe
from kfs._core.model import Network
from kfs._core.schema import NUMERIC, Schema
from kfs._encoding.bins import value_inputs


class Ridge(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray  # each row's prediction, from all the other rows


class RidgeTask(NamedTuple):
    """Centred targets, and how rows are held out: by `folds`, or one at a time."""

    y: np.ndarray
    weights: np.ndarray
    folds: np.ndarray | None

    def error(self, predictions: np.ndarray | float) -> float:
        return float(np.mean(self.weights @ np.square(self.y - predictions)) / len(self.y)) + 1e-12

    def ridge(self, x: np.ndarray) -> Ridge:
        """The ridge whose held-out predictions are best. `RidgeCV` is too slow for the curve."""
        if min(x.shape) > recipe.LARGEST_RIDGE:
            return Ridge(np.zeros((x.shape[1], self.y.shape[1])), 0 * self.y[0], 0 * self.y)
        kernels, biases, leverages = _ridges(x, self.y, self.weights)
        held_out = self.y - (self.y - x @ kernels - biases) / (1 - leverages).clip(1e-9)
        for fold in np.unique(() if self.folds is None else self.folds):
            if (seen := self.folds != fold).any():
                others, their_biases, _ = _ridges(x[seen], self.y[seen], self.weights[seen])
                held_out[:, ~seen] = x[~seen] @ others + their_biases
        best = np.argmin(list(map(self.error, held_out)))
        return Ridge(kernels[best], biases[best, 0], held_out[best])

    def straight_ridge(self, schema: Schema, raw: np.ndarray) -> Ridge:
        """A ridge that reads the columns' values alone."""
        values = np.flatnonzero(value_inputs(schema))
        kernel = np.zeros((len(schema.column), self.y.shape[1]))
        fitted = self.ridge(schema.take(values).encode(raw))
        kernel[values] = fitted.kernel
        return fitted._replace(kernel=kernel)

    def blend(self, first: Ridge, second: Ridge) -> Ridge:
        """The mixture of the two whose held-out predictions are best."""
        step = second.held_out - first.held_out
        gain, length = (self.weights @ (other * step) for other in (self.y - first.held_out, step))
        share = np.clip(gain.sum() / (length.sum() + 1e-30), 0, 1)
        return Ridge(*(a + share * (b - a) for a, b in zip(first, second, strict=True)))


def _ridges(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """The kernel, the bias and the rows' leverages, for each strength along the first axis."""
    mean, level = (np.average(values, axis=0, weights=weights) for values in (x, y))
    scaled, is_tall = (x - mean) * np.sqrt(weights)[:, None], len(x) >= x.shape[1]
    sizes, axes = np.linalg.eigh(scaled.T @ scaled if is_tall else scaled @ scaled.T)
    axes = axes if is_tall else scaled.T @ axes / np.sqrt(sizes.clip(1e-9))
    rotated, shrinks = scaled @ axes, 1 / (sizes + len(x) * np.geomspace(*recipe.RIDGES)[:, None])
    kernels = axes @ (shrinks[:, :, None] * (rotated.T @ ((y - level) * np.sqrt(weights)[:, None])))
    leverages = shrinks @ np.square(rotated).T + weights / weights.sum()
    return kernels, (level - mean @ kernels)[:, None], leverages[:, :, None]


def with_trends(
    schema: Schema, network: Network, slopes: np.ndarray, raw: np.ndarray, reach: float
) -> tuple[Schema, Network]:
    """Follow the `slopes` for `reach` standard deviations beyond each end that had no outliers.

    They then fade back, so that a wild value counts as the end of the range. That is
    2 clip(near) − clip(far) − clip(range), with two more inputs a column.
    """
    assert network.skip is not None
    inputs = np.flatnonzero(slopes.any(axis=1) & (schema.level == NUMERIC))
    values, slopes = schema.take(inputs), slopes[inputs]
    x = replace(values, clip=np.inf).encode(raw[:, schema.source[inputs]])
    is_clean = np.abs([x.min(axis=0), x.max(axis=0)] - values.limits) < 1e-6
    margins = reach * x.clip(*values.limits).std(axis=0) * is_clean * np.c_[[-1, 1]]
    near, far = (replace(values, clip=values.limits + times * margins) for times in (1, 2))
    schema, order = Schema.joined([schema, near, far])
    skip = np.r_[network.skip, 2 * slopes, -slopes]
    skip[inputs] -= slopes
    first = np.pad(network.kernels[0], ((0, 2 * len(inputs)), (0, 0)))
    return schema, replace(network.with_first_kernel(first), skip=skip).narrowed(order)

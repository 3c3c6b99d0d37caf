"""The final model's inputs: each column's value without its outliers, its bins and its gaps."""

from dataclasses import replace

import numpy as np

from kfs._core import recipe
from kfs._core.schema import GAP, NUMERIC, Schema


def learn_inputs(raw: np.ndarray, plain: Schema, fence: float = recipe.FENCE) -> Schema:
    """`raw` holds training rows of `plain.columns`. A numeric column's first input is its value."""
    is_number = plain.level == NUMERIC
    columns, numbers = plain.column[is_number], raw[:, plain.source[is_number]].astype(float)
    n_bins = min(recipe.BINS, recipe.MOST_BINS // max(len(columns), 1))
    low, high = _ranges(numbers, fence)
    numbers = numbers.clip(low, high)
    gaps = np.isnan(numbers)
    n_known = np.maximum((~gaps).sum(axis=0), 1)
    mean = np.nansum(numbers, axis=0) / n_known
    spread = np.sqrt(np.nansum(np.square(numbers - mean), axis=0) / n_known)
    spread = np.maximum(spread, (high - low) / recipe.MOST_RANGE)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=high - low > 1e-12 * np.abs(mean))
    parts = [_ramps(columns, low, high, mean, gain * (recipe.VALUE_GAIN if n_bins > 1 else 1))]
    for at in np.flatnonzero(gain * (n_bins > 1)):
        parts.append(_bins(columns[at], numbers[~gaps[:, at], at], n_bins))

    # A text column's levels together have a variance of 1, so that many can't drown the rest.
    levels = plain.take(np.flatnonzero(~is_number))
    variances = np.bincount(levels.source, levels.mean * (1 - levels.mean))[levels.source]
    parts.append(replace(levels, gain=variances.clip(recipe.MOST_RANGE**-2) ** -0.5, clip=np.inf))
    n_gaps = np.isnan(raw).sum(axis=0)
    gappy = np.flatnonzero((n_gaps > 1) & (n_gaps < len(raw)))
    level, gain = np.full(len(gappy), GAP), np.full(len(gappy), 2.0)
    parts.append(Schema(plain.columns[gappy], level, n_gaps[gappy] / len(raw), gain, np.inf))
    return Schema.joined(parts)[0]


def value_inputs(schema: Schema) -> np.ndarray:
    """The inputs that say what a column holds, without its bins and gaps."""
    return np.flatnonzero((np.diff(schema.column, prepend=-1) > 0) | (schema.level >= 0))


def _ranges(numbers: np.ndarray, fence: float) -> tuple[np.ndarray, np.ndarray]:
    """Each column's ends, less the values that lie `fence` times its middle 90% beyond that."""
    ordered, across = np.sort(numbers, axis=0), np.arange(numbers.shape[1])
    ordered[0] = np.nan_to_num(ordered[0])  # a column may be all gaps
    rises = np.diff(ordered, axis=0, prepend=-np.inf) > 0
    tails = []
    # The distinct values are counted too, or a column of mostly zeros would have no middle.
    for ranks in (np.cumsum(~np.isnan(ordered), axis=0), np.cumsum(rises, axis=0)):
        tail = (ranks[-1] + 18) // 20
        ends = (tail + 1, ranks[-1] - tail)
        tails.append([ordered[np.argmax(ranks >= end, axis=0), across] for end in ends])
    low, high = np.minimum(tails[0][0], tails[1][0]), np.maximum(tails[0][1], tails[1][1])
    margin = np.multiply(fence, high - low, out=np.full(len(low), np.inf), where=high > low)
    inside = np.where((ordered >= low - margin) & (ordered <= high + margin), ordered, np.nan)
    return np.fmin.reduce(inside), np.fmax.reduce(inside)


def _bins(column: int, values: np.ndarray, n_bins: int) -> Schema:
    """Piecewise-linear quantile bins, which together have a variance of 1.

    See Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep
    Learning".
    """
    edges = np.unique(np.quantile(values, np.linspace(0, 1, n_bins + 1)))
    # A far narrower bin is rounding among tied values, and its slope wouldn't survive float32.
    edges = edges[np.diff(edges, prepend=-np.inf) > 1e-4 * np.abs(edges)]
    low, high = (edges[:-1], edges[1:]) if len(edges) > 2 else (edges[:0], edges[:0])
    parts = values[:, None].clip(low, high)
    gain = 1 / (high - low) / np.linalg.norm(parts.std(axis=0) / (high - low))
    return _ramps(np.full(len(low), column), low, high, parts.mean(axis=0), gain)


def _ramps(
    columns: np.ndarray, low: np.ndarray, high: np.ndarray, mean: np.ndarray, gain: np.ndarray
) -> Schema:
    """Inputs that follow their columns from `low` to `high`, and are flat beyond."""
    limits = (np.array([low, high]) - mean) * gain
    return Schema(columns, np.full(len(columns), NUMERIC), mean, gain, limits)

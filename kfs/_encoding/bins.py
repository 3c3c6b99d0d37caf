"""Encode a column for a network, as its value without its outliers, its bins and its gaps."""

from dataclasses import replace

import numpy as np

from kfs._core import recipe
from kfs._core.schema import GAP, NUMERIC, Schema


def learn_inputs(
    raw: np.ndarray, plain: Schema, n_bins: int, fence: float = recipe.FENCE
) -> Schema:
    """`raw` holds training rows of `plain.columns`. A numeric column's first input is its value."""
    is_number = plain.level == NUMERIC
    columns, ordered = plain.column[is_number], np.sort(raw[:, plain.source[is_number]], axis=0)
    ordered[0] = np.nan_to_num(ordered[0])  # a column may be all gaps
    low, high = _ranges(ordered, fence)
    ordered = ordered.clip(low, high).astype(float)
    mean, spread = _moments(ordered)
    spread = np.maximum(spread, (high - low) / recipe.MOST_RANGE)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=high - low > 1e-12 * np.abs(mean))
    parts = [_ramps(columns, low, high, mean, gain)]
    if n_bins > 1:
        parts = [parts[0].scaled(recipe.VALUE_GAIN), *_bins(columns, ordered, high, n_bins)]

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
    """Return a mask of the inputs that say what a column holds, without its bins and gaps."""
    return (np.diff(schema.column, prepend=-1) > 0) | (schema.level >= 0)


def _ranges(ordered: np.ndarray, fence: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's ends, less the values that lie `fence` times its middle 90%
    beyond that.
    """
    tails, across = [], np.arange(ordered.shape[1])
    # The distinct values are counted too, or a column of mostly zeros would have no middle.
    for counted in (~np.isnan(ordered), np.diff(ordered, axis=0, prepend=-np.inf) > 0):
        ranks = np.cumsum(counted, axis=0, dtype="i4")
        tail = (ranks[-1] + 18) // 20
        ends = (tail + 1, ranks[-1] - tail)
        tails.append([ordered[(ranks < end).sum(axis=0), across] for end in ends])
    low, high = np.minimum(tails[0][0], tails[1][0]), np.maximum(tails[0][1], tails[1][1])
    margin = np.multiply(fence, high - low, out=np.full(len(low), np.inf), where=high > low)
    first, last = (ordered < low - margin).sum(axis=0), (ordered <= high + margin).sum(axis=0) - 1
    return ordered[first, across], ordered[last, across]


def _bins(columns: np.ndarray, ordered: np.ndarray, top: np.ndarray, n_bins: int) -> list[Schema]:
    """Return piecewise-linear quantile bins. A column's together have a variance of 1.

    See Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep
    Learning". A bin that tied values would leave empty reaches to the next value, so that a
    column of mostly zeros gets one for being there at all.
    """
    last, across = (~np.isnan(ordered)).sum(axis=0) - 1, np.arange(len(columns))
    edges = [ordered[0]]
    for share in np.arange(1, n_bins) / n_bins:
        # A far narrower bin is rounding among tied values, and wouldn't survive float32.
        n_tied = (ordered <= edges[-1] + 1e-4 * np.abs(edges[-1])).sum(axis=0)
        place = np.maximum(np.round(share * last).astype(int), n_tied)
        edges.append(ordered[np.minimum(place, last), across])
    low, high = np.array(edges), np.array([*edges[1:], top])
    means, spreads = zip(
        *(_moments(ordered.clip(*ends)) for ends in zip(low, high, strict=True)), strict=True
    )
    is_wide = high - low > 1e-4 * np.abs(low)
    is_wide &= is_wide.sum(axis=0) > 1  # a single bin repeats the value
    gains = np.divide(1, high - low, out=np.zeros_like(low), where=is_wide)
    gains /= np.linalg.norm(gains * spreads, axis=0) + 1e-30
    return [
        _ramps(columns, *each).take(np.flatnonzero(each[-1]))
        for each in zip(low, high, means, gains, strict=True)
    ]


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation of sorted columns, whose gaps come last."""
    if np.isnan(values[-1]).any():
        return np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    return values.mean(axis=0), values.std(axis=0)


def _ramps(
    columns: np.ndarray, low: np.ndarray, high: np.ndarray, mean: np.ndarray, gain: np.ndarray
) -> Schema:
    """Return inputs that follow their columns from `low` to `high`, and are flat beyond."""
    limits = (np.array([low, high]) - mean) * gain
    return Schema(columns, np.full(len(columns), NUMERIC), mean, gain, limits)

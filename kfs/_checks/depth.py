"""Measure the depth of counts or intensities: how much of everything each row has."""

from collections.abc import Collection

import numpy as np
from scipy import sparse, stats

from kfs._checks.profiles import (
    affordable_rows,
    open_columns,
    ranks,
    read_columns,
    target_scores,
    wide_sample,
)
from kfs._core.counts import MILLION
from kfs._core.dataset import Dataset
from kfs._core.matrix import blocks, sample_rows

FEWEST_COUNTS, FEWEST_INTENSITIES = 25, 100  # columns
RISING = 0.75  # the share of the commonest columns that rise with the others' total
MOST_MARKERS = 20


def depth(data: Dataset, covariates: Collection[int] = ()) -> np.ndarray | None:
    """Return each row's total, if the columns are amounts of one kind.

    An abundant marker would pass for depth, so a column is left out if its share of the total
    follows the target. Where only the depth differs, none does.
    """
    most = affordable_rows(data, 100, 1000, cells=400_000)
    rows = sample_rows(data.n_rows, most, np.random.default_rng(0))
    columns = np.array(data.counted, int)
    if data.totals is None:
        text = [at for at, name in enumerate(data.names) if name in data.categories]
        columns = open_columns(data, [*covariates, *text])
        if 10 * len(set(text) - {*covariates, *data.excluded}) > len(columns):
            return None
    sampled, x = wide_sample(data.X, rows, columns)
    x = _amounts(data, rows, x)
    if data.totals is None:
        if (is_amount := _are_amounts(x)) is None or not _rise_together(x[:, is_amount]):
            return None
        columns = columns[~np.isin(columns, sampled[~is_amount])]
        sampled, x = sampled[is_amount], x[:, is_amount]
    every, totals = np.arange(data.n_rows), data.totals
    if totals is None:
        totals = np.concatenate([_row_sums(block) for block in blocks(data.X, every, columns)])
    markers = sampled[_markers(x, totals[rows], target_scores(data.target, rows))]
    own = _amounts(data, every, read_columns(data.X, every, markers))
    return (totals - own.sum(axis=1)).clip(0)


def _amounts(data: Dataset, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    x = np.where(np.isnan(x), 0, x)
    return x if data.totals is None else np.expm1(x) * data.totals[rows, None] / MILLION


def _are_amounts(x: np.ndarray) -> np.ndarray | None:
    """Mask the columns of counts or of raw intensities, if nearly all columns are such."""
    is_positive = x.min(axis=0) >= 0
    is_count = is_positive & (np.floor(x) == x).all(axis=0)
    if is_count.sum() >= max(FEWEST_COUNTS, 0.9 * x.shape[1]):
        # Ratings and genotypes are whole numbers too, but many columns reach one ceiling.
        largest = x.max(axis=0)[is_count]
        return None if np.mean(largest == largest.max()) > max(0.1, 2 / len(largest)) else is_count
    if is_positive.sum() >= max(FEWEST_INTENSITIES, 0.99 * x.shape[1]):
        means = x.mean(axis=0)[is_positive]  # logs and spectra are not so uneven
        return is_positive if means.mean() > 1.3 * np.median(means) else None
    return None


def _rise_together(x: np.ndarray) -> bool:
    """Tell whether the columns share a depth. Ages, minutes and flags in one table don't."""
    commonest = np.argsort(-np.count_nonzero(x, axis=0), kind="stable")[: max(x.shape[1] // 2, 1)]
    own = x[:, commonest]
    products = (ranks(own) - 0.5) * (ranks(x.sum(axis=1, keepdims=True) - own) - 0.5)
    is_flag = (own == own.max(axis=0)).sum(axis=0) == np.count_nonzero(own, axis=0)
    return bool(np.mean((products.sum(axis=0) > 0) & ~is_flag) > RISING)


def _row_sums(block: np.ndarray | sparse.csr_array) -> np.ndarray:
    if isinstance(block, np.ndarray):
        return np.nansum(block, axis=1, dtype=float)
    rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    return np.bincount(rows, np.nan_to_num(block.data), block.shape[0])


def _markers(x: np.ndarray, totals: np.ndarray, y: np.ndarray) -> list[int]:
    """Return one at a time, since one marker's rise lowers the shares of all the other columns."""
    abundant = np.argsort(-x.sum(axis=0), kind="stable")[: 5 * MOST_MARKERS].tolist()
    least = stats.norm.isf(0.001 / len(abundant) / max(y.shape[1], 1))
    found: list[int] = []
    while y.shape[1] and len(found) < min(MOST_MARKERS, x.shape[1] // 3):
        # What a column has over its share, which varies less in a shallow row.
        own = x[:, abundant]
        excess = (own - np.outer(totals, own.sum(axis=0) / (totals.sum() or 1))) / np.sqrt(
            totals + 1
        )[:, None]
        moved = y.T @ excess
        z = np.abs(moved / np.sqrt(np.square(y).T @ np.square(excess) + 1e-30)).max(axis=0)
        if z.max() < least:
            break
        at = int(np.where(z >= least, np.abs(moved).max(axis=0), 0).argmax())
        found.append(abundant.pop(at))
        totals = (totals - x[:, found[-1]]).clip(0)
    return found

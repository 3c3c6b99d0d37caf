"""Learn the schema that fills, scales and codes every column."""

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from kfs._core import recipe
from kfs._core.dataset import Dataset
from kfs._core.matrix import blocks
from kfs._core.schema import NUMERIC, Schema


def learn_schema(data: Dataset, rows: np.ndarray) -> Schema:
    """Learn every column's statistics from these rows alone."""
    n_levels = np.array([len(data.categories.get(name, ())) for name in data.names])
    text = np.flatnonzero(n_levels)
    counts = [np.zeros(n) for n in n_levels[text]]
    scaler = StandardScaler(with_mean=False)
    for block in blocks(data.X, rows, np.arange(len(data.names))):
        with np.errstate(invalid="ignore", divide="ignore"):  # a column may be all gaps
            _update(scaler, block)
        for count, position in zip(counts, text, strict=True):
            codes = np.asarray(block[:, position])
            count += np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(count))

    column = np.repeat(np.arange(len(n_levels)), np.maximum(n_levels, 1))
    level = np.full(len(column), NUMERIC)
    mean, variance = np.nan_to_num(scaler.mean_)[column], np.nan_to_num(scaler.var_)[column]
    for count, start in zip(counts, np.searchsorted(column, text), strict=True):
        share, inputs = count / max(count.sum(), 1), slice(start, start + len(count))
        level[inputs], mean[inputs] = np.arange(len(count)), share
        variance[inputs] = share * (1 - share)
    spread = np.sqrt(variance)
    varies = spread > 1e-12 * np.abs(mean)  # less is rounding in the mean
    varies &= ~np.isin(column, data.excluded)
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    return Schema(column, level, mean, gain, recipe.CLIP)


def varying_columns(data: Dataset) -> np.ndarray:
    return learn_schema(data, np.arange(data.n_rows)).varying


def _update(scaler: StandardScaler, block: np.ndarray | sparse.csr_array) -> None:
    scaler.partial_fit(block.astype(np.float64, copy=False))
    # A column that has had only gaps so far gets NaN, which would spoil every later block.
    scaler.mean_, scaler.var_ = np.nan_to_num(scaler.mean_), np.nan_to_num(scaler.var_)

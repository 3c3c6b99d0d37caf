"""Measure how much of the target each input explains on its own."""

import numpy as np
from scipy.stats import chi2

from kfs._core.dataset import Matrix
from kfs._core.matrix import blocks
from kfs._core.schema import Schema


def explained_variance(
    X: Matrix, rows: np.ndarray, schema: Schema, basis: np.ndarray
) -> np.ndarray:
    """Return, for each standardised input, the variance that the targets' `basis` explains in it.

    The second row has the same for its distance from its mean, which shows a U-shaped effect.
    That is 0 unless it is more than chance gives among all the columns.
    """
    is_level, n_rows = schema.level >= 0, len(basis)
    numbers, levels = (schema.take(np.flatnonzero(mask)) for mask in (~is_level, is_level))
    products, start = np.zeros((2, len(is_level), basis.shape[1])), 0
    for raw in blocks(X, rows, schema.columns):
        part, start = basis[start : start + raw.shape[0]], start + raw.shape[0]
        if not isinstance(raw, np.ndarray):  # the basis sums to 0, so what a zero gives drops out
            products += [schema.encode_sparse(raw, f).T @ part for f in (np.positive, np.abs)]
            continue
        if is_level.any():
            codes = raw[:, np.searchsorted(schema.columns, levels.columns)]
            products[0, is_level] += _level_products(levels, codes, part)
            raw = raw[:, np.searchsorted(schema.columns, numbers.columns)]
        x = numbers.encode(raw)
        products[:, ~is_level] += x.T @ part, np.abs(x).T @ part
    straight, bent = np.square(products).sum(axis=2) / n_rows
    by_chance = chi2.isf(0.05 / X.shape[1], max(basis.shape[1], 1)) / n_rows
    return np.array([straight, bent * (bent > (1 - 2 / np.pi) * by_chance)])


def orthonormal(signal: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a basis for the weighted, centred targets."""
    basis, sizes, _ = np.linalg.svd(signal * weights[:, None], full_matrices=False)
    return basis[:, sizes > 1e-5 * sizes[0]].astype("f4")


def _level_products(levels: Schema, codes: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return `levels.encode(codes).T @ basis`, without a column for every level."""
    products = np.empty((len(levels.column), basis.shape[1]))
    for position, column in enumerate(codes.T):
        inputs, known = levels.source == position, ~np.isnan(column)
        seen = column[known].astype(int)
        sums = np.zeros((max(seen.max(initial=0), levels.level[inputs].max()) + 1, basis.shape[1]))
        np.add.at(sums, seen, basis[known])
        products[inputs] = sums[levels.level[inputs]] - np.outer(
            levels.mean[inputs], sums.sum(axis=0)
        )
    return products * levels.gain[:, None]

"""Read rows and columns from a dense, sparse or streamed table in one way."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from kfs._core.dataset import Matrix
from kfs._core.errors import InputError

BLOCK_CELLS = 4_000_000
_LARGEST = 1e100  # sums of squares must neither overflow nor vanish


def blocks(
    X: Matrix, rows: np.ndarray, columns: np.ndarray
) -> Iterator[np.ndarray | sparse.csr_array]:
    """Yield `X[rows, columns]` in consecutive blocks of rows. Both indices are ascending.

    They are of bounded size, and those of a sparse table are sparse.
    """
    if isinstance(X, sparse.csr_array):
        for part in row_slices(len(rows), X.nnz // max(X.shape[0], 1)):
            yield X[rows[part]] if len(columns) == X.shape[1] else X[rows[part]][:, columns]
    elif isinstance(X, np.ndarray):
        for part in row_slices(len(rows), len(columns)):
            yield X[rows[part]] if len(columns) == X.shape[1] else X[np.ix_(rows[part], columns)]
    else:
        start = 0
        for block in X.blocks(columns):
            first, last = np.searchsorted(rows, [start, start + len(block)])
            if last > first:
                yield block[rows[first:last] - start]
            if last == len(rows):
                return
            start += len(block)


def dense_blocks(X: Matrix, rows: np.ndarray, columns: np.ndarray) -> Iterator[np.ndarray]:
    """Work like `blocks`, with sparse rows made dense a few at a time."""
    for block in blocks(X, rows, columns):
        if isinstance(block, np.ndarray):
            yield block
        else:
            yield from (block[part].toarray() for part in row_slices(*block.shape))


def read(X: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a part of the table that is small enough to hold, as a dense array."""
    return np.concatenate(list(dense_blocks(X, rows, columns)))


def sample_rows(n_rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return ascending positions of all the rows, or of `most` random ones."""
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def row_slices(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Return consecutive rows of so many columns, a block's worth at a time."""
    height = max(1, BLOCK_CELLS // max(1, n_columns))
    return (slice(start, start + height) for start in range(0, n_rows, height))


def refuse_extremes(X: np.ndarray | sparse.csr_array, names: Sequence[str]) -> None:
    """Refuse a column with a huge value, or with nothing but tiny ones."""
    if isinstance(X, np.ndarray):
        sizes = np.fmax(np.fmax.reduce(X, initial=0), -np.fmin.reduce(X, initial=0)).astype(float)
    else:
        np.fmax.at(sizes := np.zeros(X.shape[1]), X.indices, np.abs(X.data, dtype=float))
    is_extreme = (sizes > _LARGEST) | ((sizes > 0) & (sizes < 1 / _LARGEST))
    for column in np.flatnonzero(is_extreme).tolist():
        raise InputError(
            f"The values in column {names[column]!r} reach {sizes[column]:.3g} in size, and kfs "
            f"works between {1 / _LARGEST:g} and {_LARGEST:g}. Rescale it or take its logarithm."
        )

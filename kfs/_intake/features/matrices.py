"""Turn columns whose coding is known into a dense, sparse or streamed matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kfs._core.dataset import Matrix
from kfs._core.errors import InputError
from kfs._intake.columns import Coding, Column, gap_numbers
from kfs._intake.formats.parquet import ParquetTable
from kfs._intake.tables.table import ABSENT, Table

Unseen: TypeAlias = dict[str, dict[str, None]]  # by column, the levels that became gaps


@dataclass(frozen=True)
class ParquetStream:
    """This is the `Stream` of a large Parquet table."""

    table: ParquetTable
    positions: np.ndarray  # ABSENT for a column that the file lacks
    coded: Sequence[Coding]
    keep: np.ndarray | None = None  # a mask of the file's rows

    @property
    def shape(self) -> tuple[int, int]:
        n_rows = self.table.n_rows if self.keep is None else int(self.keep.sum())
        return n_rows, len(self.positions)

    def blocks(self, columns: np.ndarray, unseen: Unseen | None = None) -> Iterator[np.ndarray]:
        distinct, order = np.unique(columns, return_inverse=True)
        is_present = self.positions[distinct] != ABSENT
        present, coded = distinct[is_present], [self.coded[at] for at in distinct[is_present]]
        for batch in self.table.batches(self.positions[present].tolist() or [0]):
            block = encode(batch, range(len(present)), coded, {} if unseen is None else unseen)
            block = widened(block, is_present)
            if self.keep is not None:
                block = block[self.keep[batch.first_row : batch.first_row + batch.n_rows]]
            if block.shape[0]:
                yield np.asarray(block.take(order, axis=1), dtype=np.float64)

    def portable(self) -> "ParquetStream":
        return replace(self, table=self.table.portable())


def read_matrix(
    table: Table,
    positions: Sequence[int],
    coded: Sequence[Coding],
    keep: np.ndarray,
    unseen: Unseen,
) -> tuple[Matrix, np.ndarray]:
    """Return the kept rows, and how many gaps each column has. An `ABSENT` one has only gaps."""
    if not (isinstance(table, ParquetTable) and table.is_streamed(len(positions))):
        is_present = np.not_equal(positions, ABSENT)
        positions, coded = list(compress(positions, is_present)), list(compress(coded, is_present))
        return kept_rows(widened(encode(table, positions, coded, unseen), is_present), keep)
    stream = ParquetStream(table, np.array(positions), coded, None if keep.all() else keep)
    # This pass also finds a bad value or a damaged page now, and not an hour into training.
    n_gaps = np.zeros(len(positions), dtype=np.int64)
    for block in stream.blocks(np.arange(len(positions)), unseen):
        n_gaps += count_gaps(block)
    return stream, n_gaps


def encode(
    table: Table, positions: Sequence[int], coded: Sequence[Coding], unseen: Unseen
) -> np.ndarray | sparse.csr_array:
    if table.holds_codes:
        coded = [Coding(c.levels and [*map(str, range(len(c.levels)))], c.unit) for c in coded]
    is_coded = np.array([coding.levels is not None for coding in coded], dtype=bool)
    X, left = plain_numbers(table, positions, is_coded)
    columns = {index: table.column(positions[index]) for index in left}
    for index, values in encode_columns(columns, coded, unseen).items():
        X[:, index] = values
    return X


def encode_columns(
    columns: Mapping[int, Column], coded: Sequence[Coding], unseen: Unseen
) -> dict[int, np.ndarray]:
    """Return each column by the coding at its key."""
    encoded = {}
    for index, column in columns.items():
        encoded[index], new = coded[index].apply(column)
        if new:
            unseen.setdefault(column.name, {}).update(dict.fromkeys(new))
    return encoded


def plain_numbers(
    table: Table, positions: Sequence[int], is_coded: np.ndarray
) -> tuple[np.ndarray | sparse.csr_array, list[int]]:
    """Return the fast path's matrix, and which of its columns are left to read as a `Column`."""
    X, is_text = table.numbers(positions)
    values = X if isinstance(X, np.ndarray) else X.data
    if gaps := gap_numbers(table.na, values.dtype):
        values[np.isin(values, gaps)] = np.nan
    if not isinstance(X, np.ndarray):
        if is_coded.any():
            raise InputError(f"{table.source} is sparse, so it can't hold categories.")
        return X, X.indices[np.isinf(values)][:1].tolist()  # to be refused, naming the row
    X = X.astype(np.float64, copy=False) if is_text.any() else X
    return X, np.flatnonzero(is_text | is_coded | np.isinf(X).any(axis=0)).tolist()


def widened(X: Any, is_present: np.ndarray) -> Any:
    """Put empty columns in place of the absent ones."""
    if is_present.all():
        return X
    shape = X.shape[0], len(is_present)
    if sparse.issparse(X):
        return sparse.csr_array((X.data, np.flatnonzero(is_present)[X.indices], X.indptr), shape)
    wide = np.full(shape, np.nan, X.dtype)
    wide[:, is_present] = X
    return wide


def kept_rows(X: np.ndarray | sparse.csr_array, keep: np.ndarray) -> tuple[Matrix, np.ndarray]:
    X = X if keep.all() else X[np.flatnonzero(keep)]
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X, count_gaps(X)


def count_gaps(X: np.ndarray | sparse.csr_array) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return np.isnan(X).sum(axis=0)
    return np.bincount(X.indices[np.isnan(X.data)], minlength=X.shape[1])

"""These tables have typed Arrow columns, as Parquet gives them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from kfs._intake.tables.grid import Grid
from kfs._intake.tables.table import Table


@dataclass(kw_only=True, eq=False)
class ArrowTable(Table):
    data: pa.Table | pa.RecordBatch
    first_row: int = 0  # where this block starts in its file

    def place(self, row: int) -> str:
        return super().place(self.first_row + row)

    def values(self, position: int) -> pd.Series:
        return to_series(self.data.column(position))

    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        columns = [self.data.column(int(position)) for position in positions]
        is_text = np.array([not _is_number(column.type) for column in columns], dtype=bool)
        is_narrow = all(_fits_float32(column.type) for column in columns)
        matrix = np.empty((len(columns), self.n_rows), np.float32 if is_narrow else np.float64)
        for index, column in enumerate(columns):
            matrix[index] = np.nan if is_text[index] else column.to_numpy(zero_copy_only=False)
        return np.ascontiguousarray(matrix.T), is_text


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)


def _fits_float32(kind: pa.DataType) -> bool:
    return not _is_number(kind) or kind == pa.float32() or kind.bit_width <= 16


def to_series(column: pa.Array | pa.ChunkedArray) -> pd.Series:
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.string()).cast(pa.float64())
    # Nullable integers keep ids above 2**53 exact, where floats would merge them.
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return column.to_pandas(types_mapper=nullable.get if column.null_count else None)


def as_grid(table: ArrowTable) -> Grid:
    """Return the same table as text, with its row names first, so that it can be transposed."""
    order = sorted(range(len(table.names)), key=lambda position: position != table.row_names)
    texts = [table.data.column(at).cast(pa.large_string()).combine_chunks() for at in order]
    index = np.arange(len(order) * table.n_rows).reshape(len(order), table.n_rows).T.ravel()
    cells = pa.concat_arrays(texts).take(index).fill_null("")
    names, lines = [table.names[position] for position in order], np.arange(table.n_rows) + 1
    ids = None if table.row_names is None else 0
    return Grid(
        table.source, names, len(lines), row_names=ids, na=table.na, cells=cells, lines=lines
    )

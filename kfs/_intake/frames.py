"""Read the columns of any library's data frame, under the names that they would have in a file."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import pandas as pd
import pyarrow as pa

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.columns import Column


def as_pandas(rows: Any) -> pd.DataFrame | None:
    """Return a frame of any library as one of pandas, or None for what isn't a frame."""
    if isinstance(rows, pd.DataFrame):  # whose labels may repeat, which narwhals refuses
        return rows
    rows = pa.table(rows) if isinstance(rows, pa.RecordBatch) else rows
    frame = nw.from_native(rows, eager_only=True, pass_through=True)
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else None


def is_unnamed(frame: pd.DataFrame) -> bool:
    """Return True for the 0, 1, 2, … that pandas gives the columns of an array."""
    labels = frame.columns
    return labels.dtype.kind in "iu" and labels.equals(pd.RangeIndex(len(labels)))


def frame_names(frame: pd.DataFrame) -> tuple[str, ...]:
    """Return the names that the columns would have in a file: the label 400 is `"400"`."""
    if is_unnamed(frame):
        return tuple(cells.positional_names(frame.shape[1]))
    labels = frame.columns.astype(str) if frame.columns.dtype.kind in "fM" else frame.columns
    given = [str(label) for label in labels]
    tidy = [cells.to_text(name) for name in given]
    names = zip(given, tidy, cells.distinct_names(tidy), strict=True)
    return tuple(label if name == distinct else distinct for label, name, distinct in names)


def frame_column(frame: pd.DataFrame, position: int, name: str, na: Sequence[str] = ()) -> Column:
    def place(row: int) -> str:
        return f"Row {frame.index[row]}"

    values = frame.iloc[:, position]
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, in column {name!r}.")
    return Column(name, values, place, na=tuple(na), from_file=False)

"""DataFrames as matrices, by the same rules as files."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from kfs._core.errors import InputError
from kfs._readers import cells
from kfs._readers.columns import Column, unseen_warning


def frame_names(frame: pd.DataFrame) -> tuple[str, ...]:
    """Distinct column names. The integers that pandas gives unnamed columns become `x0, x1, …`."""
    prefix = "x" if frame.columns.dtype.kind in "iu" else ""
    return tuple(cells.distinct_names([f"{prefix}{label}" for label in frame.columns.tolist()]))


def frame_column(frame: pd.DataFrame, position: int, name: str, na: Sequence[str] = ()) -> Column:
    def place(row: int) -> str:
        return f"Row {frame.index[row]}"

    values = frame.iloc[:, position]
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported, in column {name!r}.")
    return Column(name, values, place, na=tuple(na), from_file=False)


def encode(column: Column, levels: Sequence[str] | None) -> np.ndarray:
    """Numbers, or positions in `levels`. An unseen level is a gap, with a warning."""
    if levels is None:
        return column.numbers()
    codes, unseen = column.codes(levels)
    if unseen:
        warnings.warn(unseen_warning(column.name, unseen), stacklevel=4)
    return codes


def frame_to_matrix(
    frame: pd.DataFrame, categories: Mapping[str, Sequence[str]] | None = None
) -> tuple[np.ndarray, tuple[str, ...], dict[str, tuple[str, ...]], dict[str, str]]:
    """Return `X, names, categories, set_aside`, with every column in its place.

    A column of dates, ids or free text is all NaN, and `set_aside` says why. Given `categories`,
    only those columns are coded, and any other column that isn't numbers is set aside.
    """
    names = frame_names(frame)
    levels = {name: tuple(found) for name, found in (categories or {}).items()}
    dtypes = frame.dtypes.tolist()
    is_plain = np.array(
        [
            isinstance(dtype, np.dtype) and dtype.kind in "biuf" and name not in levels
            for name, dtype in zip(names, dtypes, strict=True)
        ],
        dtype=bool,
    )
    X = np.full(frame.shape, np.nan)
    X[:, is_plain] = frame.iloc[:, is_plain].to_numpy(dtype=np.float64)

    set_aside = {}
    for position in np.flatnonzero(~is_plain | np.isinf(X).any(axis=0)).tolist():
        name = names[position]
        column = frame_column(frame, position, name)
        if name in levels:
            X[:, position] = encode(column, levels[name])
        elif reason := column.why_no_feature():
            set_aside[name] = reason
        elif (found := column.levels()) is None or (categories is not None and column.is_numeric):
            X[:, position] = column.numbers(may_be_categories=categories is None)
        elif categories is None:
            levels[name] = found
            X[:, position] = encode(column, found)
        else:
            set_aside[name] = "text"
    return X, names, levels, set_aside

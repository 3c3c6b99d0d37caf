"""Data frames as matrices, by the same rules as files."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from kfs._core.dataset import Annotation
from kfs._core.errors import InputError
from kfs._readers import cells, ids
from kfs._readers.annotations import annotate
from kfs._readers.columns import ID, Coding, Column, unseen_warning


def as_pandas(rows: Any) -> pd.DataFrame | None:
    """A frame of any library as one of pandas, or None for what isn't a frame."""
    if isinstance(rows, pd.DataFrame):  # whose labels may repeat, which narwhals refuses
        return rows
    rows = pa.table(rows) if isinstance(rows, pa.RecordBatch) else rows
    frame = nw.from_native(rows, eager_only=True, pass_through=True)
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else None


def is_unnamed(frame: pd.DataFrame) -> bool:
    """True for the 0, 1, 2, … that pandas gives the columns of an array."""
    labels = frame.columns
    return labels.dtype.kind in "iu" and labels.equals(pd.RangeIndex(len(labels)))


def frame_names(frame: pd.DataFrame) -> tuple[str, ...]:
    """The names that the columns would have in a file: the label 400 is `"400"`."""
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


def encode(columns: Sequence[Column], coded: Sequence[Coding]) -> np.ndarray:
    """The columns as training read them. An unseen level is a gap, with a warning."""
    X = np.empty((len(columns[0].values), len(columns)))
    for index, (column, coding) in enumerate(zip(columns, coded, strict=True)):
        X[:, index], unseen = coding.apply(column)
        if unseen:
            warnings.warn(unseen_warning(column.name, unseen), stacklevel=4)
    return X


@dataclass
class FrameMatrix:
    """Every column in its place. One of dates, ids or free text is all NaN."""

    X: Any
    names: tuple[str, ...]
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    set_aside: dict[str, str] = field(default_factory=dict)  # column -> why
    annotations: dict[str, Annotation] = field(default_factory=dict)


def frame_to_matrix(frame: pd.DataFrame, kept: Collection[int] = ()) -> FrameMatrix:
    """Decide what each column is. Those in `kept` aren't taken for ids by their names."""
    names, dtypes = frame_names(frame), frame.dtypes.tolist()
    is_plain = np.array([isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes], dtype=bool)
    found = FrameMatrix(np.full(frame.shape, np.nan), names)
    found.X[:, is_plain] = frame.iloc[:, is_plain].to_numpy(dtype=np.float64)

    def column_at(position: int) -> Column:
        return frame_column(frame, position, names[position])

    declared = [at for at, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]
    id_columns = ids.id_columns(names, column_at, {*kept, *declared})
    reasons = {} if is_unnamed(frame) else ids.numeric_reasons(names, found.X)
    reasons = {at: why for at, why in reasons.items() if at not in kept}
    reasons |= dict.fromkeys(id_columns, ID)
    others = np.flatnonzero(~is_plain | np.isinf(found.X).any(axis=0)).tolist()
    for position in sorted({*reasons, *others}):
        column = column_at(position)
        if reason := reasons.get(position) or column.why_no_feature():
            found.set_aside[column.name], found.X[:, position] = reason, np.nan
            if annotation := annotate(column, reason):
                found.annotations[column.name] = annotation
        elif levels := column.levels():
            found.categories[column.name], found.X[:, position] = levels, column.codes(levels)[0]
        else:
            found.X[:, position] = column.numbers(may_be_categories=True)
            found.units |= {column.name: column.unit} if column.unit else {}
    found.annotations = _index_annotations(frame.index) | found.annotations
    return found


def _index_annotations(index: pd.Index) -> dict[str, Annotation]:
    if index.name is None and index.equals(pd.RangeIndex(len(index))):
        return {}
    levels = index.to_frame(index=False, allow_duplicates=True)
    names = cells.distinct_names(["index" if name is None else str(name) for name in index.names])
    found = {name: annotate(frame_column(levels, at, name), ID) for at, name in enumerate(names)}
    return {name: annotation for name, annotation in found.items() if annotation}

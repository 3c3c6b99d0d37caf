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
from kfs._readers import cells
from kfs._readers.columns import ID, Coding, Column, unseen_warning
from kfs._readers.features.learning import learn_features
from kfs._readers.features.matrices import widened
from kfs._readers.roles.annotations import annotate
from kfs._readers.roles.ids import named_id_columns
from kfs._readers.tables.table import Table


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


@dataclass(kw_only=True, eq=False)
class _FrameTable(Table):
    frame: pd.DataFrame

    @property
    def is_matrix(self) -> bool:
        return is_unnamed(self.frame)

    def values(self, position: int) -> pd.Series:
        return self.frame.iloc[:, position]

    def column(self, position: int) -> Column:
        return frame_column(self.frame, position, self.names[position])

    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        dtypes = self.frame.dtypes.to_numpy()[positions]
        is_plain = np.array([isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes], bool)
        X = np.full((self.n_rows, len(positions)), np.nan)
        X[:, is_plain] = self.frame.iloc[:, np.array(positions, int)[is_plain]].to_numpy(np.float64)
        return X, ~is_plain


def frame_to_matrix(frame: pd.DataFrame, kept: Collection[int] = ()) -> FrameMatrix:
    """Decide what each column is. Those in `kept` aren't taken for ids by their names."""
    names = frame_names(frame)
    table = _FrameTable("X", list(names), len(frame), frame=frame)
    declared = [at for at, d in enumerate(frame.dtypes) if isinstance(d, pd.CategoricalDtype)]
    reasons = dict.fromkeys(named_id_columns(table, {*kept, *declared}), ID)
    candidates = [position for position in range(len(names)) if position not in reasons]
    found = learn_features(table, candidates, np.ones(len(frame), bool), measured=kept)
    reasons = dict(sorted((reasons | found.set_aside).items()))
    X = widened(found.X, np.isin(np.arange(len(names)), found.positions))
    annotations = _index_annotations(frame.index)
    annotations |= {names[at]: annotate(table.column(at), why) for at, why in reasons.items()}
    return FrameMatrix(
        X,
        names,
        found.categories,
        found.units,
        {names[position]: why for position, why in reasons.items()},
        {name: annotation for name, annotation in annotations.items() if annotation},
    )


def _index_annotations(index: pd.Index) -> dict[str, Annotation | None]:
    if index.name is None and index.equals(pd.RangeIndex(len(index))):
        return {}
    levels = pd.DataFrame({at: index.get_level_values(at) for at in range(index.nlevels)})
    names = cells.distinct_names(["index" if name is None else str(name) for name in index.names])
    return {name: annotate(frame_column(levels, at, name), ID) for at, name in enumerate(names)}

"""Make tables of frames and arrays, so that the code which reads files reads them too."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.targets import Survival, Target
from kfs._intake import cells
from kfs._intake.blocks import joined_names
from kfs._intake.columns import Coding, Column, unseen_warning
from kfs._intake.features.matrices import Unseen, encode, widened
from kfs._intake.frames import as_pandas, frame_column, frame_names, is_unnamed
from kfs._intake.load import Loaded, dataset_of
from kfs._intake.options import ReadOptions
from kfs._intake.roles import targets
from kfs._intake.roles.labelled import Labelled, label
from kfs._intake.roles.places import Place, Roles
from kfs._intake.tables.long import refuse_long_frame
from kfs._intake.tables.table import ArrayTable, Table

# What a model from Python records of its table. The rest describes a file's layout.
_RECORDED = ("units", "roles", "id", "annotated", "spellings", "blocks")
BLOCKS = "kfs.blocks"  # in the attrs of a frame that was joined from several


@dataclass(kw_only=True, eq=False)
class FrameTable(Table):
    """It has a frame's columns, followed by the levels of its index if they name the rows."""

    frame: pd.DataFrame

    @property
    def n_candidates(self) -> int:
        return self.frame.shape[1]

    @property
    def is_matrix(self) -> bool:
        return not self.named

    def values(self, position: int) -> pd.Series:
        if position < self.n_candidates:
            return self.frame.iloc[:, position]
        return self.frame.index.get_level_values(position - self.n_candidates).to_series()

    def place(self, row: int) -> str:
        return f"Row {self.frame.index[row]}"

    def column(self, position: int) -> Column:
        values = self.values(position).to_frame().set_axis(self.frame.index)
        column = frame_column(values, 0, self.names[position], self.na)
        if self.decimal is None or pd.api.types.infer_dtype(column.values) != "string":
            return column
        # Training's `--decimal` settles numbers that are still text, unless they show their own.
        return replace(column, decimal=cells.find_decimal(column.distinct[1]) or self.decimal)

    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        dtypes = self.frame.dtypes.to_numpy()[np.array(positions, int)]
        is_plain = np.array([isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes], bool)
        X = np.full((self.n_rows, len(positions)), np.nan)
        X[:, is_plain] = self.frame.iloc[:, np.array(positions, int)[is_plain]].to_numpy(np.float64)
        return X, ~is_plain


def from_blocks(X: Any, y: Any = None, card: ModelCard | None = None) -> Any:
    """Join a dictionary of frames by index, in the order of `y`. Return anything else as given."""
    parts = (
        {str(block): as_pandas(each) for block, each in X.items()} if isinstance(X, Mapping) else {}
    )
    frames = {block: frame for block, frame in parts.items() if frame is not None}
    if not frames or len(frames) < len(parts):
        return X
    for block, frame in frames.items():
        if not frame.index.is_unique:
            raise InputError(
                f"The index of {block!r} repeats, and joins the blocks. Make it unique."
            )
    if len({len(frame) for frame in frames.values()}) > 1 and any(
        isinstance(f.index, pd.RangeIndex) for f in frames.values()
    ):
        raise InputError("The blocks differ in length. Give each its samples' ids as its index.")
    own = {block: frame_names(frame) for block, frame in frames.items()}
    names = joined_names(own, card.reader if card else {}, card.features if card else ())
    whole = pd.concat(
        [frame.set_axis(names[block], axis=1) for block, frame in frames.items()], axis=1
    )
    if isinstance(y, pd.Series | pd.DataFrame) and y.index.isin(whole.index).mean() > 0.5:
        whole = whole.reindex(y.index)
    whole.attrs[BLOCKS] = names if len(names) > 1 else {}
    return whole


def table_of(X: Any, source: str = "X") -> Table:
    """`X` is a frame of any library, an array or a sparse matrix."""
    if (frame := as_pandas(X)) is None:
        matrix = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
        if matrix.ndim < 2:
            raise InputError(
                f"Expected rows by columns, and got shape {matrix.shape}. Pass one row as [row]."
            )
        matrix = matrix.reshape(len(matrix), -1) if matrix.ndim > 2 else matrix  # images
        if matrix.dtype.kind in "biuf":
            names, n_rows = cells.positional_names(matrix.shape[1]), matrix.shape[0]
            return ArrayTable(
                source, names, n_rows, named=False, holds_codes=True, matrix=matrix, extras=[]
            )
        frame = pd.DataFrame(matrix)
    index, width = frame.index, frame.shape[1]
    is_plain = index.name is None and index.equals(pd.RangeIndex(len(index)))
    levels = [] if is_plain else ["id" if name is None else str(name) for name in index.names]
    return FrameTable(
        source,
        [*frame_names(frame), *levels],
        len(frame),
        named=not is_unnamed(frame),
        row_names=width if len(levels) == 1 else None,
        index=range(width, width + len(levels)),
        blocks=frame.attrs.get(BLOCKS, {}),
        frame=frame,
    )


def paired(data: Table, y: Any = None, **facts: Any) -> Roles:
    """Set the target and other `facts`, each with a value a row, beside the data.

    The facts are `groups`, `sites`, `time`, `sample_weight` and `by`. Any may name a column.
    """
    given = {role: each for role, each in ({"y": y} | facts).items() if each is not None}
    frames = {r: _frame(each, r, data) for r, each in given.items() if not isinstance(each, str)}
    labels = None
    if frames:
        joined = pd.concat(frames.values(), axis=1)
        joined = joined.set_axis(data.frame.index) if isinstance(data, FrameTable) else joined
        # Arithmetic keeps a series' name, so y's namesake may be another thing. Copies are checked.
        labels = FrameTable("y", list(joined), data.n_rows, named=False, frame=joined)
    places: dict[str, list[Place]] = {}
    for role, each in given.items():
        if not isinstance(each, str):
            assert labels is not None
            start = sum(frames[before].shape[1] for before in places if before in frames)
            places[role] = [Place(labels, start + at) for at in range(frames[role].shape[1])]
        elif data.named and (position := data.find(each)) is not None:
            places[role] = [Place(data, position)]
        else:
            raise InputError(f"{role} names the column {each!r}, which {data.source} doesn't have.")
        if role not in ("y", "by") and len(places[role]) > 1:
            raise InputError(f"{role} must hold one value for each of the {data.n_rows:,} rows.")
    site = places.get("sites", [None])[0]
    group, time, weight = (places.get(r, [None])[0] for r in ("groups", "time", "sample_weight"))
    roles = Roles(data, labels, places.get("y", []), group=group, time=time, weight=weight)
    return replace(roles, site=site, by=places.get("by", []), is_paired=True)


def kind_of(y: Any) -> type[Target]:
    """Guess the task as for a file. An event and a time, in that order, are survival."""
    roles = _alone(y)
    columns = [place.column() for place in roles.targets]
    if len(columns) == 2 and targets.is_survival(*columns):
        return Survival
    return targets.guess_kind(columns, [])


def truth_of(y: Any, task: str, weights: Any = None) -> Labelled:
    """Read the true values that an estimator is scored on."""
    return label(_alone(y, sample_weight=weights), ReadOptions(task=task), [], [])


def _alone(y: Any, **facts: Any) -> Roles:
    n_rows = y.shape[0] if hasattr(y, "shape") else len(np.asarray(y))
    return paired(table_of(np.empty((n_rows, 0))), y, **facts)


def load_in_memory(roles: Roles, options: ReadOptions) -> Loaded:
    """Read as a file is read, but leave every column in its place. One that is set aside is NaN."""
    refuse_long_frame(roles.data)
    loaded, table = dataset_of(roles, options), roles.data
    names = tuple(table.names[: table.n_candidates])
    is_feature = np.isin(np.arange(len(names)), loaded.positions)
    data = replace(loaded.dataset, X=widened(loaded.dataset.X, is_feature), names=names)
    data = replace(
        data,
        blocks={b: tuple(loaded.positions[at] for at in own) for b, own in data.blocks.items()},
    )
    unread = [name for name, is_read in zip(names, is_feature, strict=True) if not is_read]
    set_aside = {name: loaded.set_aside.get(name, "the target") for name in unread}
    reader = {key: loaded.reader[key] for key in _RECORDED if loaded.reader.get(key)}
    return replace(loaded, dataset=data, set_aside=set_aside, reader=reader)


def encoded(table: Table, positions: Sequence[int], coded: Sequence[Coding]) -> Any:
    """Return these columns as training read them. An unseen level is a gap, with a warning."""
    unseen = Unseen()
    X = encode(table, positions, coded, unseen)
    for name, levels in unseen.items():
        warnings.warn(unseen_warning(name, list(levels)), stacklevel=6)
    return X


def _frame(given: Any, role: str, data: Table) -> pd.DataFrame:
    if (frame := as_pandas(given)) is None:
        values = given.toarray() if sparse.issparse(given) else given
        values = values if isinstance(values, pd.Series | pd.Categorical) else _array(values, role)
        frame = pd.DataFrame(values).infer_objects()
    if len(frame) != data.n_rows:
        raise InputError(
            f"Found inconsistent numbers of samples: {data.source} has {data.n_rows:,} rows, and "
            f"{role} has {len(frame):,}."
        )
    if isinstance(given, pd.Series | pd.DataFrame) and isinstance(data, FrameTable):
        _refuse_other_order(data.frame.index, given.index, role)
    return frame.reset_index(drop=True).set_axis(_names(given, frame, role, data), axis=1)


def _array(values: Any, role: str) -> np.ndarray:
    array = np.asarray(values.to_numpy() if hasattr(values, "to_numpy") else values)
    if array.ndim not in (1, 2):
        raise InputError(f"{role} must hold a value for each row, and has shape {array.shape}.")
    return array


def _own_names(given: Any) -> Sequence[Any] | None:
    if (frame := as_pandas(given)) is not None:
        return None if is_unnamed(frame) else frame_names(frame)
    name = getattr(given, "name", None)
    return [name] if name else getattr(getattr(given, "dtype", None), "names", None)


def _names(given: Any, frame: pd.DataFrame, role: str, data: Table) -> list[str]:
    if own := _own_names(given):
        return list(map(str, own))
    if role == "y":
        return ["y"] if frame.shape[1] == 1 else [f"y{at}" for at in range(frame.shape[1])]
    name = "subgroup" if role == "by" else role
    while data.named and data.find(name) is not None:  # or that column would be taken for this one
        name += "_"
    return [name] * frame.shape[1]


def _refuse_other_order(ours: pd.Index, theirs: pd.Index, role: str) -> None:
    """Either the index or the order may be what pairs them, since one may have been reset."""
    if not ours.equals(theirs) and ours.isin(theirs).all() and theirs.isin(ours).all():
        raise InputError(
            f"X and {role} have the same index in different orders. To pair them by the index, "
            f"pass {role}.loc[X.index]. To pair them by position, pass {role}.to_numpy()."
        )

"""Every format's reader returns a table: named columns, parsed only when they are asked for."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.columns import Column
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits

ABSENT = -1  # the position of a column that a table lacks
_MOST_UNUSED_COLUMNS = 100_000


@dataclass(eq=False)
class Table(ABC):
    source: str  # the file's name, for messages
    names: list[str]
    n_rows: int
    _: KW_ONLY
    named: bool = True  # False when the names are only positions
    row_names: int | None = None  # the column that the format itself marks as ids
    index: Sequence[int] = ()  # all the levels of a pandas index
    targets: list[str] = field(default_factory=list)  # likewise, as the target
    decimal: str | None = None
    na: tuple[str, ...] = ()
    image_shape: tuple[int, int] | None = None
    reader: dict[str, Any] = field(default_factory=dict)  # what reading a similar file needs
    notes: list[str] = field(default_factory=list)
    blocks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the columns of each file
    holds_codes: bool = False  # a category is its position among the levels, as in Python's arrays
    hint: str = ""  # why a column may seem to be missing

    def __post_init__(self) -> None:
        # A gene and an annotation may share a name. `find` then gives the annotation.
        given, split = self.names, self.n_candidates
        self.names = cells.distinct_names(given[:split]) + cells.distinct_names(given[split:])
        renamed = [new for old, new in zip(given, self.names, strict=True) if old and old != new]
        if renamed:
            note = f"Repeated column names in {self.source} became {listing(renamed)}."
            self.notes = [*self.notes, note]

    @property
    def n_candidates(self) -> int:
        """Return how many columns, from the first, may be features.

        The rest only describe the rows.
        """
        return len(self.names)

    @property
    def is_matrix(self) -> bool:
        """Then every candidate is a measurement, whatever its name or values."""
        return False

    def is_streamed(self, n_columns: int) -> bool:
        """Return True if so many of its columns are left on disk."""
        return False

    @abstractmethod
    def values(self, position: int) -> pd.Series:
        """Return one column as it is stored."""

    @abstractmethod
    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray | sparse.csr_array, np.ndarray]:
        """Return these columns as a new float matrix, and a mask of those that weren't plain
        numbers.

        This is the fast path. The masked columns are left for `column` to read.
        """

    def place(self, row: int) -> str:
        return f"{self.source}, row {row + 1:,}"

    def column(self, position: int) -> Column:
        name = self.names[position]
        return Column(name, self.values(position), self.place, self.decimal, self.na)

    def sample(self, position: int) -> Column:
        """Return enough of a column to tell what it is: all of it, unless it may outgrow memory."""
        return self.column(position)

    def head(self, position: int, n_rows: int) -> Column:
        return self.sample(position).head(n_rows)

    def find(self, name: str) -> int | None:
        return cells.find_names([cells.to_text(name)], self.names)[0]


@dataclass(kw_only=True, eq=False)
class ArrayTable(Table):
    """It is a numeric matrix, followed by `extras`: labels, ids and other notes on its rows."""

    matrix: np.ndarray | sparse.csr_array
    extras: list[pd.Series]

    @property
    def n_candidates(self) -> int:
        return self.matrix.shape[1]

    @property
    def is_matrix(self) -> bool:
        return True

    def values(self, position: int) -> pd.Series:
        if position >= self.n_candidates:
            return self.extras[position - self.n_candidates]
        column = self.matrix[:, [position]]
        return pd.Series((column if isinstance(column, np.ndarray) else column.toarray())[:, 0])

    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray | sparse.csr_array, np.ndarray]:
        dtype = np.float32 if np.can_cast(self.matrix.dtype, np.float32) else np.float64
        if isinstance(self.matrix, np.ndarray):
            chosen = np.asarray(self.matrix).take(positions, axis=1)
        else:
            chosen = self.matrix[:, positions]
        return chosen.astype(dtype, copy=False), np.zeros(len(positions), dtype=bool)


def array_table(
    source: str,
    matrix: Any,
    names: Sequence[object] | None,
    extras: dict[str, Any],
    options: ReadOptions,
    id_name: str | None = None,
    **details: Any,
) -> ArrayTable:
    """`id_name` is the one of `extras` that names the rows."""
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {matrix.dtype} values, and features must be numbers.")
    limits.check_shape(source, matrix.shape, n_values=matrix.size)
    if sparse.issparse(matrix):
        matrix = checked_sparse(matrix)
        is_mostly_unused = matrix.shape[1] > max(matrix.nnz, _MOST_UNUSED_COLUMNS)
        as_trained = options.trained.get("only_used_columns")
        if names is None and (is_mostly_unused if options.reader is None else as_trained):
            matrix, names = _used_columns(matrix, options.columns)
            details["reader"] = details.get("reader", {}) | {"only_used_columns": True}
    n_rows, n_columns = matrix.shape
    given = cells.positional_names(n_columns) if names is None else map(cells.to_text, names)
    series = [pd.Series(values) for values in extras.values()]
    details |= {"named": names is not None, "matrix": matrix, "extras": series}
    details |= {"row_names": n_columns + list(extras).index(id_name)} if id_name in extras else {}
    return ArrayTable(source, [*given, *extras], n_rows, na=options.na, **details)


def checked_sparse(matrix: Any) -> sparse.csr_array:
    if hasattr(matrix, "check_format"):  # SciPy would follow a bad index out of bounds
        matrix.check_format(full_check=True)
    matrix = sparse.csr_array(matrix)
    matrix.sum_duplicates()
    return matrix


def _used_columns(
    matrix: sparse.csr_array, wanted: Sequence[str]
) -> tuple[sparse.csr_array, list[str]]:
    """Return those with a value and those `wanted`, since each column costs memory and time
    later.
    """
    asked = [int(name[1:]) for name in wanted if re.fullmatch(r"x\d{1,9}", name)]
    used = np.union1d(matrix.indices, np.array(asked, dtype=np.int64))
    parts = matrix.data, np.searchsorted(used, matrix.indices), matrix.indptr
    return sparse.csr_array(parts, (matrix.shape[0], len(used))), [f"x{at}" for at in used]


def id_heading(names: Sequence[str]) -> str:
    """Return a name for a column of ids that came without one."""
    return "row" if "id" in names else "id"

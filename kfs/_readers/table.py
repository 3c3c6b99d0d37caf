"""What every format's reader returns: named columns, parsed only when they are asked for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kfs._core.errors import InputError, listing
from kfs._readers import cells, limits
from kfs._readers.columns import Column

ABSENT = -1  # the position of a column that a table lacks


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
    warnings: list[str] = field(default_factory=list)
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
        """How many columns, from the first, may be features. The rest only describe the rows."""
        return len(self.names)

    @abstractmethod
    def values(self, position: int) -> pd.Series:
        """One column as it is stored."""

    @abstractmethod
    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray | sparse.csr_array, np.ndarray]:
        """These columns as a new float matrix, and a mask of those that weren't plain numbers.

        This is the fast path. The masked columns are left for `column` to read.
        """

    def place(self, row: int) -> str:
        return f"{self.source}, row {row + 1:,}"

    def column(self, position: int) -> Column:
        name = self.names[position]
        return Column(name, self.values(position), self.place, self.decimal, self.na)

    def sample(self, position: int) -> Column:
        """Enough of a column to tell what it is: all of it, unless it may outgrow memory."""
        return self.column(position)

    def find(self, name: str) -> int | None:
        return cells.find_names([cells.to_text(name)], self.names)[0]


@dataclass(kw_only=True, eq=False)
class ArrayTable(Table):
    """A numeric matrix, followed by `extras`: labels, ids and other notes on its rows."""

    matrix: np.ndarray | sparse.csr_array
    extras: list[pd.Series]

    @property
    def n_candidates(self) -> int:
        return self.matrix.shape[1]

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
    **details: Any,
) -> ArrayTable:
    n_rows, n_columns = matrix.shape
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {matrix.dtype} values, and features must be numbers.")
    limits.check_shape(source, matrix.shape, n_values=matrix.size)
    if sparse.issparse(matrix):
        if hasattr(matrix, "check_format"):  # SciPy would follow a bad index out of bounds
            matrix.check_format(full_check=True)
        matrix = sparse.csr_array(matrix)
        matrix.sum_duplicates()
    given = cells.positional_names(n_columns) if names is None else map(cells.to_text, names)
    series = [pd.Series(values) for values in extras.values()]
    details |= {"named": names is not None, "matrix": matrix, "extras": series}
    return ArrayTable(source, [*given, *extras], n_rows, **details)


def id_heading(names: Sequence[str]) -> str:
    """A name for a column of ids that came without one."""
    return "row" if "id" in names else "id"

"""Finding the column that names the rows."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

from kfs._readers.columns import DATE, ID, Column, is_id_name
from kfs._readers.table import ArrayTable, Table

ROW_COUNTER = "row counter"
_MOST_ID_COLUMNS = 10  # more than this is a way of naming features, or a table of ranks
_FEWEST_COUNTED = 10
_DATE_NAME = re.compile(r"(.*[\s_.-])?(date|datum|timestamp)([\s_.-].*)?", re.IGNORECASE)
_ROW_NAME = re.compile(
    r"(sample|subject|patient|participant|case|record|row)([\s_.-]?(id|name|no\.?|number))?"
    r"|index|name|no\.|nr\.?|#|barcode",
    re.IGNORECASE,
)


def named_id_columns(table: Table, taken: Collection[int]) -> list[int]:
    return [] if isinstance(table, ArrayTable) else id_columns(table.names, table.sample, taken)


def id_columns(
    names: Sequence[str], column_at: Callable[[int], Column], taken: Collection[int]
) -> list[int]:
    """Columns whose name says that they hold ids, and whose values agree."""
    named = [
        position
        for position, name in enumerate(names)
        if position not in taken and (is_id_name(name) or _ROW_NAME.fullmatch(name))
    ]
    if len(named) > _MOST_ID_COLUMNS:
        return []
    return [position for position in named if _holds_ids(column_at(position))]


def _holds_ids(column: Column) -> bool:
    if column.is_numeric and any(number and number % 1 > 0 for number in column.parsed):
        return False
    if is_id_name(column.name):
        return len(column.counts) > 2 or is_unique(column)
    return is_unique(column)


def is_unique(column: Column) -> bool:
    return len(column.counts) == len(column.values)


def find_id(table: Table, taken: Collection[int]) -> int | None:
    """The format's row names, else a column named like ids, else unique text near the start."""
    if table.row_names is not None and table.row_names not in taken:
        return table.row_names
    if isinstance(table, ArrayTable):
        return None
    named = named_id_columns(table, taken)
    for position in named:
        if is_unique(table.sample(position)):
            return position
    n_columns = len(table.names)
    edges = [at for at in dict.fromkeys([*range(n_columns)[:3], n_columns - 1]) if at not in taken]
    for position in edges:
        column = table.sample(position)
        if column.why_no_feature() == ID and is_unique(column):
            return position
    return named[0] if named else None


def why_no_measurement(column: Column) -> str | None:
    """Why a column on its own would be set aside, by its name or by its values."""
    if id_columns([column.name], lambda _: column, ()):
        return ID
    if not column.is_numeric:
        return column.why_no_feature()
    numbers = np.array(column.parsed, dtype=np.float64)[column.distinct[0]]
    # Two columns, since `row_counters` takes a table of nothing else for ranks.
    return numeric_reasons([column.name], np.c_[numbers, np.zeros(len(numbers))]).get(0)


def numeric_reasons(names: Sequence[str], X: np.ndarray) -> dict[int, str]:
    """Numbers that aren't measurements: row counters, and dates as serial numbers."""
    with np.errstate(invalid="ignore", over="ignore"):
        reasons = dict.fromkeys(row_counters(X), ROW_COUNTER)
    for index, name in enumerate(names):
        if len(X) and _DATE_NAME.fullmatch(name) and np.fmin.reduce(X[:, index]) > 10_000:
            reasons[index] = DATE
    return reasons


def row_counters(X: np.ndarray) -> list[int]:
    """Columns that hold each whole number of a run once, in any order."""
    n_rows = len(X)
    if n_rows < _FEWEST_COUNTED:
        return []
    lowest = X.min(axis=0)
    spans_rows = (X.max(axis=0) - lowest == n_rows - 1) & (lowest % 1 == 0)
    counters = [
        int(position)
        for position in np.flatnonzero(spans_rows)
        if (np.diff(np.sort(X[:, position])) == 1).all()
    ]
    return counters if len(counters) < min(_MOST_ID_COLUMNS, X.shape[1]) else []

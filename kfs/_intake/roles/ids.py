"""Find the columns that name, count or date the rows."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from kfs._intake.columns import DATE, ID, Column, is_id_name
from kfs._intake.tables.table import Table

ROW_COUNTER = "row counter"
_MOST_ID_COLUMNS = 10  # more than this is a way of naming features, or a table of ranks
_FEWEST_COUNTED = 10
_MOST_SPAN = 1.1  # times the rows, since a study loses some of those that it numbered
_DATE_NAME = re.compile(r"(.*[\s_.-])?(date|datum|timestamp)([\s_.-].*)?", re.IGNORECASE)
_ROW_NAME = re.compile(
    r"(sample|subject|patient|participant|case|record|row)([\s_.-]?(id|name|no\.?|number))?"
    r"|index|name|no\.|nr\.?|#|barcode|mrn|usubjid|subjid",
    re.IGNORECASE,
)


def named_id_columns(table: Table, taken: Collection[int], may_repeat: bool = False) -> list[int]:
    """Find the columns whose name says that they hold ids, and whose values agree.

    Where no column is to be a feature, one such as `patient` holds ids even if they repeat.
    """
    if table.is_matrix:
        return []
    named = [at for at, name in enumerate(table.names) if at not in taken and _names_rows(name)]
    if len(named) > _MOST_ID_COLUMNS:
        return []
    columns = {position: table.sample(position) for position in named}
    return [at for at, c in columns.items() if holds_ids(c) or (may_repeat and not c.has_fractions)]


def _names_rows(name: str) -> bool:
    return is_id_name(name) or bool(_ROW_NAME.fullmatch(name))


def holds_ids(column: Column) -> bool:
    if not _names_rows(column.name) or column.has_fractions:
        return False
    return column.is_unique or (is_id_name(column.name) and len(column.counts) > 2)


def find_id(table: Table, taken: Collection[int]) -> int | None:
    """Return the format's row names, else a column named like ids, else unique text near
    the start.
    """
    if table.row_names is not None and table.row_names not in taken:
        return table.row_names
    if table.is_matrix:
        return None
    named = named_id_columns(table, taken)
    for position in named:
        if table.sample(position).is_unique:
            return position
    n_columns = len(table.names)
    edges = [at for at in dict.fromkeys([*range(n_columns)[:3], n_columns - 1]) if at not in taken]
    for position in edges:
        column = table.sample(position)
        if column.why_no_feature() == ID and column.is_unique:
            return position
    return named[0] if named else None


def why_no_measurement(column: Column) -> str | None:
    """Say why a column on its own would be set aside, by its name or by its values."""
    if holds_ids(column):
        return ID
    if not column.is_numeric:
        return column.why_no_feature()
    numbers = column.rough_numbers()
    # Two columns, since `row_counters` takes a table of nothing else for ranks.
    return numeric_reasons([column.name], np.c_[numbers, np.zeros(len(numbers))]).get(0)


def numeric_reasons(names: Sequence[str], X: np.ndarray) -> dict[int, str]:
    """Return numbers that aren't measurements: row counters, and dates as serial numbers."""
    with np.errstate(invalid="ignore", over="ignore"):
        reasons = dict.fromkeys(row_counters(X), ROW_COUNTER)
    for index, name in enumerate(names):
        if len(X) and _DATE_NAME.fullmatch(name) and np.fmin.reduce(X[:, index]) > 10_000:
            reasons[index] = DATE
    return reasons


def row_counters(X: np.ndarray) -> list[int]:
    """Find the columns that hold nearly all whole numbers of a run, once each and in any order."""
    n_rows = len(X)
    if n_rows < _FEWEST_COUNTED:
        return []
    lowest = X.min(axis=0)
    spans = X.max(axis=0) - lowest + 1
    spans_rows = (n_rows <= spans) & (spans < _MOST_SPAN * n_rows) & (lowest % 1 == 0)
    counters = [
        int(position)
        for position in np.flatnonzero(spans_rows)
        if ((steps := np.diff(np.sort(X[:, position]))) >= 1).all() and not (steps % 1).any()
    ]
    return counters if len(counters) < min(_MOST_ID_COLUMNS, X.shape[1]) else []

"""Columns that describe the rows, in a labels file or `obs`: as covariates, or left unused."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kfs._core.errors import InputError
from kfs._readers.columns import DATE, Coding, Column, is_id_name
from kfs._readers.features import Unseen
from kfs._readers.ids import is_unique, row_counters

Coded = tuple[np.ndarray, bool]  # a number for each row, and whether those are codes of categories


def learn_coding(column: Column, is_categorical: bool) -> Coding:
    if not column.counts:
        raise InputError(f"--covariates names {column.name!r}, which has no values.")
    if is_categorical:
        return Coding(tuple(sorted(column.counts)))
    if reason := column.why_no_feature():
        raise unusable(column.name, reason)
    if levels := column.levels():
        return Coding(levels)
    column.numbers(may_be_categories=True)
    return Coding(unit=column.unit)


def unusable(name: str, reason: str) -> InputError:
    return InputError(
        f"--covariates names {name!r}, which isn't read as a measurement ({reason}). "
        f"Turn it into numbers or, if it holds categories, add --categorical {name!r}."
    )


def encode(
    columns: Mapping[int, Column], coded: Sequence[Coding], unseen: Unseen
) -> dict[int, np.ndarray]:
    """Each column by the coding at its key."""
    encoded = {}
    for position, column in columns.items():
        encoded[position], new = coded[position].apply(column)
        if new:
            unseen.setdefault(column.name, {}).update(dict.fromkeys(new))
    return encoded


def code_unused(columns: Iterable[Column]) -> dict[str, Coded]:
    """Those that could be a confounder. Nobody asked for them, so nothing in them is refused."""
    coded = {column.name: _roughly(column) for column in columns if len(column.counts) > 1}
    return {name: found for name, found in coded.items() if found}


def _roughly(column: Column) -> Coded | None:
    reason = column.why_no_feature()
    if reason == DATE and 2 * len(column.counts) <= len(column.values):  # the day of a batch
        return column.codes(sorted(column.counts))[0], True
    if reason or (is_id_name(column.name) and is_unique(column)):
        return None
    if levels := column.levels():
        return column.codes(levels)[0], True
    numbers = np.array(column.parsed, dtype=np.float64)[column.distinct[0]]
    numbers[np.isinf(numbers)] = np.nan
    # A counter predicts the target of any file that is sorted by it. Two columns, since
    # `row_counters` takes a table of nothing else for ranks.
    is_counter = row_counters(np.column_stack([numbers, np.zeros(len(numbers))]))
    return None if is_counter else (numbers, False)

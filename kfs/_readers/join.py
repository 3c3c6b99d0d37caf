"""Matching the rows of a labels file to the rows of the data."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from kfs._core.errors import InputError, listing
from kfs._readers.cells import find_names
from kfs._readers.ids import find_id, is_unique
from kfs._readers.roles import Roles
from kfs._readers.table import Table


def find_label_id(
    data: Table, data_id: int | None, labels: Table, taken: Collection[int]
) -> int | None:
    """The labels file's id column: the one that shares most values with the data's ids."""
    if data_id is not None:
        ids = set(data.column(data_id).counts)
        namesake = labels.find(data.names[data_id]) if data.named and labels.named else None
        shared = {}
        for position in describing(labels):
            column = labels.column(position)
            is_counting = column.is_numeric and position not in (namesake, 0)
            if position not in taken and (position == namesake or is_unique(column)):
                shared[position] = 0 if is_counting else len(ids.intersection(column.counts))
        if any(shared.values()) and len(labels.names) > 1:
            return max(shared, key=lambda position: (shared[position], position == namesake))
        if namesake in shared:
            return namesake
    if len(labels.names) == 1:
        return None
    first = labels.column(0)
    if 0 not in taken and not first.is_numeric and is_unique(first):
        return 0
    return find_id(labels, taken)


def possible_ids(labels: Table) -> tuple[str, ...]:
    """The values of every column that differs in each row."""
    columns = map(labels.column, describing(labels))
    return tuple(text for column in columns if is_unique(column) for text in column.counts)


def describing(labels: Table) -> range:
    """All the columns or, of a matrix with annotations, only those."""
    return range(labels.n_candidates, len(labels.names)) or range(len(labels.names))


def shared_key(data: Table, labels: Table, taken: Collection[int]) -> int | None:
    """A column of the data that the labels file has too, with a different value in each row."""
    if not (data.named and labels.named and len(labels.names) > 1):
        return None
    found = find_names(labels.names, data.names)
    for theirs, ours in enumerate(found):
        if ours is not None and theirs not in taken and is_unique(labels.column(theirs)):
            return ours
    return None


def match_rows(
    roles: Roles, data_id: int | None, id_name: str | None, notes: list[str], warnings: list[str]
) -> tuple[np.ndarray, int | None, int | None]:
    """Each row's place in the labels file or -1, and the id columns of the data and the labels."""
    data, labels = roles.data, roles.labels
    if labels is None:
        return np.arange(data.n_rows), data_id, None
    taken = roles.not_ids(labels)
    if data_id is None:
        data_id = shared_key(data, labels, taken)
    label_id = labels.find(id_name) if id_name else None
    if label_id is None:
        label_id = find_label_id(data, data_id, labels, taken)
    return join_rows(data, data_id, labels, label_id, notes, warnings), data_id, label_id


def join_rows(
    data: Table,
    data_id: int | None,
    labels: Table,
    label_id: int | None,
    notes: list[str],
    warnings: list[str],
) -> np.ndarray:
    """For each row of the data, its row in the labels file, or -1."""
    if label_id is not None:
        _suggest_transpose(data, data_id, labels, label_id)
    if data_id is None or label_id is None:
        return _by_position(data, labels, data if data_id is None else labels, notes)

    ours, column = data.column(data_id).texts(), labels.column(label_id)
    theirs = pd.Index(column.texts())
    column.require(theirs != "", "is not an id, and each label needs one.")
    column.require(~theirs.duplicated(), "occurs twice, so its label is ambiguous.")
    rows = theirs.get_indexer(ours)
    only_data = list(dict.fromkeys(ours[rows < 0]))
    only_labels = list(theirs[~theirs.isin(ours)])
    mismatches = " ".join(
        f"Only in {table.source}: {listing(ids)}."
        for table, ids in ((data, only_data), (labels, only_labels))
        if ids
    )
    n_shared = len(theirs) - len(only_labels)
    is_respelled = set(map(bare_id, only_data)) & set(map(bare_id, only_labels))
    if is_respelled or n_shared < max(1, min(len(only_data), len(only_labels))):
        raise InputError(
            f"The ids in {data.source} ({data.names[data_id]!r}) and {labels.source} "
            f"({column.name!r}) differ. {mismatches} Spell them alike, or pass --id."
        )
    if mismatches:
        warnings.append(f"Ids that aren't in both files were left out. {mismatches}")
    notes.append(f"Joined {labels.source} by its column {column.name!r}.")
    return rows


def _by_position(data: Table, labels: Table, without_ids: Table, notes: list[str]) -> np.ndarray:
    if data.n_rows != labels.n_rows:
        fits_columns = data.n_candidates - labels.n_rows in (0, 1)
        fix = (
            "Pass --transpose if samples are in columns." if fits_columns else "Name one with --id."
        )
        raise InputError(
            f"{data.source} has {data.n_rows:,} rows and {labels.source} has {labels.n_rows:,}, "
            f"and {without_ids.source} has no id column to join them by. {fix}"
        )
    notes.append(f"Joined {labels.source} by position, since {without_ids.source} has no ids.")
    return np.arange(data.n_rows)


def _suggest_transpose(data: Table, data_id: int | None, labels: Table, label_id: int) -> None:
    ids = set(map(bare_id, labels.column(label_id).counts))
    in_rows = set() if data_id is None else set(map(bare_id, data.column(data_id).counts))
    in_header = set(map(bare_id, data.names)) if data.named else set()
    if len(ids & in_header) > max(len(ids & in_rows), min(len(ids), len(in_header)) // 2):
        raise InputError(
            f"The ids in {labels.source} match the column names of {data.source}, so its samples "
            "are in columns. Pass --transpose (or leave it out, if you passed it)."
        )


def bare_id(text: str) -> str:
    """An id without what R and spreadsheets change: `X01.A` and `1-a` are alike."""
    return re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]", "", text.lower().removesuffix(".0")))

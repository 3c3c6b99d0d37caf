"""Match the rows of a labels file to the rows of the data."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kfs._core.errors import InputError, listing
from kfs._intake.cells import bare_id, find_names, loose
from kfs._intake.columns import DATE, Column
from kfs._intake.roles.ids import find_id, holds_ids, named_id_columns
from kfs._intake.roles.places import Roles
from kfs._intake.tables.table import Table

_EDGE = 50  # of a wide table, so many columns at each end are searched, and those named like ids


class Join(NamedTuple):
    rows: np.ndarray  # for each row of the data, its row in the labels file or -1
    data_key: int | None = None  # the columns that joined them
    label_key: int | None = None


@dataclass(frozen=True)
class _Key:
    """This column may join the files."""

    position: int
    column: Column
    is_named: bool  # as an id: by the user, the format or its heading
    is_index: bool  # R and pandas write one whether or not it means anything

    @cached_property
    def values(self) -> set[str]:
        return set(map(bare_id, self.column.counts))

    @cached_property
    def is_row_number(self) -> bool:
        """Then it knows no more than a row's position."""
        if not self.column.is_numeric:
            return False
        numbers = self.column.rough_numbers()
        return numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())

    @cached_property
    def is_distinctive(self) -> bool:
        """Text and long numbers don't match by chance, as ages, counts and dates do."""
        if not self.column.is_numeric:
            return self.column.why_no_feature() != DATE
        numbers = self.column.rough_numbers()
        return np.nanmax(numbers) - np.nanmin(numbers) > 100 * len(numbers)

    def matches(self, theirs: "_Key") -> bool:
        n_shared = len(self.values & theirs.values)
        fewer, more = sorted([len(self.values), len(theirs.values)])
        if self.is_row_number and fewer == more > n_shared:  # one counts from 0, the other from 1
            return False
        if self.is_named and theirs.is_named:
            return n_shared > 0
        is_unique = _is_nearly_unique(self.column)
        if is_unique and self.is_distinctive:
            return n_shared >= min(3, fewer)
        return theirs.is_named and n_shared >= 0.8 * (fewer if is_unique else more)

    def rank(self, theirs: "_Key") -> tuple[int, ...]:
        """Of several pairs that match, the highest joins the files."""
        n_shared = len(self.values & theirs.values)
        is_most = 2 * n_shared >= min(len(self.values), len(theirs.values))
        are_unique = theirs.column.is_unique, _is_nearly_unique(self.column)
        by_values = not self.is_row_number, is_most, *are_unique, self.is_distinctive
        is_headed = self.is_named and not self.is_index
        is_namesake = loose(self.column.name) == loose(theirs.column.name)
        return *by_values, n_shared, not theirs.is_index, is_headed, is_headed and is_namesake


_Keys: TypeAlias = dict[int | None, _Key]  # by position


def join_labels(
    roles: Roles, data_id: int | None, id_name: str | None, notes: list[str], warnings: list[str]
) -> Join:
    """Join on the columns whose values match. Position is for files with nothing to match on."""
    data, labels = roles.data, roles.labels
    if labels is None or roles.is_paired:
        return Join(np.arange(data.n_rows))
    notes += labels.notes
    flagged = labels.find(id_name) if id_name else None
    label_id = _own_id(labels, roles.not_ids(labels)) if flagged is None else flagged
    ours, theirs = _keys(roles, labels, data_id, label_id, flagged)
    if label_id is not None:
        _suggest_transpose(data, ours.get(data_id), labels, label_id)

    asked = data.find(id_name) if id_name else None
    if pairs := [(a, b) for a in ours.values() for b in theirs.values() if a.matches(b)]:
        ranks = [(our.position == asked, *our.rank(their)) for our, their in pairs]
        (our, their), *tied = compress(pairs, [rank == max(ranks) for rank in ranks])
        rows = _by_id(data, our.column, labels, their.column, warnings)
        for other, key in tied:
            if not np.array_equal(rows, _by_id(data, other.column, labels, key.column, [])):
                raise InputError(
                    f"{data.source} and {labels.source} can be joined by {our.column.name!r} and "
                    f"{their.column.name!r}, or by {other.column.name!r} and {key.column.name!r}. "
                    "Name the right column with --id."
                )
        notes.append(f"Joined {labels.source} by its column {their.column.name!r}.")
        return Join(rows, our.position, their.position)
    if data_id in ours and label_id in theirs:
        our, their = ours[data_id], theirs[label_id]
        counters = [our.is_row_number, their.is_row_number]
        if not (all(counters) or (any(counters) and our.values.isdisjoint(their.values))):
            raise _differing(data, our.column, labels, their.column)
    return Join(_by_position(data, labels, notes), None, label_id)


def _own_id(labels: Table, taken: Collection[int]) -> int | None:
    """Return the labels file's id column, by its looks alone."""
    if len(labels.names) == 1:
        return None
    first = labels.column(0)
    if 0 not in taken and not first.is_numeric and first.is_unique:
        return 0
    return find_id(labels, taken)


def _keys(
    roles: Roles, labels: Table, data_id: int | None, label_id: int | None, flagged: int | None
) -> tuple[_Keys, _Keys]:
    """Return the columns of the data, and those of the labels file, that could join them."""
    data, is_both_named = roles.data, roles.data.named and labels.named
    found = find_names(labels.names, data.names) if is_both_named else [None] * len(labels.names)
    searched = _searched(labels, roles.not_ids(labels), [label_id]) if found[1:] else []
    named, theirs = {data_id, *named_id_columns(data, ())}, _Keys()
    for at in searched if flagged is None else [flagged]:
        column, namesake = labels.column(at), found[at]
        is_id = at == label_id or (namesake is not None and namesake == data_id)
        if is_id or (_is_nearly_unique(column) and not column.has_fractions):
            is_named = is_id or at == 0 or namesake is not None or holds_ids(column)
            theirs[at] = _Key(at, column, is_named, at == labels.row_names)
            named.add(namesake)
    ours, wanted = _Keys(), set().union(*(key.values for key in theirs.values()))
    for at in _searched(data, roles.not_ids(data), named) if theirs else ():
        head = data.head(at, 200)
        if at in named or not (head.has_fractions or wanted.isdisjoint(map(bare_id, head.counts))):
            key = _Key(at, data.column(at), at in named, at == data.row_names)
            if data_id in (at, None) or not key.is_row_number:  # which would hide ids that differ
                ours[at] = key
    return ours, theirs


def _searched(table: Table, taken: Collection[int], also: Collection[int | None]) -> list[int]:
    positions = range(table.n_candidates if table.is_matrix else 0, len(table.names))
    found = {*positions[:_EDGE], *positions[-_EDGE:], *(at for at in also if at is not None)}
    return sorted(found.difference(taken))


def _is_nearly_unique(column: Column) -> bool:
    """An id with a repeat or a gap is a mistake to report, and no reason to join by position."""
    return len(column.counts) >= 0.9 * len(column.values)


def possible_ids(labels: Table) -> tuple[str, ...]:
    """Return the values of every column that differs in each row."""
    columns = map(labels.column, describing(labels))
    return tuple(text for column in columns if column.is_unique for text in column.counts)


def describing(labels: Table) -> range:
    """Return all the columns or, of a matrix with annotations, only those."""
    return range(labels.n_candidates, len(labels.names)) or range(len(labels.names))


def _by_id(
    data: Table, our: Column, labels: Table, their: Column, warnings: list[str]
) -> np.ndarray:
    known = pd.Index(their.ids())
    their.require(known != "", "is not an id, and each label needs one.")
    their.require(~known.duplicated(), "occurs twice, so its label is ambiguous.")
    only_data, only_labels, mismatches = _mismatches(data, our, labels, their)
    is_respelled = set(map(bare_id, only_data)) & set(map(bare_id, only_labels))
    if is_respelled or len(known) - len(only_labels) < min(len(only_data), len(only_labels)):
        raise _differing(data, our, labels, their)
    if mismatches:
        warnings.append(f"Ids that aren't in both files were left out. {mismatches}")
    return known.get_indexer(our.ids())


def _mismatches(
    data: Table, our: Column, labels: Table, their: Column
) -> tuple[list[str], list[str], str]:
    """Return the ids that are only in the data, those only in the labels file, and both in
    words.
    """
    ours, theirs = pd.Index(our.ids()), pd.Index(their.ids())
    only = list(ours.difference(theirs, sort=False)), list(theirs.difference(ours, sort=False))
    pairs = zip((data, labels), only, strict=True)
    said = (f"Only in {table.source}: {listing(ids)}." for table, ids in pairs if ids)
    return *only, " ".join(said)


def _differing(data: Table, our: Column, labels: Table, their: Column) -> InputError:
    return InputError(
        f"The ids in {data.source} ({our.name!r}) and {labels.source} ({their.name!r}) differ. "
        f"{_mismatches(data, our, labels, their)[2]} Spell them alike, or pass --id."
    )


def _by_position(data: Table, labels: Table, notes: list[str]) -> np.ndarray:
    if data.n_rows != labels.n_rows:
        fits_columns = data.n_candidates - labels.n_rows in (0, 1)
        fix = (
            "Pass --transpose if samples are in columns." if fits_columns else "Name one with --id."
        )
        raise InputError(
            f"{data.source} has {data.n_rows:,} rows and {labels.source} has {labels.n_rows:,}, "
            f"and they share no id column to join them by. {fix}"
        )
    notes.append(f"Joined {labels.source} by position, since the files share no ids.")
    return np.arange(data.n_rows)


def _suggest_transpose(data: Table, our: _Key | None, labels: Table, label_id: int) -> None:
    ids = set(map(bare_id, labels.column(label_id).counts))
    in_header = set(map(bare_id, data.names)) if data.named else set()
    n_in_rows = len(ids & our.values) if our else 0
    if len(ids & in_header) > max(n_in_rows, min(len(ids), len(in_header)) // 2):
        raise InputError(
            f"The ids in {labels.source} match the column names of {data.source}, so its samples "
            "are in columns. Pass --transpose (or leave it out, if you passed it)."
        )

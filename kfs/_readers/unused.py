"""The columns of a labels file or `obs` that have no role, for a look at confounders."""

from collections.abc import Mapping

import numpy as np

from kfs._core.dataset import Annotation
from kfs._readers import join
from kfs._readers.annotations import annotate
from kfs._readers.columns import DATE, ID, Column, is_id_name
from kfs._readers.ids import is_unique, row_counters
from kfs._readers.labelled import Labelled
from kfs._readers.options import ReadOptions
from kfs._readers.roles import Place

_MOST_STREAMED_IDS = 250_000  # in a longer file, only those that repeat are held
Coded = tuple[np.ndarray, bool]  # a number for each row, and whether those are codes of categories


def unused_columns(labelled: Labelled, options: ReadOptions) -> dict[str, Coded]:
    """Nobody asked for them, so nothing in them is refused."""
    columns = map(labelled.column, _places(labelled, options))
    coded = {column.name: _roughly(column) for column in columns if len(column.counts) > 1}
    return {name: found for name, found in coded.items() if found}


def _places(labelled: Labelled, options: ReadOptions) -> list[Place]:
    roles, table = labelled.roles, labelled.roles.data
    places = [Place(table, at) for at in range(table.n_candidates, len(table.names))]
    ids_at = [(table, labelled.id_position), (roles.labels, labelled.label_id)]
    if roles.labels:
        places += [Place(roles.labels, at) for at in join.describing(roles.labels)]
    used = [*roles.targets, *roles.covariates, roles.group, roles.time, roles.weight]
    used += map(roles.find, roles.split(options.drop))
    names = {place.name for place in used if place}  # by name, since both files may have one
    return [p for p in places if p.name not in names and (p.table, p.position) not in ids_at]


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


def read_annotations(
    labelled: Labelled, options: ReadOptions, set_aside: Mapping[str, str], is_streamed: bool
) -> dict[str, Annotation]:
    """`set_aside` has the data's columns that are no features, with the reasons."""
    roles, table = labelled.roles, labelled.roles.data
    reasons: dict[Place, str | None] = {
        Place(table, at): set_aside[name]
        for at, name in enumerate(table.names)
        if name in set_aside
    }
    reasons |= {Place(table, at): None for at in range(table.n_candidates, len(table.names))}
    if roles.labels:
        reasons |= {Place(roles.labels, at): None for at in join.describing(roles.labels)}
    for holder, position in ((table, labelled.id_position), (roles.labels, labelled.label_id)):
        if holder and position is not None:
            reasons[Place(holder, position)] = ID
    used = [*roles.targets, *roles.covariates, roles.group, roles.time, roles.weight]
    used += map(roles.find, roles.split(options.drop))
    names = {place.name for place in used if place}  # by name, since both files may have one
    found: dict[str, Annotation] = {}
    for place, reason in reasons.items():
        if place.name in names or place.name in found:
            continue
        is_too_long = is_streamed and place.table is table and table.n_rows > _MOST_STREAMED_IDS
        if is_too_long and not _mostly_repeats(table.sample(place.position)):
            continue
        if annotation := annotate(labelled.column(place), reason):
            found[place.name] = annotation
    return found


def _mostly_repeats(column: Column) -> bool:
    return 2 * len(column.counts) <= len(column.values)

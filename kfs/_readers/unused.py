"""The columns of a labels file or `obs` that have no role, for a look at confounders."""

import numpy as np

from kfs._readers import join
from kfs._readers.columns import DATE, Column, is_id_name
from kfs._readers.ids import is_unique, row_counters
from kfs._readers.labelled import Labelled
from kfs._readers.options import ReadOptions
from kfs._readers.roles import Place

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

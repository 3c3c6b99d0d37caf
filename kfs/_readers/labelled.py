"""Giving each row of the data its target, from the same file or from a labels file."""

from dataclasses import dataclass, replace

import numpy as np

from kfs._core.errors import InputError, listing
from kfs._core.targets import Classification, Reconstruction, Target
from kfs._readers import ids, join, targets
from kfs._readers.columns import Column
from kfs._readers.options import ReadOptions
from kfs._readers.roles import Place, Roles, default_targets, find_roles, unknown_column
from kfs._readers.table import Table


@dataclass(frozen=True)
class Labelled:
    """The data file with its target. Rows that have none are left out."""

    roles: Roles
    target: Target
    id_position: int | None
    label_id: int | None
    keep: np.ndarray  # a mask of the data's rows
    label_rows: np.ndarray  # where the kept rows are in the labels file

    def column(self, place: Place) -> Column:
        in_data = place.table is self.roles.data
        rows = np.flatnonzero(self.keep) if in_data else self.label_rows
        return place.table.column(place.position).take(np.asarray(rows))


def label(
    table: Table,
    labels: Table | None,
    options: ReadOptions,
    kind: type[Target] | None,
    notes: list[str],
    warnings: list[str],
) -> Labelled:
    notes += labels.notes if labels else []
    warnings += labels.warnings if labels else []
    roles = find_roles(table, labels, options)
    data_id = _find_id(roles, options)
    rows, id_position, label_id = join.match_rows(roles, data_id, options.id, notes, warnings)
    keep = rows >= 0
    no_target = Reconstruction.of(int(keep.sum()), ())
    joined = Labelled(roles, no_target, id_position, label_id, keep, rows[keep])
    if kind is Reconstruction:
        return joined
    roles.targets = roles.targets or default_targets(roles, label_id)
    columns = [joined.column(place) for place in roles.targets]
    as_typed = bool({column.name for column in columns} & set(roles.split(options.categorical)))
    if options.event:
        target, known = targets.read_survival(columns, roles.event_value, notes, warnings)
    else:
        kind = kind or (Classification if as_typed else targets.guess_kind(columns, notes))
        target, known = targets.read_target(kind, columns, warnings, as_typed)
    if not known.any():
        raise InputError(f"No row of {table.source} has a value in {listing(target.names)}.")
    if not known.all():
        notes.append(
            f"Left out {int((~known).sum()):,} of {len(known):,} rows for lack of a target, "
            f"first {columns[0].place(int(np.argmin(known)))}."
        )
    keep[keep] = known
    return replace(joined, target=target, keep=keep, label_rows=rows[keep])


def _find_id(roles: Roles, options: ReadOptions) -> int | None:
    table = roles.data
    if options.id and (position := table.find(options.id)) is not None:
        return position
    if options.id and (roles.labels is None or roles.labels.find(options.id) is None):
        raise unknown_column("--id", options.id, roles.tables)
    wanted = {table.find(name) for name in roles.split(options.categorical)}
    return ids.find_id(table, roles.not_ids(table) | {at for at in wanted if at is not None})

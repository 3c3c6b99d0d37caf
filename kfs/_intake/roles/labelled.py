"""Give each row of the data its target, from the same file or from a labels file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kfs._core.dataset import Sites
from kfs._core.errors import InputError, listing
from kfs._core.targets import KINDS, Classification, Reconstruction, Survival, Target
from kfs._intake.cells import usual_spellings
from kfs._intake.columns import Column
from kfs._intake.options import ReadOptions
from kfs._intake.roles import ids, join, row_facts, targets
from kfs._intake.roles.places import Place, Roles, default_targets, find_roles, unknown_column
from kfs._intake.tables.summaries import n_last_summaries, summary_note
from kfs._intake.tables.table import Table


@dataclass(frozen=True)
class Labelled:
    """This is the data file with its target. Rows that have none are left out."""

    roles: Roles
    target: Target
    id: Place | None
    keys: list[Place]  # the columns that joined the files
    keep: np.ndarray  # a mask of the data's rows
    label_rows: np.ndarray  # where the kept rows are in the labels file
    missing_codes: tuple[str, ...] = ()  # found in the target, and not declared

    def column(self, place: Place) -> Column:
        in_data = place.table is self.roles.data
        return place.column().take(np.flatnonzero(self.keep) if in_data else self.label_rows)

    def groups(
        self, pattern: str | None, known: Sequence[str] = ()
    ) -> tuple[np.ndarray | None, tuple[str, ...]]:
        """Return each row's position among the subjects, and those.

        They start with the `known` ones.
        """
        place = self.roles.group or (self.id if pattern else None)
        if pattern and place in (None, *self.roles.targets):
            raise InputError("--group-pattern needs a column to apply to. Name it with --group.")
        return row_facts.read_groups(self.column(place), pattern, known) if place else (None, ())

    def sites(self) -> Sites | None:
        if self.roles.site is None:
            return None
        column = self.column(self.roles.site)
        names = sorted(set(usual_spellings(column.counts).values()))
        codes, _ = column.codes(names)
        column.require(~np.isnan(codes), "names no site, and each row needs one.")
        return Sites(column.name, tuple(names), codes.astype(int))

    def weights(self) -> np.ndarray | None:
        return row_facts.read_weights(self.column(self.roles.weight)) if self.roles.weight else None

    def ids(self, is_streamed: bool) -> np.ndarray | None:
        """A streamed file's ids would be the one thing in memory that outgrows its labels."""
        return self.column(self.id).texts() if self.id and not is_streamed else None


def label(roles: Roles, options: ReadOptions, notes: list[str], warnings: list[str]) -> Labelled:
    """Read the target of the tables in `roles`. `notes` and `warnings` are added to."""
    roles, kind = find_roles(roles, options), KINDS.get(options.task or "")
    table, data_id = roles.data, _find_id(roles, options)
    rows, data_key, label_key = join.join_labels(roles, data_id, options.id, notes, warnings)
    data_id = data_key if data_id is None else data_id
    keep = (rows >= 0) & ~_summary_rows(table, data_id, notes)
    keep &= ~_weightless(roles, rows, notes)
    pairs = (table, data_key), (roles.labels, label_key)
    joined = Labelled(
        roles,
        Reconstruction.of(int(keep.sum()), ()),
        None if data_id is None else Place(table, data_id),
        [Place(holder, at) for holder, at in pairs if holder and at is not None],
        keep,
        rows[keep],
    )
    if kind is Reconstruction:
        return joined
    roles.targets = roles.targets or default_targets(roles, label_key)
    columns = [joined.column(place) for place in roles.targets]
    as_typed = bool({column.name for column in columns} & set(roles.split(options.categorical)))
    as_typed |= roles.is_paired and columns[0].is_declared_categorical and kind is Classification
    if options.event or kind is Survival:
        target, known = targets.read_survival(columns, roles.event_value, options, notes)
    else:
        if not as_typed:
            codes = (
                *options.trained_roles.get("missing_codes", ()),
                *targets.missing_codes(columns, notes),
            )
            columns = [replace(column, na=(*column.na, *codes)) for column in columns]
            joined = replace(joined, missing_codes=codes)
        kind = kind or (Classification if as_typed else targets.guess_kind(columns, notes))
        target, known = targets.read_target(kind, columns, notes, as_typed)
    if not known.any():
        raise InputError(f"No row of {table.source} has a value in {listing(target.names)}.")
    if not known.all():
        notes.append(
            f"Left out {int((~known).sum()):,} of {len(known):,} rows for lack of a target, "
            f"first {columns[0].place(int(np.argmin(known)))}."
        )
    if isinstance(target, Classification):
        target, is_common = targets.without_rare_classes(target, options.fewest_in_class, notes)
        known[known] = is_common
    keep[keep] = known
    return replace(joined, target=target, keep=keep, label_rows=rows[keep])


def _weightless(roles: Roles, label_rows: np.ndarray, notes: list[str]) -> np.ndarray:
    """Mask the rows of weight 0. Left in, they would still shape the folds and the checks."""
    if roles.weight is None:
        return np.zeros(len(label_rows), bool)
    is_zero = roles.weight.column().rough_numbers() == 0
    is_zero = (
        is_zero if roles.weight.table is roles.data else is_zero[label_rows] & (label_rows >= 0)
    )
    if is_zero.all():
        raise InputError(f"Every weight in {roles.weight.name!r} is zero.")
    notes += [f"Left out {is_zero.sum():,} rows of weight 0."] * bool(is_zero.any())
    return is_zero


def _summary_rows(table: Table, data_id: int | None, notes: list[str]) -> np.ndarray:
    """Return those at the end that their ids give away, in a table that wasn't read row by row."""
    is_summary = np.zeros(table.n_rows, dtype=bool)
    if data_id is not None and not table.is_streamed(table.n_candidates):
        names = table.column(data_id).texts().tolist()
        if n_found := n_last_summaries(names):
            is_summary[-n_found:] = True
            notes.append(summary_note(table.source, names[-n_found:]))
    return is_summary


def _find_id(roles: Roles, options: ReadOptions) -> int | None:
    table = roles.data
    if options.id and (position := table.find(options.id)) is not None:
        return position
    if options.id and (roles.labels is None or roles.labels.find(options.id) is None):
        raise unknown_column("--id", options.id, roles.tables)
    wanted = {table.find(name) for name in roles.split((*options.categorical, *options.allowed))}
    return ids.find_id(table, roles.not_ids(table) | {at for at in wanted if at is not None})

"""Read the rows to predict: only the model's columns, a block at a time."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing
from kfs._intake.cells import find_names
from kfs._intake.columns import Column, unseen_warning
from kfs._intake.features.as_trained import Opened, open_for, trained_options
from kfs._intake.features.inserting import inserted
from kfs._intake.features.matrices import Unseen, encode, encode_columns
from kfs._intake.files import Files, paths_of
from kfs._intake.formats.parquet import ParquetTable
from kfs._intake.options import ReadOptions
from kfs._intake.roles import ids, join
from kfs._intake.tables.grid import Grid
from kfs._intake.tables.table import Table


@dataclass(frozen=True)
class NewRows:
    """These are some consecutive rows of the file."""

    X: np.ndarray | sparse.csr_array  # the model's inputs in order, but for those in `texts`
    ids: Column | None
    texts: dict[str, np.ndarray]  # the inputs that take text as it is


def read_new_rows(
    path: Files,
    options: ReadOptions,
    card: ModelCard,
    notes: list[str],
    warnings: list[str],
    texts: Collection[str] = (),
) -> Iterator[NewRows]:
    """Yield every row in file order. `notes` and `warnings` are filled in at the end."""
    # Without ids, only their order ties the predictions to the rows, so none may be left out.
    options = trained_options(options, card)
    is_joined = options.transpose or options.long or "long" in options.trained
    is_joined = is_joined or len(paths_of(path)) > 1
    opened = open_for(card, path, replace(options, keeps_empty_rows=not is_joined))
    if _has_empty_row(opened.roles.data):  # which would hide that a column has an id in every row
        without = open_for(card, path, options)
        opened = opened if _find_id(without, options) is None else without
    id_position = _find_id(opened, options)
    names, coded, unseen = opened.card.features, opened.coded, Unseen()
    described, id_position = _described_values(
        opened, options, id_position, unseen, notes, warnings
    )
    own = list(opened.own)
    needed = [*opened.own.values(), *([] if id_position is None else [id_position])]
    n_rows = 0
    for table in chain([opened.roles.data], opened.rest):
        for block, columns in _narrowed(table, needed):
            found = dict(zip(own, columns, strict=False))
            words = {names[i]: block.column(found.pop(i)).texts() for i in own if names[i] in texts}
            X = encode(block, list(found.values()), [coded[i] for i in found], unseen)
            rows = slice(n_rows, n_rows := n_rows + block.n_rows)
            X = inserted(X, {index: values[rows] for index, values in described.items()})
            named = None if id_position is None else block.column(columns[-1])
            yield NewRows(opened.inputs(X, card), named, words)
    notes += opened.notes + table.notes
    warnings += [unseen_warning(name, list(new)) for name, new in unseen.items()]


def _described_values(
    opened: Opened,
    options: ReadOptions,
    id_position: int | None,
    unseen: Unseen,
    notes: list[str],
    warnings: list[str],
) -> tuple[dict[int, np.ndarray], int | None]:
    """Return the inputs from the labels file or `obs`, for every row, and the id that
    joined them.
    """
    roles, data, labels = opened.roles, opened.roles.data, opened.roles.labels
    if labels and all(place.table is data for place in opened.described.values()):
        raise InputError(f"{labels.source} has no covariate of this model. Leave out --labels.")
    if not opened.described:
        return {}, id_position
    roles.covariates = list(opened.described.values())
    # The join's own warning would say that rows are left out. Here they stay, with gaps.
    rows, key, _ = join.join_labels(roles, id_position, options.id, notes, [])
    columns = {
        index: place.column() if place.table is data else place.column().take(rows[rows >= 0])
        for index, place in opened.described.items()
    }
    values = encode_columns(columns, opened.coded, unseen)
    if labels and key is not None and (rows < 0).any():
        absent = data.column(key).texts()[rows < 0]
        warnings.append(f"{labels.source} lacks {listing(absent)}, whose covariates are gaps.")
        for index in (at for at, place in opened.described.items() if place.table is labels):
            values[index], known = np.full(len(rows), np.nan), values[index]
            values[index][rows >= 0] = known
    return values, key if id_position is None else id_position


def _has_empty_row(table: Table) -> bool:
    if not isinstance(table, Grid):
        return False
    is_blank = np.ones(table.n_rows, bool)
    for position in range(len(table.names)):
        if not (is_blank := is_blank & (table.column(position).texts() == "")).any():
            return False
    return True


def _narrowed(table: Table, positions: list[int]) -> Iterable[tuple[Table, list[int]]]:
    """Return the table in blocks that fit in memory, each with where these columns are in it."""
    if not isinstance(table, ParquetTable):
        return [(table, positions)]
    distinct, local = np.unique(positions, return_inverse=True)
    return ((batch, local.tolist()) for batch in table.batches(distinct.tolist() or [0]))


def _find_id(opened: Opened, options: ReadOptions) -> int | None:
    table, card, positions = opened.roles.data, opened.card, set(opened.own.values())
    if name := options.id:
        opened.roles.locate("--id", name)
        if (position := table.find(name)) is not None:
            return position
    trained = card.reader.get("id")
    is_alike = table.named or table.n_candidates == card.reader.get("width")
    position = table.find(trained) if trained and is_alike else None
    if position is not None and position not in positions:
        return position
    targets = find_names(card.targets, table.names) if table.named else ()
    return ids.find_id(table, {*positions, *(at for at in targets if at is not None)})

"""Reading the rows to predict: only the model's columns, a block at a time."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.counts import TOTAL
from kfs._core.errors import InputError, listing
from kfs._readers import covariates, features, ids, join, totals
from kfs._readers.cells import find_names
from kfs._readers.columns import Column, codings, unseen_warning
from kfs._readers.files import read_files
from kfs._readers.formats import read_in_blocks
from kfs._readers.grid import Grid
from kfs._readers.inserting import inserted
from kfs._readers.matching import by_name, find_inputs
from kfs._readers.options import ReadOptions
from kfs._readers.parquet import ParquetTable
from kfs._readers.roles import Place, Roles
from kfs._readers.table import ABSENT, Table


@dataclass(frozen=True)
class NewRows:
    """Some consecutive rows of the file."""

    X: np.ndarray | sparse.csr_array  # the model's inputs in order, but for those in `texts`
    ids: Column | None
    texts: dict[str, np.ndarray]  # the inputs that take text as it is


class _Opened(NamedTuple):
    options: ReadOptions
    roles: Roles  # its data is the first block
    rest: Iterator[Table]
    card: ModelCard  # of the columns to read: the model's, or those that give its total
    positions: list[int]  # of those among the data's own columns
    described: dict[int, Place]  # the others, by their positions in the card
    notes: list[str]


def read_new_rows(
    path: Path,
    options: ReadOptions,
    card: ModelCard,
    notes: list[str],
    warnings: list[str],
    texts: Collection[str] = (),
) -> Iterator[NewRows]:
    """Yield every row in file order. `notes` and `warnings` are filled in at the end."""
    reader = {"n_features": card.n_columns, **card.reader}
    na = (*options.na, *reader.get("na", ()))
    options = replace(options, na=na, columns=tuple(card.features), reader=reader)
    options = replace(options, covariates=tuple(reader.get("covariates", ())))
    opened = _open_as_trained(path, options, card)
    first, id_position = opened.roles.data, _find_id(opened)
    if id_position is None and isinstance(first, Grid) and not opened.options.transpose:
        # Only their order ties the predictions to the rows, so none may be left out.
        opened = _open(path, replace(opened.options, keeps_empty_rows=True), card)
    names, unseen = opened.card.features, features.Unseen()
    coded = codings(names, card.categories, reader)
    described, id_position = _described_values(opened, id_position, unseen, notes, warnings)
    own = [index for index in range(len(names)) if index not in described]
    needed = opened.positions if id_position is None else [*opened.positions, id_position]
    n_rows = 0
    for table in chain([opened.roles.data], opened.rest):
        for block, columns in _narrowed(table, needed):
            found = dict(zip(own, columns, strict=False))
            words = {names[i]: block.column(found.pop(i)).texts() for i in own if names[i] in texts}
            X = features.encode(block, list(found.values()), [coded[i] for i in found], unseen)
            rows = slice(n_rows, n_rows := n_rows + block.n_rows)
            X = inserted(X, {index: values[rows] for index, values in described.items()})
            if card.counts and TOTAL not in names:
                X = totals.with_total(X, card, opened.card)
            yield NewRows(X, None if id_position is None else block.column(columns[-1]), words)
    notes += opened.notes + table.notes
    warnings += table.warnings + [unseen_warning(name, list(new)) for name, new in unseen.items()]


def _open(path: Path, options: ReadOptions, card: ModelCard) -> _Opened:
    notes: list[str] = []
    if options.labels is None:
        blocks = read_in_blocks(path, options)
        roles = Roles(next(blocks), None)
    else:  # joining needs all the ids at once
        blocks, roles = iter(()), Roles(*read_files(path, options))
    card = _card_for_total(roles, card) if card.counts else card
    positions, described = find_inputs(
        roles, card.features, card.positions, card.n_columns, card.reader, notes, "--labels"
    )
    return _Opened(options, roles, blocks, card, positions, described, notes)


def _open_as_trained(path: Path, options: ReadOptions, card: ModelCard) -> _Opened:
    """Training's layout flags apply, unless the file names the model's columns without them."""
    flags = {
        flag: value
        for flag, value in card.reader.get("flags", {}).items()
        if flag in ("transpose", "header", "sep") and flag not in options.layout_flags
    }
    if not flags:
        return _open(path, options, card)
    with suppress(InputError):
        if (opened := _open(path, options, card)).roles.data.named:
            return opened
    try:
        return _open(path, replace(options, **flags), card)
    except InputError as as_trained:
        try:
            return _open(path, options, card)
        except InputError as plain:
            # Advice to pass a flag of training's means that the other reading got further.
            raise (
                as_trained if any(f"--{flag}" in str(plain) for flag in flags) else plain
            ) from None


def _card_for_total(roles: Roles, card: ModelCard) -> ModelCard:
    """Take the total from the data's own column, else from a sum, else from labels or `obs`.

    Those come last, since scanpy's `total_counts` may count genes that training didn't have.
    """
    table, summed, width = roles.data, totals.summing(card), len(card.features)
    if not table.named:
        if table.n_candidates == width < len(summed.features):
            return replace(card, positions=list(range(width)), n_columns=width, reader={})
        return summed
    place = roles.find(TOTAL)
    if place and roles.is_candidate(place):
        return card
    counts, present = card.counts, table.names[: table.n_candidates]
    found, _ = by_name(list(counts), list(counts.values()), card.n_columns, present)
    missing = [name for name, at in zip(counts, found, strict=True) if at == ABSENT]
    if not missing or len(missing) == len(counts):  # matching explains a file with none of them
        return card if missing else summed
    if place is None:
        raise totals.no_total(table.source, card, missing)
    described = [*card.reader.get("covariates", ()), TOTAL]
    reader = {"n_features": card.n_columns, **card.reader, "covariates": described}
    return replace(card, reader=reader)


def _described_values(
    opened: _Opened,
    id_position: int | None,
    unseen: features.Unseen,
    notes: list[str],
    warnings: list[str],
) -> tuple[dict[int, np.ndarray], int | None]:
    """The inputs from the labels file or `obs`, for every row, and the id that joined them."""
    roles, card = opened.roles, opened.card
    data, labels = roles.data, roles.labels
    if labels and all(place.table is data for place in opened.described.values()):
        raise InputError(f"{labels.source} has no covariate of this model. Leave out --labels.")
    if not opened.described:
        return {}, id_position
    roles.covariates = list(opened.described.values())
    # The join's own warning would say that rows are left out. Here they stay, with gaps.
    rows, id_position, _ = join.match_rows(roles, id_position, opened.options.id, notes, [])
    columns = {
        index: place.table.column(place.position).take(
            np.arange(data.n_rows) if place.table is data else rows[rows >= 0]
        )
        for index, place in opened.described.items()
    }
    coded = codings(card.features, card.categories, card.reader)
    values = covariates.encode(columns, coded, unseen)
    if labels:
        notes += labels.notes
        warnings += labels.warnings
    if labels and id_position is not None and (rows < 0).any():
        absent = data.column(id_position).texts()[rows < 0]
        warnings.append(f"{labels.source} lacks {listing(absent)}, whose covariates are gaps.")
        for index in (at for at, place in opened.described.items() if place.table is labels):
            values[index], known = np.full(len(rows), np.nan), values[index]
            values[index][rows >= 0] = known
    return values, id_position


def _narrowed(table: Table, positions: list[int]) -> Iterable[tuple[Table, list[int]]]:
    """The table in blocks that fit in memory, each with where these columns are in it."""
    if not isinstance(table, ParquetTable):
        return [(table, positions)]
    distinct, local = np.unique(positions, return_inverse=True)
    return ((batch, local.tolist()) for batch in table.batches(distinct.tolist() or [0]))


def _find_id(opened: _Opened) -> int | None:
    table, card, positions = opened.roles.data, opened.card, opened.positions
    if name := opened.options.id:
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

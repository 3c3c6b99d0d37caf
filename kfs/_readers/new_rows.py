"""Reading the rows to predict: only the model's columns, a block at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._readers import features, ids
from kfs._readers.columns import Column, codings, unseen_warning
from kfs._readers.formats import read_in_blocks
from kfs._readers.grid import Grid
from kfs._readers.matching import find_columns
from kfs._readers.options import ReadOptions
from kfs._readers.parquet import ParquetTable
from kfs._readers.roles import Roles
from kfs._readers.table import Table


@dataclass(frozen=True)
class NewRows:
    """Some consecutive rows of the file."""

    X: np.ndarray | sparse.csr_array  # the model's inputs, in order
    ids: Column | None


def read_new_rows(
    path: Path, options: ReadOptions, card: ModelCard, notes: list[str], warnings: list[str]
) -> Iterator[NewRows]:
    """Yield every row in file order. `notes` and `warnings` are filled in at the end."""
    reader = {"n_features": card.n_columns, **card.reader}
    na = (*options.na, *reader.get("na", ()))
    options = replace(options, na=na, columns=tuple(card.features), reader=reader)
    coded = codings(card.features, card.categories, reader)
    unseen: features.Unseen = {}
    opened = _open_as_trained(path, options, card)
    positions = opened.positions
    id_position = _find_id(opened.first, options, card, positions)
    if id_position is None and isinstance(opened.first, Grid) and not opened.options.transpose:
        # Only their order ties the predictions to the rows, so none may be left out.
        opened = _open(path, replace(opened.options, keeps_empty_rows=True), card)
    for table in chain([opened.first], opened.rest):
        needed = positions if id_position is None else [*positions, id_position]
        for block, columns in _narrowed(table, needed):
            X = features.encode(block, columns[: len(positions)], coded, unseen)
            yield NewRows(X, None if id_position is None else block.column(columns[-1]))
    notes += opened.notes + table.notes
    warnings += [unseen_warning(name, list(found)) for name, found in unseen.items()]


class _Opened(NamedTuple):
    options: ReadOptions
    first: Table
    rest: Iterator[Table]
    positions: list[int]  # of the model's inputs
    notes: list[str]


def _open(path: Path, options: ReadOptions, card: ModelCard) -> _Opened:
    blocks, notes = read_in_blocks(path, options), list[str]()
    first = next(blocks)
    found = find_columns(first, card.features, card.positions, card.n_columns, card.reader, notes)
    return _Opened(options, first, blocks, found, notes)


def _open_as_trained(path: Path, options: ReadOptions, card: ModelCard) -> _Opened:
    """Training's layout flags apply, unless the file names the model's columns without them."""
    flags = {
        flag: value
        for flag, value in card.reader.get("flags", {}).items()
        if flag in ("transpose", "header", "sep") and flag not in options.layout_flags
    }
    if flags:
        with suppress(InputError):
            if (opened := _open(path, options, card)).first.named:
                return opened
        with suppress(InputError):
            return _open(path, replace(options, **flags), card)
    return _open(path, options, card)


def _narrowed(table: Table, positions: list[int]) -> Iterable[tuple[Table, list[int]]]:
    """The table in blocks that fit in memory, each with where these columns are in it."""
    if not isinstance(table, ParquetTable):
        return [(table, positions)]
    distinct, local = np.unique(positions, return_inverse=True)
    return ((batch, local.tolist()) for batch in table.batches(distinct.tolist()))


def _find_id(
    table: Table, options: ReadOptions, card: ModelCard, positions: list[int]
) -> int | None:
    if options.id:
        return Roles(table, None).locate("--id", options.id).position
    trained = card.reader.get("id")
    is_alike = table.named or table.n_candidates == card.reader.get("width")
    position = table.find(trained) if trained and is_alike else None
    if position is not None and position not in positions:
        return position
    targets = (table.find(name) for name in card.targets) if table.named else ()
    return ids.find_id(table, {*positions, *(at for at in targets if at is not None)})

"""Reading the rows to predict: only the model's columns, a block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._readers import features, ids, matching
from kfs._readers.columns import unseen_warning
from kfs._readers.formats import read_in_blocks
from kfs._readers.options import ReadOptions
from kfs._readers.parquet import ParquetTable
from kfs._readers.roles import unknown_column
from kfs._readers.table import Table


@dataclass(frozen=True)
class Block:
    X: np.ndarray | sparse.csr_array  # the model's inputs, in order
    id_name: str | None
    ids: np.ndarray | None


def read_new_rows(
    path: Path, options: ReadOptions, card: ModelCard, notes: list[str], warnings: list[str]
) -> Iterator[Block]:
    """Yield every row in file order. `notes` and `warnings` are filled in at the end."""
    options = replace(options, na=(*options.na, *card.reader.get("na", ())))
    reader = {"n_features": card.n_columns, **card.reader}
    levels = [card.categories.get(name) for name in card.features]
    unseen: features.Unseen = {}
    positions: list[int] = []
    for table in read_in_blocks(path, options, card.features, reader):
        if not positions:
            positions = matching.find_columns(
                table, card.features, card.positions, card.n_columns, card.reader, notes
            )
            id_position = _find_id(table, options, card, positions)
        for block, columns, id_column in _narrowed(table, positions, id_position):
            X = features.encode(block, columns, levels, unseen)
            if id_column is None:
                yield Block(X, None, None)
            else:
                column = replace(block.column(id_column), na=())
                yield Block(X, column.name, column.texts())
    notes += table.notes
    warnings += [unseen_warning(name, list(found)) for name, found in unseen.items()]


def _narrowed(
    table: Table, positions: list[int], id_position: int | None
) -> Iterator[tuple[Table, list[int], int | None]]:
    if not isinstance(table, ParquetTable):
        yield table, positions, id_position
        return
    needed = list(dict.fromkeys(positions if id_position is None else [*positions, id_position]))
    local = {position: index for index, position in enumerate(needed)}
    for batch in table.batches(needed):
        id_column = None if id_position is None else local[id_position]
        yield batch, [local[position] for position in positions], id_column


def _find_id(
    table: Table, options: ReadOptions, card: ModelCard, positions: list[int]
) -> int | None:
    if options.id:
        position = table.find(options.id)
        if position is None:
            raise unknown_column("--id", options.id, [table])
        return position
    trained = card.reader.get("id")
    is_alike = table.named or table.n_candidates == card.reader.get("width")
    position = table.find(trained) if trained and is_alike else None
    if position is not None and position not in positions:
        return position
    targets = (table.find(name) for name in card.targets) if table.named else ()
    return ids.find_id(table, {*positions, *(at for at in targets if at is not None)})

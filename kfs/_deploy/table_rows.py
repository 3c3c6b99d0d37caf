"""Go from rows in any of Python's table types to the matrix of a model's inputs."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.counts import TOTAL
from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.columns import codings
from kfs._intake.features import totals
from kfs._intake.features.matching import by_name
from kfs._intake.in_memory import encoded, table_of
from kfs._intake.tables.table import ABSENT


def as_matrix(rows: Any, card: ModelCard) -> np.ndarray | sparse.csr_array:
    if isinstance(rows, Mapping):
        rows = _mapping_frame(rows, card)
    table = table_of(rows, "The rows")
    if table.named:
        read, positions = _by_name(table.names[: table.n_candidates], card)
    else:
        read, positions = _by_position(table.n_candidates, card)
    table.na, table.decimal = card.reader.get("na", ()), card.reader.get("flags", {}).get("decimal")
    X = encoded(table, positions, codings(read.features, read.categories, read.reader))
    return X if read is card else totals.with_total(X, card, read)


def _find(names: Sequence[str], card: ModelCard) -> tuple[ModelCard, list[int], list[str]]:
    """Return the card to read by, where its features are, and the matches that weren't exact."""
    if card.counts and cells.find_names([TOTAL], names) == [None]:
        card = totals.summing(card)
    return card, *by_name(card.features, card.positions, card.n_columns, names)


def _mapping_frame(rows: Mapping[Any, Any], card: ModelCard) -> pd.DataFrame:
    """Return columns as sequences, or one row as single values. Other keys may hold anything."""
    keys = list(rows)
    _, found, _ = _find(list(map(str, keys)), card)
    needed = {str(keys[at]): rows[keys[at]] for at in found if at != ABSENT}
    if all(np.ndim(value) == 0 for value in needed.values()):
        return pd.DataFrame([needed], columns=pd.Index(list(needed), dtype=object))
    return pd.DataFrame(needed)


def _by_name(names: Sequence[str], card: ModelCard) -> tuple[ModelCard, list[int]]:
    read, found, respelled = _find(names, card)
    absent = [name for name, at in zip(read.features, found, strict=True) if at == ABSENT]
    if missing := sorted(set(absent) & set(card.features), key=absent.index):
        raise InputError(
            f"The rows lack {len(missing):,} of the {len(card.features):,} columns needed: "
            f"{listing(missing, 20)}."
        )
    if absent:
        raise totals.no_total("the rows", card, absent)
    if respelled:
        message = f"Columns matched despite case or spaces: {listing(respelled)}."
        warnings.warn(message, stacklevel=6)
    return read, found


def _by_position(width: int, card: ModelCard) -> tuple[ModelCard, list[int]]:
    if width == card.n_columns:
        read = totals.summing(card) if card.counts else card
        return read, read.positions
    if width == len(card.features):
        return card, list(range(width))
    raise InputError(
        f"Expected the model's {len(card.features):,} columns or all {card.n_columns:,} "
        f"of training, and got {width:,}."
    )

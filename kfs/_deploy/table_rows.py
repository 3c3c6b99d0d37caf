"""From rows in any of Python's table types to the matrix of a model's inputs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.counts import TOTAL
from kfs._core.errors import InputError, listing
from kfs._readers import cells, frames
from kfs._readers.columns import Column, codings
from kfs._readers.features import totals
from kfs._readers.features.matching import by_name
from kfs._readers.tables.table import ABSENT


def as_matrix(rows: Any, card: ModelCard) -> np.ndarray | sparse.csr_array:
    if isinstance(rows, Mapping):
        rows = _mapping_frame(rows, card)
    frame = frames.as_pandas(rows)
    if frame is not None and not frames.is_unnamed(frame):
        read, positions = _by_name(frames.frame_names(frame), card)
    else:
        table = frame if frame is not None else rows if sparse.issparse(rows) else _array(rows)
        read, positions = _by_position(table.shape[1], card)
    if frame is not None:
        X = _encode(frame, positions, read)
    elif sparse.issparse(table):
        X = sparse.csr_array(table)[:, positions]
    elif table.dtype.kind in "biuf":
        X = table[:, positions]
    else:
        X = _encode(pd.DataFrame(table), positions, read)
    return X if read is card else totals.with_total(X, card, read)


def _array(rows: Any) -> np.ndarray:
    array = np.asarray(rows)
    if array.ndim < 2:
        raise InputError(
            f"Expected rows by columns, and got shape {array.shape}. Pass one row as [row]."
        )
    return array.reshape(len(array), -1) if array.ndim > 2 else array  # images


def _find(names: Sequence[str], card: ModelCard) -> tuple[ModelCard, list[int], list[str]]:
    """The card to read by, where its features are, and the matches that weren't exact."""
    if card.counts and cells.find_names([TOTAL], names) == [None]:
        card = totals.summing(card)
    return card, *by_name(card.features, card.positions, card.n_columns, names)


def _mapping_frame(rows: Mapping[Any, Any], card: ModelCard) -> pd.DataFrame:
    """Columns as sequences, or one row as single values. Other keys may hold anything."""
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


def _encode(frame: pd.DataFrame, positions: list[int], card: ModelCard) -> np.ndarray:
    reader, pairs = card.reader, zip(positions, card.features, strict=True)
    columns = [frames.frame_column(frame, *pair, reader.get("na", ())) for pair in pairs]
    if mark := reader.get("flags", {}).get("decimal"):
        columns = [_with_decimal(column, mark) for column in columns]
    return frames.encode(columns, codings(card.features, card.categories, reader))


def _with_decimal(column: Column, mark: str) -> Column:
    """Training's `--decimal` settles numbers that are still text, unless they show their own."""
    if pd.api.types.infer_dtype(column.values) != "string":
        return column
    return replace(column, decimal=cells.find_decimal(column.distinct[1]) or mark)

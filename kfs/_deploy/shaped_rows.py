"""Shape rows for a user's own model that takes sequences, images or named inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.errors import InputError, listing
from kfs._deploy.session import Input, Session
from kfs._intake import cells, frames
from kfs._intake.columns import Column


def channels(rows: Any, session: Session) -> np.ndarray:
    """Return the model's channels, from an array that has those or all of training's on its last
    axis.
    """
    card, array = session.card, np.asarray(rows)
    *inner, _ = session.inputs["features"].shape
    if array.dtype.kind in "biuf":
        if _fits(array, (*inner, card.n_columns)):
            return array[..., card.positions]
        if _fits(array, (*inner, len(card.features))):
            return array
    widths = " or ".join(map(str, sorted({len(card.features), card.n_columns})))
    raise InputError(
        f"{session.source} takes an array of numbers of shape {_spelled((*inner, widths))}, "
        f"and got {array.dtype} of shape {array.shape}."
    )


def named_inputs(rows: Any, session: Session) -> dict[str, np.ndarray]:
    """Return an array for each input, from the column or the key of its name."""
    if (frame := frames.as_pandas(rows)) is not None:
        rows = dict(zip(frames.frame_names(frame), (c for _, c in frame.items()), strict=True))
    if not isinstance(rows, Mapping):
        raise InputError(
            f"{session.source} has the named inputs {listing(session.inputs)}. "
            "Pass a frame or a mapping with those names."
        )
    keys = list(rows)
    found = dict(
        zip(session.inputs, cells.find_names(session.inputs, list(map(str, keys))), strict=True)
    )
    if missing := [name for name, at in found.items() if at is None]:
        raise InputError(f"The rows lack {len(missing):,} of the inputs: {listing(missing, 20)}.")
    inputs = {
        name: _shaped(name, rows[keys[at]], session.inputs[name])
        for name, at in found.items()
        if at is not None
    }
    if len(set(map(len, inputs.values()))) > 1:
        lengths = ", ".join(f"{name!r} has {len(values):,}" for name, values in inputs.items())
        raise InputError(f"The inputs need the same number of rows, and {lengths}.")
    return inputs


def _shaped(name: str, values: Any, wanted: Input) -> np.ndarray:
    try:
        array = np.atleast_1d(values)
        if array.dtype.hasobject and array.ndim == 1 and len(array) and np.ndim(array[0]):
            array = np.stack(array.tolist())  # a column whose cells are lists
    except ValueError:
        raise InputError(f"The rows of {name!r} differ in length. Pad them to one.") from None
    if {*array.shape[1:], *wanted.shape} <= {1}:
        array = array.reshape(len(array), *wanted.shape)
    if not _fits(array, wanted.shape):
        raise InputError(
            f"The input {name!r} takes the shape {_spelled(wanted.shape)}, and got {array.shape}."
        )
    if array.dtype.kind in "biuf" and not wanted.dtype.hasobject:
        return array
    width = max(1, array[:1].size)
    column = Column(
        name, pd.Series(array.ravel()), lambda at: f"Row {at // width}", from_file=False
    )
    if not wanted.dtype.hasobject:
        return column.numbers().reshape(array.shape)
    # Text goes in as it is, since the model's own vocabulary reads it.
    pairs = zip(array.ravel().tolist(), column.texts(), strict=True)
    texts = [cell if isinstance(cell, str) else text for cell, text in pairs]
    return np.array(texts, dtype=object).reshape(array.shape)


def _fits(array: np.ndarray, row_shape: tuple[int | None, ...]) -> bool:
    sizes = zip(row_shape, array.shape[1:], strict=False)
    return array.ndim == 1 + len(row_shape) and all(size in (None, got) for size, got in sizes)


def _spelled(row_shape: tuple[int | str | None, ...]) -> str:
    return f"({', '.join(['rows', *(str(size or 'any') for size in row_shape)])})"

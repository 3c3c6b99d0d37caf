"""Checking the arguments of `select`."""

from numbers import Integral
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from kfs._core.errors import InputError


def checked_data(
    model: keras.Model, X: ArrayLike, y: Any, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, Any, np.ndarray | None]:
    X = _finite("X", X)
    shape = model.inputs[0].shape[1:]
    if X.shape[1:] != shape or len(X) < 2:
        raise InputError(f"X has shape {X.shape}. The model needs 2 or more rows of shape {shape}.")

    def one_a_row(name: str, values: ArrayLike) -> np.ndarray:
        array = _finite(name, values)
        if array.shape[:1] != X.shape[:1]:
            raise InputError(f"{name} has shape {array.shape}, and X has {len(X):,} rows.")
        return array

    if isinstance(y, dict):
        y = {name: one_a_row(f"y[{name!r}]", part) for name, part in y.items()}
    elif len(model.outputs) > 1 and isinstance(y, list | tuple):
        y = [one_a_row(f"y[{at}]", part) for at, part in enumerate(y)]
    else:
        y = one_a_row("y", y)
    return X, y, None if sample_weight is None else one_a_row("sample_weight", sample_weight)


def _finite(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    try:
        array = array if array.dtype.kind in "iuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense array of numbers, as the model reads.") from error
    if not np.isfinite(array).all():
        place = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise InputError(f"{name}[{place}] is NaN or infinite. Fill it in, or drop that row.")
    return array


def checked_count(k: int, n_varying: int) -> int:
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= k <= n_varying:
        raise InputError(
            f"n_features_to_select is {k!r}, and X has {n_varying:,} columns that vary. "
            f"Give a whole number from 1 to {n_varying:,}."
        )
    return int(k)

"""Check the user's data, split it, and serve it as batches."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from operator import itemgetter
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from keras import tree

from kfs._core.errors import InputError, listing
from kfs._core.recipe import BATCH_SIZE
from kfs._deploy.calling import input_names
from kfs._intake.frames import frame_names
from kfs.keras._selection import recipe

# A larger dataset is streamed through a pool of this size, as through a shuffle buffer.
_POOL_ROWS, _POOL_BYTES = 100_000, 2**27
Batch = dict[str, Any]  # "x" has an array for each input; "y"; and perhaps "weights"


class Rows:
    """It holds arrays as they are, and of a large `tf.data.Dataset` only a part at a time."""

    def __init__(
        self, model: keras.Model, X: Any, y: Any, sample_weight: Any, rng: np.random.Generator
    ) -> None:
        self._model, self._rng = model, rng
        self._stream: Iterator[Batch] | None = None
        self._changes: list[Callable[[Batch], Batch]] = []  # to each batch of the stream
        self._withheld: list[int] = []  # the hashes of held-out rows, which the stream skips
        self.names: list[str] | None = None  # of a single input's columns
        if not isinstance(X, tf.data.Dataset):
            self._pool = self._checked(X, y, sample_weight)
        elif y is not None or sample_weight is not None:
            raise InputError("A tf.data.Dataset holds its own targets and weights. Pass y=None.")
        else:
            self._pool = self._filled(X)
        self._positions = np.arange(len(self._pool["x"][0]))  # of these rows in the pool
        if len(self) < 2:
            raise InputError(f"X has {len(self)} row. The model needs 2 or more.")

    def __len__(self) -> int:
        return len(self._positions)

    @property
    def are_few(self) -> bool:
        return len(self) < recipe.FEW_ROWS and not self.is_streamed

    @property
    def y(self) -> Any:
        return tree.map_structure(lambda part: part[self._positions], self._pool["y"])

    @property
    def is_streamed(self) -> bool:
        return self._stream is not None

    @property
    def bytes_a_row(self) -> int:
        return _n_bytes(self._pool) // len(self._pool["x"][0]) + 1

    @property
    def n_at_once(self) -> int:
        """Return so many rows can pass through a model together without filling the memory."""
        return int(np.clip(2**22 // self.bytes_a_row, BATCH_SIZE, 4096))

    def take(self, positions: np.ndarray) -> Batch:
        places = self._positions[positions]
        return tree.map_structure(lambda part: part[places], self._pool)

    def everything(self) -> Batch:
        return self.take(np.arange(len(self)))

    def batches(self) -> Iterator[Batch]:
        return map(self.take, np.array_split(np.arange(len(self)), -(-len(self) // self.n_at_once)))

    def part(self, positions: np.ndarray) -> "Rows":
        """Return these of the rows, without a copy of their values."""
        part = copy.copy(self)
        part._positions = self._positions[positions]
        return part

    def spread(self, most: int) -> "Rows":
        """Return evenly spaced rows."""
        return self.part(np.arange(0, len(self), -(-len(self) // most)))

    def holds(self, whole: "Rows", positions: np.ndarray) -> np.ndarray:
        """Return a mask of the positions in `whole` whose rows are also among these."""
        return np.isin(whole._positions[positions], self._positions)

    def split(self, positions: np.ndarray) -> tuple["Rows", "Rows"]:
        """Return the other rows, and these. A stream no longer brings these, nor overwrites
        them.
        """
        held_out = self.part(positions)
        if self.is_streamed:
            self._withheld += _hashes(held_out.everything())
        return self.part(np.setdiff1d(np.arange(len(self)), positions)), held_out

    def transform(self, change: Callable[[Batch], Batch]) -> None:
        """Change the rows, and with them those of any part."""
        self._pool |= change(self._pool)
        self._changes.append(change)

    @staticmethod
    def with_columns(parts: Iterable["Rows"], columns: np.ndarray) -> list["Rows"]:
        """Return each with only these columns of its one input. Those that shared a pool
        still do.
        """
        pools, narrowed = dict[int, Batch](), [copy.copy(each) for each in parts]
        for rows in narrowed:
            if id(rows._pool) not in pools:
                (x,) = rows._pool["x"]
                narrow = x.reshape(len(x), -1).take(columns, axis=1)
                pools[id(rows._pool)] = rows._pool | {"x": [narrow]}
            rows._pool = pools[id(rows._pool)]
        return narrowed

    def draw(self, *shape: int) -> Batch:
        """Return random rows. A stream first moves on by as many."""
        wanted = min(int(np.prod(shape)), len(self))
        while self._stream is not None and wanted > 0:
            batch = next(self._stream)
            for change in self._changes:
                batch = change(batch)
            places = self._rng.choice(self._positions, len(batch["x"][0]))
            for old, new in zip(tree.flatten(self._pool), tree.flatten(batch), strict=True):
                old[places] = new
            wanted -= max(len(places), 1)
        return self.take(self._rng.integers(len(self), size=shape))

    def _filled(self, dataset: tf.data.Dataset) -> Batch:
        batches, n_rows, n_bytes = [], 0, 0
        first_pass = self._batches(dataset)
        for batch in first_pass:
            batches.append(batch)
            n_rows, n_bytes = n_rows + len(batch["x"][0]), n_bytes + _n_bytes(batch)
            if n_rows >= _POOL_ROWS or n_bytes >= _POOL_BYTES:
                self._stream = chain(first_pass, self._again_and_again(dataset))
                break
        if not batches:
            raise InputError("The dataset X is empty.")
        return tree.map_structure(lambda *parts: np.concatenate(parts), *batches)

    def _again_and_again(self, dataset: tf.data.Dataset) -> Iterator[Batch]:
        while True:
            batches = self._batches(dataset)
            if (first := next(batches, None)) is None:
                raise InputError("The dataset X gave its rows only once. Make it start again.")
            waiting = Counter(self._withheld)  # a row's equals are other rows, and stay
            for batch in chain([first], batches):
                is_new = np.ones(len(batch["x"][0]), bool)
                for at, key in enumerate(_hashes(batch)):
                    if waiting[key]:
                        waiting[key], is_new[at] = waiting[key] - 1, False
                yield tree.map_structure(itemgetter(is_new), batch)

    def _batches(self, dataset: tf.data.Dataset) -> Iterator[Batch]:
        spec = dataset.element_spec
        if not isinstance(spec, tuple) or len(spec) not in (2, 3):
            raise InputError("The dataset X must give batches of (x, y) or (x, y, weights).")
        if any(part.shape.rank == 0 for part in tree.flatten(spec)):
            raise InputError("The dataset X gives single rows. Pass X.batch(128).")
        first = None
        for parts in dataset.as_numpy_iterator():
            batch = self._checked(*keras.utils.unpack_x_y_sample_weight(parts))
            shapes = [part.shape[1:] for part in tree.flatten(batch)]
            if shapes != (first := first or shapes):
                raise InputError(
                    f"The dataset X has rows of shapes {first} and {shapes}. Pad all to one length."
                )
            yield batch

    def _checked(self, X: Any, y: Any, sample_weight: Any) -> Batch:
        x = [_suiting(*each) for each in zip(*self._by_input(X), self._model.inputs, strict=True)]
        if y is None:
            raise InputError("y is None, as only a tf.data.Dataset allows. Pass the targets.")

        def one_a_row(name: str, values: Any) -> Any:
            if isinstance(values, Mapping):
                return {key: one_a_row(f"{name}[{key!r}]", part) for key, part in values.items()}
            is_several = len(self._model.outputs) > 1 and isinstance(values, list | tuple)
            if is_several and len(values) == len(self._model.outputs) and np.ndim(values[0]):
                return [one_a_row(f"{name}[{at}]", part) for at, part in enumerate(values)]
            array = _finite(name, values)
            if array.shape[:1] != x[0].shape[:1]:
                raise InputError(f"{name} has shape {array.shape}, and X has {len(x[0]):,} rows.")
            return array.astype("f4", copy=False) if array.dtype.kind == "f" else array

        if len(lengths := {len(part) for part in x}) > 1:
            raise InputError(f"The parts of X have {listing(sorted(lengths))} rows. Even them up.")
        weights = (
            {} if sample_weight is None else {"weights": one_a_row("sample_weight", sample_weight)}
        )
        return {"x": x, "y": one_a_row("y", y), **weights}

    def _by_input(self, X: Any) -> tuple[list[str], list[Any]]:
        """Return, for each of the model's inputs, what to call its part of X, and that part."""
        names = input_names(self._model)
        if hasattr(X, "to_pandas"):  # polars, Arrow
            X = X.to_pandas()
        if isinstance(X, Mapping | pd.DataFrame):
            if set(names) <= set(X.keys()) and (len(names) > 1 or not self._is_a_row(X)):
                return [f"X[{name!r}]" for name in names], [X[name] for name in names]
            if len(names) > 1:
                missing = [name for name in names if name not in X]
                raise InputError(f"X lacks the model's inputs {listing(missing)}.")
            X = pd.DataFrame({key: np.ravel(X[key]) for key in X}) if isinstance(X, Mapping) else X
            self.names = None if isinstance(X.columns, pd.RangeIndex) else list(frame_names(X))
        is_list = isinstance(X, list | tuple) and len(X) == len(names)
        if len(names) == 1:
            return ["X"], [X[0] if is_list else X]
        if not is_list and np.shape(X)[1:] != (len(names),):
            raise InputError(
                f"The model has the inputs {listing(names)}. Pass X as a dict, a DataFrame or a "
                "list, with a part for each."
            )
        return [f"X[{at}]" for at in range(len(names))], list(X if is_list else np.transpose(X))

    def _is_a_row(self, X: Any) -> bool:
        """Tell whether X's columns are those of the only input, even if one has that
        input's name.
        """
        return len(X.keys()) > 1 and self._model.inputs[0].shape[1:] == (len(X.keys()),)


def _suiting(name: str, values: Any, given: keras.KerasTensor) -> np.ndarray:
    array = _text(name, values) if given.dtype == "string" else _finite(name, values)
    shape = given.shape[1:]
    if array.ndim and shape[-1:] == (1,) and array.ndim == len(shape):  # Keras does this too
        array = array[..., None]
    elif array.ndim == len(shape) + 2 and array.shape[-1] == 1:
        array = array[..., 0]
    sizes = zip(shape, array.shape[1:], strict=False)
    if array.ndim != len(shape) + 1 or any(size not in (None, found) for size, found in sizes):
        raise InputError(f"{name} has shape {array.shape}. The model needs rows of shape {shape}.")
    return array


def _finite(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    try:
        array = array if array.dtype.kind in "iuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a dense array of numbers, as the model reads.") from error
    # The sum spares a mask as large as the array, which may be mapped from a file.
    if not np.isfinite(array.sum(dtype=float)):
        place = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise InputError(f"{name}[{place}] is NaN or infinite. Fill it in, or drop that row.")
    return array


def _text(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values, object)
    for at, item in enumerate(array.flat):
        if not isinstance(item, str | bytes):
            raise InputError(f"{name}[{at}] is {item!r}, and the model reads text there. Fill it.")
    return array


def _hashes(batch: Batch) -> list[int]:
    parts = [
        (tuple(np.ravel(row)) for row in part)
        if part.dtype.hasobject
        else map(np.ndarray.tobytes, part.reshape(len(part), -1))
        for part in tree.flatten((batch["x"], batch["y"]))
    ]
    return list(map(hash, zip(*parts, strict=True)))


def _n_bytes(batch: Batch) -> int:
    return sum(part.nbytes for part in tree.flatten(batch))

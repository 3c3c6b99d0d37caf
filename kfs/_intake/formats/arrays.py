"""Read NumPy files, and find features and labels among a file's named arrays."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from kfs._core.errors import InputError, listing
from kfs._intake.cells import to_text
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.arrow import ArrowTable
from kfs._intake.tables.table import Table, array_table

_FEATURE_KEYS = ("x", "fea", "data", "features", "images")
_LABEL_KEYS = ("y", "gnd", "labels", "label", "target", "targets")
_NAME_KEYS = ("feature_names", "names", "columns")
_ID_KEYS = ("ids", "id")
_SPARSE_KEYS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"}


def read_npy(path: Path, options: ReadOptions) -> Table:
    limits.check_bytes(path.name, path.stat().st_size)
    with path.open("rb") as file:
        _check_header(path.name, file)
    with _without_pickles(path.name):
        array = np.load(path)
    if not array.dtype.names and array.shape[1:] not in ((), (1,)):
        return from_arrays(path.name, {"X": array}, options)
    # A record array, or one column such as a file of labels. Either may hold text.
    columns = {name: array[name] for name in array.dtype.names or ()} or {"x0": array}
    limits.check_shape(path.name, (len(array), len(columns)))
    data = pa.table({name: _native(values.ravel()) for name, values in columns.items()})
    names, named = list(map(to_text, columns)), bool(array.dtype.names)
    return ArrowTable(path.name, names, len(data), data=data, named=named)


def read_npz(path: Path, options: ReadOptions) -> Table:
    limits.check_zip(path)
    with _without_pickles(path.name), np.load(path) as arrays:
        for member in arrays.zip.namelist():
            with arrays.zip.open(member) as file:
                _check_header(path.name, file)
        if {"format", "shape", "data"} <= set(arrays):
            others = {key: arrays[key] for key in arrays if key not in _SPARSE_KEYS}
            return from_arrays(path.name, others | {"X": sparse.load_npz(path)}, options)
        return from_arrays(path.name, arrays, options)


def read_unflattened(path: Path, names: Sequence[str] | None) -> np.ndarray | dict[str, np.ndarray]:
    """Return the features in their own shape or, given the `names` of a model's inputs, those
    arrays.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() not in ((".npz",) if names else (".npy", ".npz")):
        wanted = f".npz, with the arrays {listing(names)}" if names else ".npy or .npz"
        raise InputError(f"This model takes arrays, which {path.name} can't hold. Use {wanted}.")
    with limits.refusing_damage(path.name, "a NumPy file"), _without_pickles(path.name):
        limits.check_bytes(path.name, path.stat().st_size)
        if isinstance(arrays := np.load(path), np.ndarray):
            return arrays
        with arrays:
            limits.check_zip(path)
            if names:
                return {name: arrays[name] for name in names if name in arrays}
            return arrays[_features_key(path.name, arrays, list(arrays))]


def _check_header(source: str, file: IO[bytes]) -> None:
    if np.lib.format.read_magic(file) == (1, 0):  # later versions are for records of many fields
        shape, _, _ = np.lib.format.read_array_header_1_0(file)
        limits.check_count(source, math.prod(shape), "values")


@contextmanager
def _without_pickles(source: str) -> Iterator[None]:
    """NumPy refuses pickles, but advises allowing them."""
    try:
        yield
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        raise InputError(
            f"{source} holds pickled Python objects, and kfs never unpickles a file. "
            "Save its arrays again after .astype(float) or .astype(str)."
        ) from None


def from_arrays(source: str, arrays: Mapping[str, Any], options: ReadOptions) -> Table:
    """Build a table from a file's arrays. Those without a role needn't be readable."""
    named = {*options.expected} - {*options.columns} | {*options.trained.get("covariates", ())}
    asked = [key for key in arrays if key in named]
    key = _features_key(source, arrays, [key for key in arrays if key not in asked])
    matrix = arrays[key]
    image_shape = matrix.shape[1:3] if matrix.shape[3:] in ((), (1,)) and matrix.ndim > 2 else None
    if not sparse.issparse(matrix):
        matrix = _native(matrix.reshape(len(matrix), -1))
    matrix = matrix.T if options.transpose else matrix

    label_key, id_key, name_key = (_first(k, arrays) for k in (_LABEL_KEYS, _ID_KEYS, _NAME_KEYS))
    wanted = [name for name in dict.fromkeys([label_key, id_key, *asked]) if name and name != key]
    columns_of = {name: _row_arrays(source, name, arrays[name], matrix.shape) for name in wanted}
    extras = dict(column for columns in columns_of.values() for column in columns.items())
    target_keys = [name for name in options.target if name in columns_of] or [label_key or ""]
    names = np.ravel(arrays[name_key]).tolist() if name_key else None
    if names is not None and len(names) != matrix.shape[1]:
        raise InputError(f"{source} has {len(names):,} {name_key} for {matrix.shape[1]:,} columns.")
    return array_table(
        source,
        matrix,
        names,
        extras,
        options,
        id_key,
        targets=[column for name in target_keys for column in columns_of.get(name, ())],
        image_shape=None if options.transpose else image_shape,
    )


def _first(usual: Iterable[str], keys: Iterable[str]) -> str | None:
    return next((key for name in usual for key in keys if key.lower() == name), None)


def _features_key(source: str, arrays: Mapping[str, Any], keys: list[str]) -> str:
    if key := _first(_FEATURE_KEYS, keys):
        return key
    shapes = {}
    for key in keys:
        with suppress(ValueError):  # a struct or a pickle, which may just be notes
            shapes[key] = arrays[key].shape
    matrices = [key for key, shape in shapes.items() if len(shape) > 1 and min(shape[:2]) > 1]
    if len(matrices) == 1:
        return matrices[0]
    raise InputError(
        f"{source} has no array named X or fea; it has {listing(keys, 10) or 'none'}. "
        "Save the features as X and the labels as y."
    )


def _row_arrays(source: str, name: str, array: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """Return an array with one entry a row, as one column, or as `y0, y1, …` if it has several."""
    array = _native(np.atleast_1d(array.toarray() if sparse.issparse(array) else array))
    if len(array) != shape[0] and array.shape[-1] == shape[0]:
        array = array.T
    if len(array) != shape[0]:
        fix = " Pass --transpose if samples are in columns." if shape[1] in array.shape else ""
        raise InputError(
            f"{source} has {shape[0]:,} rows, and {name!r} has shape {array.shape}.{fix}"
        )
    columns = array.reshape(len(array), -1).T
    if len(columns) == 1:
        return {name: columns[0]}
    return {f"{name}{index}": column for index, column in enumerate(columns)}


def _native(array: np.ndarray) -> np.ndarray:
    """pandas and Arrow refuse the other byte order, and half floats."""
    dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    return array.astype(dtype, copy=False)

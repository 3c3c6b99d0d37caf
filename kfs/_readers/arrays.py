"""NumPy files, and the rule that finds features and labels among a file's named arrays."""

import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from scipy import sparse

from kfs._core.errors import InputError, listing
from kfs._readers import limits
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table, array_table

_FEATURE_KEYS = ("x", "fea", "data", "features", "images")
_LABEL_KEYS = ("y", "gnd", "labels", "label", "target", "targets")
_NAME_KEYS = ("feature_names", "names", "columns")
_ID_KEYS = ("ids", "id")
_SPARSE_KEYS = {"format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets"}

Shapes = Mapping[str, tuple[int, ...]]


def read_npy(path: Path, options: ReadOptions) -> Table:
    with limits.refusing_damage(path.name, "a NumPy array"):
        with path.open("rb") as file:
            _check_header(path.name, file)
        array = np.load(path, allow_pickle=False)
        if array.dtype.names or (array.ndim == 1 or array.shape[1:] == (1,)):
            return _read_columns(path.name, array, options)
        return from_arrays(path.name, {"X": array.shape}, lambda _: array, options)


def _read_columns(source: str, array: np.ndarray, options: ReadOptions) -> Table:
    """A record array, or one column such as a file of labels. Either may hold text."""
    import pyarrow as pa

    from kfs._readers.arrow import arrow_table

    columns = {name: array[name] for name in array.dtype.names or ()} or {"x0": array}
    native = {name: _native(values.ravel()) for name, values in columns.items()}
    return arrow_table(source, pa.table(native), named=bool(array.dtype.names), na=options.na)


def read_npz(path: Path, options: ReadOptions) -> Table:
    with limits.refusing_damage(path.name, "a NumPy archive"):
        limits.check_zip(path)
        with ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
            shapes = {}
            for key in arrays.files:
                with archive.open(f"{key}.npy") as file:
                    shapes[key] = _header(file)[0]

            def fetch(key: str) -> Any:
                if key not in arrays.files:
                    return _read_sparse(path, shapes[key])
                with archive.open(f"{key}.npy") as file:
                    _check_header(f"{key!r} in {path.name}", file)
                return arrays[key]

            if {"format", "shape", "data"} <= shapes.keys():
                rest = shapes.keys() - _SPARSE_KEYS - {"_is_array"}
                shapes = {key: shape for key, shape in shapes.items() if key in rest}
                shapes["X"] = tuple(fetch("shape").tolist())
            return from_arrays(path.name, shapes, fetch, options)


def _read_sparse(path: Path, shape: tuple[int, ...]) -> Any:
    limits.check_shape(path.name, shape, n_values=0)
    return sparse.load_npz(path)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read(file)
    return shape, dtype


def _check_header(source: str, file: IO[bytes]) -> None:
    shape, dtype = _header(file)
    if dtype.hasobject:
        raise InputError(
            f"{source} holds pickled Python objects, and kfs never unpickles a file. "
            "Save it again after .astype(float) or .astype(str)."
        )
    limits.check_bytes(source, math.prod(shape) * dtype.itemsize)
    limits.check_values(source, math.prod(shape) * len(dtype.names or [None]))


def from_arrays(
    source: str, shapes: Shapes, fetch: Callable[[str], Any], options: ReadOptions
) -> Table:
    """Build a table from a file's arrays, fetching only those that have a role."""
    asked = [name for name in options.named_columns if name in shapes]
    key = _features_key(source, {k: shape for k, shape in shapes.items() if k not in asked})
    matrix = fetch(key)
    image_shape = matrix.shape[1:3] if matrix.shape[3:] in ((), (1,)) and matrix.ndim > 2 else None
    if sparse.issparse(matrix):
        limits.check_shape(source, matrix.shape, n_values=matrix.nnz)
        if hasattr(matrix, "check_format"):
            matrix.check_format(full_check=True)
        matrix = sparse.csr_array(matrix.T if options.transpose else matrix)
    else:
        matrix = matrix.reshape(len(matrix), math.prod(matrix.shape[1:]))
        matrix = _native(matrix.T if options.transpose else matrix)
        limits.check_shape(source, matrix.shape)

    label_key, id_key = _first(_LABEL_KEYS, shapes), _first(_ID_KEYS, shapes)
    extras: dict[str, np.ndarray] = {}
    columns_of = {}
    for name in dict.fromkeys([label_key, id_key, *asked]):
        if name is not None and name != key:
            columns_of[name] = _row_arrays(source, name, fetch(name), matrix.shape)
            extras |= columns_of[name]
    target_keys = [name for name in options.target if name in columns_of] or [label_key or ""]
    name_key = _first(_NAME_KEYS, shapes)
    names = np.ravel(fetch(name_key)).tolist() if name_key else None
    if names is not None and len(names) != matrix.shape[1]:
        raise InputError(
            f"{source} has {len(names):,} names in {name_key!r} for {matrix.shape[1]:,} columns."
        )
    return array_table(
        source,
        matrix,
        names,
        extras,
        row_names=matrix.shape[1] + list(extras).index(id_key) if id_key in extras else None,
        targets=[column for name in target_keys for column in columns_of.get(name, ())],
        image_shape=None if options.transpose else image_shape,
        na=options.na,
    )


def _first(usual: Iterable[str], keys: Iterable[str]) -> str | None:
    return next((key for name in usual for key in keys if key.lower() == name), None)


def _features_key(source: str, shapes: Shapes) -> str:
    if key := _first(_FEATURE_KEYS, [key for key, shape in shapes.items() if shape]):
        return key
    matrices = [key for key, shape in shapes.items() if len(shape) > 1 and min(shape[:2]) > 1]
    if len(matrices) == 1:
        return matrices[0]
    raise InputError(
        f"{source} has no array named X or fea; it has {listing(shapes, 10) or 'none'}. "
        "Save the features as X and the labels as y."
    )


def _row_arrays(source: str, name: str, array: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """An array with one entry a row, as one column, or as `y0, y1, …` if it has several."""
    if sparse.issparse(array):
        limits.check_shape(source, array.shape)
        array = array.toarray()
    array = _native(np.atleast_1d(array))
    if len(array) != shape[0] and array.shape[-1] == shape[0]:
        array = array.T
    if len(array) != shape[0]:
        fix = " Pass --transpose if samples are in columns." if shape[1] in array.shape else ""
        raise InputError(
            f"{source} has {shape[0]:,} rows, and {name!r} has shape {array.shape}.{fix}"
        )
    columns = array.reshape(len(array), math.prod(array.shape[1:])).T
    if len(columns) == 1:
        return {name: columns[0]}
    return {f"{name}{index}": column for index, column in enumerate(columns)}


def _native(array: np.ndarray) -> np.ndarray:
    """pandas and Arrow refuse the other byte order, and half floats."""
    dtype = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
    return array.astype(dtype, copy=False)

"""MATLAB files: SciPy reads them up to v7, and h5py reads v7.3."""

import math
import struct
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from kfs._core.errors import InputError
from kfs._io import limits
from kfs._io.arrays import from_arrays
from kfs._io.hdf5 import open_hdf5
from kfs._io.options import ReadOptions
from kfs._io.table import Table

_HEADER_BYTES = 128
_COMPRESSED = 15  # the type code of a zlib-packed variable


def read_mat(path: Path, options: ReadOptions) -> Table:
    import h5py

    with limits.refusing_damage(path.name, "a MATLAB file"):
        return (_read_v73 if h5py.is_hdf5(path) else _read_v5)(path, options)


def _read_v5(path: Path, options: ReadOptions) -> Table:
    from scipy.io import loadmat, whosmat

    _check_v5(path)
    listed = whosmat(path, appendmat=False)
    shapes = {name: shape for name, shape, _ in listed}
    kinds = {name: kind for name, _, kind in listed}

    def fetch(key: str) -> Any:
        if kinds[key] in ("struct", "object", "opaque", "function"):
            raise _unreadable(path.name, key)
        limits.check_shape(path.name, 1, 1, 0 if kinds[key] == "sparse" else math.prod(shapes[key]))
        array = loadmat(path, appendmat=False, variable_names=[key])[key]
        if kinds[key] != "cell":
            return array
        return np.array([cell.item() if cell.size else "" for cell in array.ravel()], dtype=object)

    return from_arrays(path.name, shapes, fetch, options)


def _check_v5(path: Path) -> None:
    """Add up the unpacked sizes, which each variable states in its first eight bytes."""
    size = path.stat().st_size
    limits.check_bytes(path.name, size)
    total = 0
    with path.open("rb") as file:
        order = {b"IM": "<II", b"MI": ">II"}.get(file.read(_HEADER_BYTES)[-2:])
        while order and len(tag := file.read(8)) == 8:
            kind, n_bytes = struct.unpack(order, tag)
            end = file.tell() + n_bytes
            if end > size:
                raise EOFError("it ends inside a variable")
            if kind == _COMPRESSED:
                start = zlib.decompressobj().decompress(file.read(min(n_bytes, 4096)), 8)
                n_bytes = struct.unpack(order, start)[1]
            total += n_bytes
            limits.check_bytes(path.name, total)
            file.seek(end)


def _read_v73(path: Path, options: ReadOptions) -> Table:
    with open_hdf5(path) as file:
        shapes = {key: _shape(item) for key, item in file.items() if not key.startswith("#")}
        return from_arrays(path.name, shapes, lambda key: _array(path.name, file[key]), options)


def _shape(item: Any) -> tuple[int, ...]:
    if "MATLAB_sparse" in item.attrs:
        return int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
    return getattr(item, "shape", ())[::-1]  # HDF5 holds MATLAB's axes in reverse


def _array(source: str, item: Any) -> Any:
    kind = item.attrs.get("MATLAB_class", b"")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if "MATLAB_sparse" in item.attrs:
        limits.check_shape(source, *_shape(item), n_values=0)
        values, rows = (item[key][()] if key in item else [] for key in ("data", "ir"))
        return sparse.csc_array((values, rows, item["jc"][()]), shape=_shape(item))
    if not hasattr(item, "shape") or "MATLAB_object_decode" in item.attrs:
        raise _unreadable(source, item.name.lstrip("/"))
    if "MATLAB_empty" in item.attrs:
        return np.array([""])
    limits.check_shape(source, 1, 1, item.size)
    array = item[()].T
    if kind == "char":
        return np.array(["".join(map(chr, row)) for row in array])
    if kind == "cell":
        return np.array([_array(source, item.file[ref]).item() for ref in array.ravel()], object)
    return array


def _unreadable(source: str, key: str) -> InputError:
    return InputError(
        f"{key!r} in {source} is a MATLAB struct or object. "
        "Save it as a numeric matrix, or as a cell array of text with cellstr."
    )

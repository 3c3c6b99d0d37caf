"""MATLAB files: SciPy reads them up to v7, and h5py reads v7.3."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from kfs._core.errors import InputError
from kfs._readers import limits, mat5
from kfs._readers.arrays import from_arrays
from kfs._readers.hdf5 import open_hdf5
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table


def read_mat(path: Path, options: ReadOptions) -> Table:
    import h5py

    with limits.refusing_damage(path.name, "a MATLAB file"):
        return (_read_v73 if h5py.is_hdf5(path) else _read_v5)(path, options)


def _read_v5(path: Path, options: ReadOptions) -> Table:
    from scipy.io import loadmat, whosmat

    limits.check_bytes(path.name, path.stat().st_size)
    offsets = mat5.find_variables(path)
    listed = whosmat(path, appendmat=False)
    shapes = {name: shape for name, shape, _ in listed}

    def fetch(key: str) -> Any:
        index = list(shapes).index(key)
        kind = listed[index][2]
        if kind in ("struct", "object", "opaque", "function"):
            raise _unreadable(path.name, key)
        if kind not in ("sparse", "logical"):  # a logical matrix may be sparse too
            limits.check_values(path.name, math.prod(shapes[key]))
        source = mat5.checked_variable(path, offsets[index]) if offsets else path
        array = loadmat(source, appendmat=False, variable_names=[key])[key]
        if kind != "cell":
            return array
        return np.array([cell.item() if cell.size else "" for cell in array.ravel()], dtype=object)

    return from_arrays(path.name, shapes, fetch, options)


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
        limits.check_shape(source, _shape(item), n_values=0)
        values, rows = (item.get(key, np.empty(0))[()] for key in ("data", "ir"))
        return sparse.csc_array((values, rows, item["jc"][()]), shape=_shape(item))
    if not hasattr(item, "shape") or "MATLAB_object_decode" in item.attrs:
        raise _unreadable(source, item.name.lstrip("/"))
    if "MATLAB_empty" in item.attrs:
        return np.array([""])
    limits.check_values(source, item.size)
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

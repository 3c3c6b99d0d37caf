"""Read MATLAB files, with SciPy up to v7 and with h5py for v7.3."""

import math
from collections import UserDict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from kfs._core.errors import InputError
from kfs._intake.formats.arrays import from_arrays
from kfs._intake.formats.hdf5 import open_hdf5
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.table import Table

_FIX = "Save numbers as a matrix, and text with cellstr."
_OBJECTS = ("None", "")  # SciPy's names for an object, and for the store of their contents


class _Variables(UserDict[str, Any]):
    """The arrays of either version are converted when they are asked for."""

    def __getitem__(self, key: str) -> Any:
        if (array := _array(self.data[key])) is None:
            raise InputError(f"{key!r} is a MATLAB struct or object. {_FIX}")
        return array


def read_mat(path: Path, options: ReadOptions) -> Table:
    import h5py

    if h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            return from_arrays(path.name, _Variables(file), options)
    limits.check_bytes(path.name, path.stat().st_size)
    found, has_objects = _load(path)
    if not has_objects:
        return from_arrays(path.name, _Variables(found), options)
    hint = f"The MATLAB strings, tables or other objects in {path.name} weren't read. {_FIX}"
    try:
        table = from_arrays(path.name, _Variables(found), options)
    except InputError as error:
        raise InputError(f"{error} {hint}") from None
    return replace(table, notes=[*table.notes, hint], hint=hint)


def _load(path: Path) -> tuple[dict[str, Any], bool]:
    """Return the variables of a file up to v7, and whether it has objects besides."""
    from scipy.io.matlab import loadmat, matfile_version, varmats_from_mat, whosmat

    with path.open("rb") as file:
        parts = varmats_from_mat(file) if matfile_version(file)[0] else [("v4", path)]
    found: dict[str, Any] = {}
    for part in (part for name, part in parts if name not in _OBJECTS):
        for _, shape, kind in whosmat(part):
            if kind not in ("sparse", "logical"):  # a logical matrix may be sparse too
                limits.check_count(path.name, math.prod(shape), "values")
        found |= {key: item for key, item in loadmat(part).items() if key[0] != "_"}
    return found, any(name in _OBJECTS for name, _ in parts)


def _array(item: Any) -> Any:
    """Return an array from SciPy or h5py, with text as strings. None for a struct or an object."""
    if not hasattr(item, "attrs"):
        if item.dtype == object:
            return np.array([cell.item() if cell.size else "" for cell in item.ravel()], object)
        return None if item.dtype.names else item
    if "MATLAB_sparse" in item.attrs:
        values, rows, starts = (item.get(key, np.empty(0))[()] for key in ("data", "ir", "jc"))
        shape = int(item.attrs["MATLAB_sparse"]), len(starts) - 1
        return sparse.csc_array((values, rows, starts), shape)
    if not hasattr(item, "shape") or "MATLAB_object_decode" in item.attrs:
        return None
    if "MATLAB_empty" in item.attrs:
        return np.array([""])
    array = item[()].T  # HDF5 holds MATLAB's axes in reverse
    if item.attrs.get("MATLAB_class") in ("char", b"char"):
        return np.array(["".join(map(chr, row)) for row in array])
    if array.dtype == object:
        return np.array([_array(item.file[cell]).item() for cell in array.ravel()], object)
    return array

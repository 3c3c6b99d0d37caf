"""MATLAB files: SciPy reads them up to v7, and h5py reads v7.3."""

import math
from collections import UserDict
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from kfs._core.errors import InputError
from kfs._readers import limits
from kfs._readers.arrays import from_arrays
from kfs._readers.hdf5 import open_hdf5
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table


class _Variables(UserDict[str, Any]):
    """Arrays of either version, converted when they are asked for."""

    def __getitem__(self, key: str) -> Any:
        if (array := _array(self.data[key])) is None:
            raise InputError(
                f"{key!r} is a MATLAB struct or object. "
                "Save it as a numeric matrix, or as a cell array of text with cellstr."
            )
        return array


def read_mat(path: Path, options: ReadOptions) -> Table:
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(path):
        with open_hdf5(path) as file:
            return from_arrays(path.name, _Variables(file), options)
    limits.check_bytes(path.name, path.stat().st_size)
    for _, shape, kind in whosmat(path, appendmat=False):
        if kind not in ("sparse", "logical"):  # a logical matrix may be sparse too
            limits.check_shape(path.name, n_values=math.prod(shape))
    found = {key: item for key, item in loadmat(path, appendmat=False).items() if key[0] != "_"}
    return from_arrays(path.name, _Variables(found), options)


def _array(item: Any) -> Any:
    """An array from SciPy or h5py, with text as strings. None for a struct or an object."""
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

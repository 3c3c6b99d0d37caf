"""AnnData's .h5ad, and the size check that it shares with MATLAB v7.3."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kfs._core.errors import InputError
from kfs._readers import limits
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table, array_table


@contextmanager
def open_hdf5(path: Path, keys: Sequence[str] | None = None) -> Iterator[Any]:
    """Open a file, unless what lies under `keys` (or all of it) would unpack past the limit."""
    import h5py

    sizes = []

    def measure(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and (keys is None or name.split("/")[0] in keys):
            sizes.append(item.nbytes)

    with h5py.File(path, "r") as file:
        file.visititems(measure)
        limits.check_bytes(path.name, sum(sizes))
        yield file


def read_h5ad(path: Path, options: ReadOptions) -> Table:
    """The features are `X`. A column of `obs` can be the target, the group and so on."""
    try:
        from anndata.io import read_elem
    except ImportError:
        raise InputError(f"Reading {path.name} needs anndata: pip install 'kfs[h5ad]'") from None

    keys = ("X", "obs", "var")
    with open_hdf5(path, keys) as file, warnings.catch_warnings(action="ignore"):  # of older files
        if missing := [key for key in keys if key not in file]:
            raise InputError(f"{path.name} is an HDF5 file, but has no AnnData {missing[0]!r}.")
        matrix, rows, columns = (read_elem(file[key]) for key in keys)
    if matrix.shape != (len(rows), len(columns)):
        raise ValueError("X doesn't match obs and var")
    if options.transpose:
        matrix, rows, columns = matrix.T, columns, rows
    id_name = rows.index.name or "id"
    extras = {"obs_names" if id_name in rows else id_name: rows.index.to_numpy()}
    extras |= {str(name): rows[name].array for name in rows}
    names = columns.index.tolist()
    return array_table(path.name, matrix, names, extras, row_names=len(names), na=options.na)

"""Read AnnData's .h5ad and 10x Genomics' .h5. MATLAB v7.3 shares their check of size."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scipy import sparse

from kfs._core.errors import InputError, listing
from kfs._intake.formats.feature_types import table_of_one_type
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.table import Table, array_table


@contextmanager
def open_hdf5(path: Path, keys: Sequence[str] | None = None) -> Iterator[Any]:
    """Open a file, unless what lies under `keys` (or all of it) would unpack past the limit."""
    import h5py

    sizes = []

    def measure(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and (
            keys is None or any(f"{name}/".startswith(f"{key}/") for key in keys)
        ):
            sizes.append(item.nbytes)
            limits.check_count(path.name, item.size or 0, "values")

    with h5py.File(path, "r") as file:
        file.visititems(measure)
        limits.check_bytes(path.name, sum(sizes))
        yield file


def read_hdf5(path: Path, options: ReadOptions) -> Table:
    with open_hdf5(path, keys=()) as file:
        is_anndata = "obs" in file and "var" in file
        genomes = [key for key, item in file.items() if "barcodes" in getattr(item, "keys", list)()]
    if is_anndata:
        return _read_h5ad(path, options)
    if len(genomes) != 1:
        problem = (
            f"has several genomes, {listing(genomes)}"
            if genomes
            else "is neither AnnData nor from 10x"
        )
        raise InputError(f"{path.name} is an HDF5 file that {problem}. Save the data as .h5ad.")
    with open_hdf5(path, genomes) as file:
        group = file[genomes[0]]
        # Stored with genes in rows, column by column, which is cells in rows, row by row.
        parts = tuple(group[key][()] for key in ("data", "indices", "indptr"))
        matrix = sparse.csr_array(parts, shape=tuple(group["shape"][()][::-1]))
        names = group["features/name" if "features" in group else "gene_names"][()].tolist()
        types = group["features/feature_type"][()] if "features/feature_type" in group else ()
        barcodes = group["barcodes"].asstr()[()]
    return table_of_one_type(path.name, matrix, names, types, barcodes, options)


def _read_parts(path: Path, layer: str) -> tuple[Any, Any, Any]:
    """Return the matrix, `obs` and `var`, without loading the other layers where that can
    be done.
    """
    try:
        from anndata.io import read_elem, read_h5ad
    except ImportError:
        raise InputError(f"Reading {path.name} needs anndata: pip install 'kfs[h5ad]'") from None

    with open_hdf5(path, keys=()) as file:
        is_current = "encoding-type" in file.attrs
        places = {name: f"layers/{name}" for name in file.get("layers", ())}
        places = {"X": "X", "raw": "raw/X"} | places
        places = {n: at for n, at in places.items() if at in file or at.replace("/", ".") in file}
    if layer not in places:
        raise InputError(
            f"{path.name} has no layer {layer!r}. --layer takes {listing(places, 10)}."
        )
    is_raw = places[layer] == "raw/X"
    keys = [places[layer], "obs", "raw/var" if is_raw else "var"]
    with open_hdf5(path, keys if is_current else None) as file:
        if is_current:
            matrix, rows, columns = (read_elem(file[key]) for key in keys)
            return matrix, rows, columns
    whole = read_h5ad(path)
    part = whole.raw if is_raw else whole
    return (
        whole.layers[layer] if places[layer].startswith("layers/") else part.X,
        whole.obs,
        part.var,
    )


def _read_h5ad(path: Path, options: ReadOptions) -> Table:
    """The features are `X` or a layer. A column of `obs` can be the target, the group and so on."""
    layer = options.layer or options.trained_flag("layer") or "X"
    with warnings.catch_warnings(action="ignore"):  # about older files, which it still reads
        matrix, rows, columns = _read_parts(path, layer)
    if matrix.shape != (len(rows), len(columns)):
        raise ValueError("X doesn't match obs and var")
    if options.transpose:
        matrix, rows, columns = matrix.T, columns, rows
    id_name = rows.index.name or "id"
    id_name = "obs_names" if id_name in rows else id_name
    extras = {id_name: rows.index.to_numpy()} | {str(name): rows[name].array for name in rows}
    return array_table(path.name, matrix, columns.index.tolist(), extras, options, id_name)

"""Telling a file's format by its content, and handing it to the right reader."""

import zipfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from kfs._core.errors import InputError
from kfs._readers import arrays, grid, hdf5, libsvm, limits, matlab, text
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table

_MAGIC = {
    b"PAR1": "parquet",
    b"\x93NUMPY": "npy",
    b"MATLAB 5.0 MAT-file": "mat",
    b"MATLAB 7.3 MAT-file": "mat",
    b"\x89HDF": "h5ad",
    b"\xd0\xcf\x11\xe0": "excel",
}
_SUFFIXES = {
    **{f".{name}": name for name in ("parquet", "npy", "npz", "mat", "h5ad", "libsvm")},
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods"), "excel"),
    **dict.fromkeys((".svm", ".svmlight"), "libsvm"),
}
_REFUSED = {
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), "a pickle, and kfs never unpickles a file"),
    **dict.fromkeys((".rds", ".rdata", ".rda"), "in R's own format"),
    **dict.fromkeys((".json", ".jsonl", ".onnx", ".keras"), "not a table that kfs reads"),
}


def read_table(
    path: Path,
    options: ReadOptions,
    expected: Collection[str] = (),
    reader: Mapping[str, Any] | None = None,
) -> Table:
    """Read any format. `expected` column names help to find a header or a sheet."""
    kind = _find_format(path)
    table: Table
    if kind == "text":
        table = text.read_text(path, options, expected)
    elif kind == "excel":
        from kfs._readers.excel import read_excel

        table = read_excel(path, options, expected)
    elif kind == "parquet":
        table = _read_parquet(path, options)
    elif kind == "libsvm":
        table = libsvm.read_libsvm(path, options, reader or {})
    elif kind == "mat":
        table = matlab.read_mat(path, options)
    elif kind == "h5ad":
        table = hdf5.read_h5ad(path, options)
    else:
        table = (arrays.read_npz if kind == "npz" else arrays.read_npy)(path, options)
    if options.transpose and isinstance(table, grid.Grid):
        table = grid.transposed(table, [*options.named_drops, *(reader or {}).get("dropped", ())])
    if table.n_rows == 0:
        raise InputError(f"{table.source} has no rows of data.")
    return table


def read_in_blocks(
    path: Path, options: ReadOptions, expected: Collection[str], reader: Mapping[str, Any]
) -> Iterator[Table]:
    """Like `read_table`, but text comes in blocks of rows, and so may have any length."""
    if _find_format(path) == "text" and not options.transpose:
        yield from text.text_blocks(path, options, expected)
    else:
        yield read_table(path, options, expected, reader)


def _read_parquet(path: Path, options: ReadOptions) -> Table:
    from kfs._readers.arrow import as_grid
    from kfs._readers.parquet import read_parquet

    table = read_parquet(path, options)
    if not options.transpose or table.n_rows == 0:
        return table
    limits.check_shape(table.source, (len(table.names), table.n_rows))
    with limits.refusing_damage(table.source, "a table to transpose"):
        return as_grid(table.in_memory(range(len(table.names))))


def _find_format(path: Path) -> str:
    if path.is_dir():
        return "parquet"
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the data to a file first.")
    suffix = path.suffix.lower()
    if suffix in _REFUSED:
        raise InputError(f"{path.name} is {_REFUSED[suffix]}. Save the data as CSV or Parquet.")
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise InputError(f"{path} can't be opened: {error.strerror}.") from None
    if not start:
        raise InputError(f"{path.name} is empty.")
    if start.startswith(b"PK\x03\x04"):
        return _zip_format(path)
    kind = next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), None)
    if kind or suffix in _SUFFIXES:
        return "mat" if suffix == ".mat" and kind == "h5ad" else kind or _SUFFIXES[suffix]
    with limits.refusing_damage(path.name, "text"), text.open_bytes(path) as unpacked:
        start = unpacked.read(4096)
    if start.startswith((*_MAGIC, b"PK\x03\x04")):
        raise InputError(f"{path.name} is compressed, and only text may be. Unpack it first.")
    return "libsvm" if libsvm.looks_like_libsvm(start) else "text"


def _zip_format(path: Path) -> str:
    with limits.refusing_damage(path.name, "an archive"), zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if all(member.endswith(".npy") for member in members):
        return "npz"
    if any(member.startswith("xl/") or member == "content.xml" for member in members):
        return "excel"
    raise InputError(f"{path.name} is a zip archive. Unpack it, and name the table inside.")

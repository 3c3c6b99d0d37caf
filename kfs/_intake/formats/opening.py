"""Tell a file's format by its content, and hand it to the right reader."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from kfs._core.errors import InputError
from kfs._intake.formats import (
    arff,
    arrays,
    delimited,
    excel,
    geo,
    hdf5,
    libsvm,
    market,
    matlab,
    parquet,
)
from kfs._intake.formats.clinical import read_clinical
from kfs._intake.formats.decoding import open_bytes, unpacker
from kfs._intake.options import ReadOptions
from kfs._intake.tables import arrow, grid, limits
from kfs._intake.tables.table import Table
from kfs._intake.tables.transposing import transposed

_ZIP = b"PK\x03\x04"
# By its name in messages: a format's reader, how its files start, and their extensions.
_FORMATS: dict[str, tuple[Callable[[Path, ReadOptions], Table], tuple[bytes, ...], str]] = {
    "Parquet": (parquet.read_parquet, (b"PAR1",), ".parquet"),
    "a NumPy array": (arrays.read_npy, (b"\x93NUMPY",), ".npy"),
    "a NumPy archive": (arrays.read_npz, (), ".npz"),
    "a MATLAB file": (matlab.read_mat, (b"MATLAB 5.0 MAT", b"MATLAB 7.3 MAT"), ".mat"),
    "HDF5": (hdf5.read_hdf5, (b"\x89HDF",), ".h5ad"),
    "a workbook": (excel.read_excel, (b"\xd0\xcf\x11\xe0",), ".xlsx .xlsm .xlsb .ods"),
    "SPSS": (partial(read_clinical, kind="sav"), (b"$FL2", b"$FL3"), ".sav .zsav"),
    "portable SPSS": (partial(read_clinical, kind="por"), (), ".por"),
    "Stata": (partial(read_clinical, kind="dta"), (b"<stata_dta>",), ".dta"),
    "SAS": (partial(read_clinical, kind="sas7bdat"), (bytes(12) + b"\xc2\xea\x81`",), ".sas7bdat"),
    "SAS transport": (partial(read_clinical, kind="xport"), (b"HEADER RECORD*******LIB",), ".xpt"),
    "LIBSVM": (libsvm.read_libsvm, (), ".libsvm .svm .svmlight"),
    "Matrix Market": (market.read_market, (b"%%MatrixMarket",), ".mtx"),
    "a GEO series matrix": (geo.read_series_matrix, (b"!Series_",), ""),
    "ARFF": (arff.read_arff, (), ".arff"),
    "text": (delimited.read_text, (), ""),
}
_ARFF = re.compile(rb"(?:\s|%.*\n)*@relation\s", re.IGNORECASE)
_MAY_BE_PACKED = ("LIBSVM", "Matrix Market", "a GEO series matrix", "ARFF", "text")
_REFUSED = {
    **dict.fromkeys((".pkl", ".pickle", ".joblib"), "a pickle, and kfs never unpickles a file"),
    **dict.fromkeys((".rds", ".rdata", ".rda"), "in R's own format"),
    **dict.fromkeys((".json", ".jsonl", ".onnx", ".keras"), "not a table that kfs reads"),
}


def read_table(path: Path, options: ReadOptions) -> Table:
    kind = _find_format(path)
    with limits.refusing_damage(path.name, kind):
        table = _FORMATS[kind][0](path, options)
        table.na = options.na
        if table.n_rows == 0:
            raise InputError(f"{table.source} has no rows of data.")
        if options.transpose and isinstance(table, parquet.ParquetTable):
            limits.check_shape(table.source, (len(table.names), table.n_rows))
            kept = [at for at in range(len(table.names)) if at not in table.index[1:]]
            table = arrow.as_grid(table.in_memory(kept))
    table.notes += _idle_flags(table.source, kind, options)
    if options.transpose and isinstance(table, grid.Grid):
        return transposed(table, options)
    return table


def read_in_blocks(path: Path, options: ReadOptions) -> Iterator[Table]:
    """Work like `read_table`, but text comes in blocks of rows, and so may have any length."""
    if _find_format(path) == "text" and not options.transpose:
        with limits.refusing_damage(path.name, "text"):
            for block in delimited.text_blocks(path, options):
                yield block
        block.notes += _idle_flags(path.name, "text", options)
    else:
        yield read_table(path, options)


def _idle_flags(source: str, kind: str, options: ReadOptions) -> list[str]:
    """They aren't refused, since they may be meant for another of the command's files."""
    used_by = {
        "sep": ["text"],
        "sheet": ["a workbook"],
        "layer": ["HDF5", "Matrix Market"],
        "header": ["text", "a workbook"],
        "decimal": ["text", "a workbook", "Parquet"],
        "encoding": [
            "text",
            "a GEO series matrix",
            "ARFF",
            "Matrix Market",
            "SPSS",
            "Stata",
            "SAS",
        ],
    }
    return [
        f"--{flag} has no effect on {source}, which is {kind}."
        for flag, kinds in used_by.items()
        if getattr(options, flag) is not None and kind not in kinds
    ]


def _find_format(path: Path) -> str:
    if path.is_dir():
        return "Matrix Market" if market.matrices_in(path) else "Parquet"
    if not path.is_file():
        is_pipe = f"{path} is a pipe or a device. Save the data to a file first."
        raise InputError(is_pipe if path.exists() else f"There is no file {path}.")
    if (suffix := path.suffix.lower()) in _REFUSED:
        raise InputError(f"{path.name} is {_REFUSED[suffix]}. Save the data as CSV or Parquet.")
    with limits.refusing_damage(path.name, "a table"), open_bytes(path) as file:
        start = file.read(4096)
        is_packed = unpacker(path) is not None
        if start.startswith(_ZIP) and not is_packed:
            return _zip_format(path)
    if re.match(rb"(\xef\xbb\xbf)?(!Checksum.*\s+)?\^HEADER", start):
        raise InputError(
            f"{path.name} is in SomaScan's ADAT format, which kfs doesn't read. Open it with "
            "SomaDataIO or somadata, and save a row for each sample and a column for each SeqId."
        )
    if not start:
        raise InputError(f"{path.name} is empty.")
    suffix = Path(path.stem).suffix.lower() if is_packed else suffix
    by_start = [kind for kind, (_, magic, _) in _FORMATS.items() if start.startswith(magic)]
    by_suffix = [kind for kind, (_, _, suffixes) in _FORMATS.items() if suffix in suffixes.split()]
    if by_start == ["HDF5"] and suffix == ".mat":  # Octave's HDF5 has no MATLAB header
        return by_suffix[0]
    by_start += ["ARFF"] * bool(_ARFF.match(start))
    kind = [*by_start, *by_suffix, "LIBSVM" if libsvm.looks_like_libsvm(start) else "text"][0]
    if is_packed and (kind not in _MAY_BE_PACKED or start.startswith(_ZIP)):
        raise InputError(f"{path.name} is compressed, and only text may be. Unpack it first.")
    return kind


def _zip_format(path: Path) -> str:
    with ZipFile(path) as archive:
        members = archive.namelist()
    if all(member.endswith(".npy") for member in members):
        return "a NumPy archive"
    if any(member.startswith("xl/") or member == "content.xml" for member in members):
        return "a workbook"
    raise InputError(f"{path.name} is a zip archive. Unpack it, and name the table inside.")

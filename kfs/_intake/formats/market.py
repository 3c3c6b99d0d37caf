"""Read Matrix Market with its files of names, which is also what a 10x Genomics folder holds."""

import re
from pathlib import Path

import pandas as pd

from kfs._core.errors import InputError, listing
from kfs._intake.formats.decoding import check_size, open_text
from kfs._intake.formats.feature_types import table_of_one_type
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.table import Table, array_table


def matrices_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.mtx"), *folder.glob("*.mtx.gz")])


def read_market(path: Path, options: ReadOptions) -> Table:
    from scipy.io import mminfo, mmread

    if path.is_dir():
        folder, (path, *others) = path, matrices_in(path)
        if others:
            found = listing(file.name for file in (path, *others))
            raise InputError(f"{folder.name} has several matrices: {found}. Name one of them.")
    n_rows, n_columns, n_values, *_ = mminfo(path)
    limits.check_shape(path.name, (max(n_rows, n_columns), min(n_rows, n_columns)), n_values)
    check_size(path, b"\n", {})
    matrix = mmread(path)
    genes, barcodes = (
        _beside(path, options, "features", "genes"),
        _beside(path, options, "barcodes"),
    )
    if not (genes or barcodes):
        return array_table(path.name, matrix.T if options.transpose else matrix, None, {}, options)
    names = genes[:2][-1] if genes else None  # after a gene's id comes its symbol, then its type
    ids = barcodes[0] if barcodes else None

    def fits(n_rows: int, n_columns: int) -> bool:
        return all(x is None or len(x) == n for x, n in ((ids, n_rows), (names, n_columns)))

    matrix = matrix.T if fits(*matrix.shape[::-1]) else matrix  # 10x has genes in rows
    if not fits(*matrix.shape):
        counts = " and ".join(f"{len(found):,}" for found in (names, ids) if found is not None)
        raise InputError(
            f"{path.name} has the shape {matrix.shape}, and the files beside it have {counts} "
            "names. They should have one a line, and no header."
        )
    types = genes[2] if len(genes) > 2 else ()
    return table_of_one_type(path.name, matrix, names, types, ids, options)


def _beside(matrix: Path, options: ReadOptions, *kinds: str) -> list[list[str]]:
    """Return the columns of a file such as `S1_genes.tsv` beside `S1_matrix.mtx`, if there
    is one.
    """
    prefix = re.sub(r"(matrix)?\.mtx(\.gz)?$", "", matrix.name)
    starts = dict.fromkeys([prefix, f"{prefix}_", f"{prefix}.", ""])
    for name in (f"{s}{kind}.tsv{end}" for s in starts for kind in kinds for end in ("", ".gz")):
        if (path := matrix.with_name(name)).is_file():
            check_size(path, b"\n", {"rows": 1})
            with open_text(path, options) as file:
                table = pd.read_table(file, header=None, dtype=str, na_filter=False)
            return [table[column].tolist() for column in table]
    return []

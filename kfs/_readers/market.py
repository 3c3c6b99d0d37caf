"""Matrix Market with its files of names, which is also what a 10x Genomics folder holds."""

import re
from pathlib import Path

import pandas as pd

from kfs._core.errors import InputError, listing
from kfs._readers import limits, text
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table, array_table


def matrices_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.mtx"), *folder.glob("*.mtx.gz")])


def read_market(path: Path, options: ReadOptions) -> Table:
    from scipy.io import mminfo, mmread

    if path.is_dir():
        folder, (path, *others) = path, matrices_in(path)
        if others:
            found = listing(file.name for file in (path, *others))
            raise InputError(f"{folder.name} has several matrices: {found}. Name one of them.")
    text.measure(path, b"\n")
    limits.check_shape(path.name, n_values=mminfo(path)[2])
    matrix = mmread(path)
    names, ids = _names(path, "features", "genes"), _names(path, "barcodes")
    if names is None and ids is None:
        matrix = matrix.T if options.transpose else matrix
        return array_table(path.name, matrix, None, {}, na=options.na)

    def fits(n_rows: int, n_columns: int) -> bool:
        return all(x is None or len(x) == n for x, n in ((ids, n_rows), (names, n_columns)))

    matrix = matrix.T if fits(*matrix.shape[::-1]) else matrix  # 10x has genes in rows
    if not fits(*matrix.shape):
        counts = " and ".join(f"{len(found):,}" for found in (names, ids) if found is not None)
        raise InputError(
            f"{path.name} has the shape {matrix.shape}, and the files beside it have {counts} "
            "names. They should have one a line, and no header."
        )
    extras = {} if ids is None else {"barcode": ids}
    row_names = matrix.shape[1] if extras else None
    return array_table(path.name, matrix, names, extras, row_names=row_names, na=options.na)


def _names(matrix: Path, *kinds: str) -> list[str] | None:
    """From `S1_genes.tsv` beside `S1_matrix.mtx`. After a gene's id comes its symbol."""
    prefix = re.sub(r"(matrix)?\.mtx(\.gz)?$", "", matrix.name)
    starts = dict.fromkeys([prefix, f"{prefix}_", f"{prefix}.", ""])
    for name in (f"{s}{kind}.tsv{end}" for s in starts for kind in kinds for end in ("", ".gz")):
        if (path := matrix.with_name(name)).is_file():
            text.measure(path, b"\n")
            table = pd.read_csv(path, sep="\t", header=None, dtype=str, na_filter=False)
            return table[1 if "genes" in kinds and 1 in table else 0].tolist()
    return None

"""Weka's ARFF, as SciPy reads it."""

import io
from pathlib import Path

import pyarrow as pa

from kfs._core.errors import InputError
from kfs._readers import cells, limits, text
from kfs._readers.arrow import ArrowTable
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table


def read_arff(path: Path, options: ReadOptions) -> Table:
    from scipy.io.arff import loadarff

    if options.transpose:
        raise InputError(f"{path.name} is ARFF, which has samples in rows: no --transpose.")
    limits.check_shape(path.name, n_values=text.measure(path, b","))
    try:
        with text.open_bytes(path) as file:
            rows, _ = loadarff(io.TextIOWrapper(file, options.encoding or "utf-8-sig"))
    except (NotImplementedError, ValueError, IndexError) as error:
        raise InputError(
            f"{path.name} can't be read as ARFF: {str(error)[:200].rstrip('.')}. Sparse rows, "
            "string attributes and levels that aren't ASCII can't be read: save those as CSV."
        ) from None
    columns = []
    for name in rows.dtype.names:
        if rows[name].dtype.kind == "S":  # nominal
            levels = rows[name].astype(str)
            columns.append(pa.array(levels, mask=levels == "?").dictionary_encode())
        else:
            columns.append(
                pa.array(rows[name].astype("M8[s]" if rows[name].dtype.kind == "M" else float))
            )
    names = list(map(cells.to_text, rows.dtype.names))
    data = pa.table(columns, names)
    return ArrowTable(path.name, names, len(rows), data=data, targets=names[-1:], na=options.na)

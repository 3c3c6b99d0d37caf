"""A GEO series matrix: a table with probes in rows, below `!` lines that describe the samples."""

import csv
import io
from itertools import takewhile
from pathlib import Path

import pandas as pd

from kfs._readers import cells, limits, text
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table, array_table

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"


def read_series_matrix(path: Path, options: ReadOptions) -> Table:
    limits.check_shape(path.name, n_values=text.measure(path, b"\t"))
    with text.open_bytes(path) as raw:
        file = io.TextIOWrapper(raw, options.encoding or "utf-8", errors="replace")
        above = takewhile(lambda line: not line.startswith(_BEGIN), file)
        described = list(csv.reader(filter(lambda x: x.startswith("!Sample_"), above), "excel-tab"))
        _, *samples = next(csv.reader(file, "excel-tab"), [""])
        # Not in the first column, where NA may be a probe's name.
        gaps = dict.fromkeys(samples, (*cells.NUMBER_GAPS, *options.na))
        values = pd.read_table(
            file, names=["", *samples], dtype={"": str}, na_values=gaps, keep_default_na=False
        )
    if values.empty or values.iloc[-1, 0] != _END:
        raise EOFError("its table has no end")
    probes, values = values.iloc[:-1, 0].tolist(), values.iloc[:-1, 1:]

    extras: dict[str, list[str | None]] = {"geo_accession": list(values.columns)}
    for label, *row in described:
        for sample, cell in enumerate(row):
            name = label.removeprefix("!Sample_")
            # `stage: II`. A sample that lacks a characteristic has its others one line higher.
            if name.startswith("characteristics") and ":" in cell:
                name, _, cell = cell.partition(":")
            if cell.strip():
                column = extras.setdefault(cells.to_text(name), [None] * values.shape[1])
                column[sample] = column[sample] or cell.strip()
    table = array_table(
        path.name, values.to_numpy(float).T, probes, extras, row_names=len(probes), na=options.na
    )
    if not probes:
        table.hint = f"{path.name} only describes the samples: pass it as --labels for their data."
    return table

"""Read a GEO series matrix, whose probes are rows below `!` lines that describe the samples."""

import csv
import re
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

import pandas as pd

from kfs._intake import cells
from kfs._intake.formats.decoding import check_size, open_text
from kfs._intake.options import ReadOptions
from kfs._intake.tables.table import Table, array_table

_BEGIN, _END = "!series_matrix_table_begin", "!series_matrix_table_end"


def read_series_matrix(path: Path, options: ReadOptions) -> Table:
    check_size(path, b"\t", {"values": 1})
    notes: list[str] = []
    with open_text(path, options, notes, newline="\n") as file:  # submitters paste lone returns
        above = takewhile(lambda line: not line.startswith(_BEGIN), file)
        lines = (line.replace("\r", " ") for line in above if line.startswith("!Sample_"))
        described = [next(csv.reader([line.rstrip(" \n")], "excel-tab")) for line in lines]
        _, *samples = next(csv.reader(file, "excel-tab"), [""])
        # Not in the first column, where NA may be a probe's name.
        gaps = dict.fromkeys(samples, (*cells.NUMBER_GAPS, *options.na))
        values = pd.read_table(
            file, names=["", *samples], dtype={"": str}, na_values=gaps, keep_default_na=False
        )
    if values.empty or values.iloc[-1, 0] != _END:
        raise EOFError("its table has no end")
    probes, matrix = values.iloc[:-1, 0].tolist(), values.iloc[:-1, 1:].to_numpy(float).T
    extras = _sample_columns(samples, described)
    table = array_table(path.name, matrix, probes, extras, options, "geo_accession", notes=notes)
    if not probes:
        table.hint = f"{path.name} only describes the samples: pass it as --labels for their data."
    return table


def _sample_columns(samples: list[str], described: list[list[str]]) -> dict[str, list[str]]:
    """A characteristic, `stage: II`, is a column of its own, and keeps its name in a clash."""
    standard: dict[str, list[str]] = {"geo_accession": samples}
    found: dict[str, list[str]] = defaultdict(lambda: [""] * len(samples))
    for label, *row in described:
        label, row = label.removeprefix("!Sample_"), [*row, *[""] * len(samples)][: len(samples)]
        channel = re.fullmatch(r"characteristics_(ch\d+)", label)
        if not channel:
            standard.setdefault(label, row)
            continue
        # A sample that lacks a characteristic has its others one line higher.
        for sample, cell in enumerate(map(str.strip, row)):
            name, colon, value = map(cells.to_text, cell.partition(":"))
            name += "" if channel[1] == "ch1" else f":{channel[1]}"
            if value := value if colon else cell:
                column = found[name if colon else label]
                column[sample] = ";".join(dict.fromkeys(filter(None, [column[sample], value])))
    found.pop("geo_accession", None)
    taken = set(map(cells.loose, found))
    return {"Sample_" * (name in taken) + name: row for name, row in standard.items()} | found

"""A run and a validation both leave these files: tables, the report and the record."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.errors import InputError
from kfs._store import ownership
from kfs._store.files import CsvWriter, spreadsheet_safe

BLOCK_ROWS = 20_000


def write_results(
    folder: Path,
    record: Mapping[str, Any],
    report: str,
    tables: Mapping[str, pd.DataFrame | None],
    others: Mapping[str, Callable[[Path], object]] | None = None,
) -> None:
    """Write all the files or none. result.json comes last, and marks the folder as finished."""
    writers = dict(others or {})
    for name, table in tables.items():
        if table is not None and len(table.columns):
            writers[name] = partial(_write_table, table)
    text = json.dumps(record, indent=2, ensure_ascii=False) + "\n"
    for name, content in ((ownership.REPORT, report), (ownership.RESULT, text)):
        if content:
            writers[name] = partial(_write_text, content)
    ownership.write_together(folder, writers)


def write_figures(folder: Path, figures: Mapping[str, str]) -> None:
    """Write each as an SVG file. One that the user has put there or has edited stays as it is."""
    place, ours = folder / ownership.FIGURES, ownership.figure_files(folder)
    paths = {place / f"{name}.svg": svg for name, svg in figures.items()}
    free = [path for path in paths if path in ours or not os.path.lexists(path)]
    if free:
        place.mkdir(exist_ok=True)
        ownership.write_together(place, {p.name: partial(_write_text, paths[p]) for p in free})


def read_table(path: Path, texts: Sequence[str], n_rows: int) -> pd.DataFrame:
    """Read a table of at least `n_rows`. `texts` are the columns that hold the user's text."""
    if not path.is_file():
        return pd.DataFrame()
    try:
        table = pd.read_csv(
            path, dtype=dict.fromkeys(texts, str), keep_default_na=False, na_values=""
        )
        with path.open("rb") as file:
            file.seek(-1, 2)
            is_whole = file.read() == b"\n" and len(table) >= n_rows
    except ValueError:
        is_whole = False
    if not is_whole:
        raise InputError(f"{path} is cut off or damaged. Restore it, or remove it and train again.")
    found = {name: table[name].map(_as_given, "ignore") for name in texts if name in table}
    return table.assign(**found).rename(columns=_as_given)


def _write_text(text: str, path: Path) -> None:
    path.write_text(text, encoding="utf-8", errors="backslashreplace")


def _write_table(table: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = CsvWriter(file)
        writer.write_header(table.columns)
        for start in range(0, len(table), BLOCK_ROWS):
            columns = (column for _, column in table[start : start + BLOCK_ROWS].items())
            writer.write_columns(np.ma.array(c.to_numpy(), mask=c.isna()) for c in columns)


def _as_given(text: str) -> str:
    return text[1:] if spreadsheet_safe(text[1:]) == text else text

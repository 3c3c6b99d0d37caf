"""Write files so that a reader never sees half of one."""

import csv
import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    import numpy as np

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` on success, and vanishes on failure."""
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        flush_to_disk(scratch)
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    is_formula &= len(text) > 1
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text.strip(" ")) else text


class CsvWriter:
    """It writes rows that end in a line feed.

    Before Python 3.13, `csv` quotes only the line breaks that its rows end in. A bare carriage
    return in a cell would then start a new row in a spreadsheet, perhaps with a formula.
    """

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self.writerows = csv.writer(self, lineterminator="\r\n").writerows

    def write(self, row: str) -> None:
        self._file.write(row[:-2] + "\n")

    def write_header(self, names: Iterable[str]) -> None:
        self.writerows([map(spreadsheet_safe, names)])

    def write_columns(self, columns: Iterable["np.ndarray"]) -> None:
        self.writerows(zip(*map(csv_cells, columns), strict=True))


def csv_cells(column: "np.ndarray") -> Iterable[str]:
    """Return numbers with the fewest digits that give them back, and text that stays text.

    A masked value is an empty cell.
    """
    if (is_empty := getattr(column, "mask", None)) is not None:
        pairs = zip(csv_cells(column.view(type(is_empty))), is_empty, strict=True)
        return ("" if empty else cell for cell, empty in pairs)
    cells = map(str, column)
    return map(spreadsheet_safe, cells) if column.dtype.kind in "OU" else cells


def without_nan(value: Any) -> Any:
    """JSON has no NaN, so an undefined figure is null."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

"""Writing files so that a reader never sees half of one."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` on success, and vanishes on failure."""
    scratch = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = text.startswith(("=", "+", "-", "@", "\t", "\r")) and len(text) > 1
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text


def csv_cells(column: "np.ndarray") -> Iterable[str]:
    """Numbers with the fewest digits that give them back, and text that stays text."""
    cells = map(str, column)
    return map(spreadsheet_safe, cells) if column.dtype.kind in "OU" else cells

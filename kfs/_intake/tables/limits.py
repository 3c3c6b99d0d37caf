"""Limit the input that kfs holds in memory. Parquet streams, so its length has no limit."""

import errno
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

from kfs._core.errors import InputError

MAX_BYTES = 4 * 2**30  # after unpacking
MAX_VALUES = 500_000_000  # a sparse matrix counts its stored values
MAX_SHEET_CELLS = 100_000_000
MAX_COLUMNS = 5_000_000
MAX_ROWS = 100_000_000
MAX_LINE = 2**27  # characters
STREAM_ABOVE_BYTES = 128 * 2**20  # of Parquet's features, as float64

_FIX = "Save it as Parquet, which is streamed, or in a sparse format."


def check_bytes(source: str, n_bytes: float) -> None:
    if n_bytes > MAX_BYTES:
        raise InputError(
            f"{source} unpacks to more than the limit of {MAX_BYTES / 2**30:.3g} GiB. {_FIX}"
        )


def check_count(source: str, count: int, unit: str, about: str = "") -> None:
    limit = {"columns": MAX_COLUMNS, "values": MAX_VALUES, "rows": MAX_ROWS}[unit]
    if count > limit:
        fix = "Keep fewer columns." if unit == "columns" else _FIX
        raise InputError(f"{source} has {about}{count:,} {unit}, and the limit is {limit:,}. {fix}")


def check_shape(source: str, shape: Sequence[int], n_values: int | None = None) -> None:
    """`n_values` is the number stored, which for a sparse matrix is its `size`."""
    n_rows, n_columns = shape
    check_count(source, n_columns, "columns")
    check_count(source, n_rows * n_columns if n_values is None else n_values, "values")
    check_count(source, n_rows, "rows")


def check_zip(path: Path) -> None:
    with ZipFile(path) as archive:
        check_bytes(path.name, sum(member.file_size for member in archive.infolist()))


@contextmanager
def refusing_damage(source: str, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises on a broken file into a message."""
    try:
        yield
    except (InputError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # a panic in a Rust library isn't an Exception
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise  # a full disk is no fault of the file
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise InputError(
            f"{source} can't be read as {kind}: {cause.rstrip('.')}. "
            "If it is cut short or damaged, copy or save it again."
        ) from error

"""Go from a file's bytes, packed or not, to text."""

import bz2
import gzip
import io
import lzma
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from kfs._core.errors import InputError
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
_CODE_PAGE = "Windows-1252"
# With Cyrillic or CJK code pages to choose from, chardet misreads a third of Western tables.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_NAME_ENCODING = (
    "--encoding names another code page, such as cp1250 (Central European), cp1251 (Cyrillic), "
    "cp932 (Japanese), gbk or big5 (Chinese) or cp949 (Korean)."
)
_CHUNK = 2**25


def open_bytes(path: Path) -> IO[bytes]:
    return (unpacker(path) or open)(path, "rb")


def unpacker(path: Path) -> Any:
    """Return the function that opens this file if it is packed, or None."""
    with path.open("rb") as file:
        start = file.read(3)
    return _UNPACKERS.get(start, _UNPACKERS.get(start[:2]))


def apparent_encoding(path: Path) -> str:
    with open_bytes(path) as file:
        found = chardet.detect(file.read(_CHUNK), max_bytes=_CHUNK, include_encodings=_ENCODINGS)
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")


@contextmanager
def open_text(
    path: Path,
    options: ReadOptions | None = None,
    notes: list[str] | None = None,
    newline: str | None = None,
) -> Iterator[IO[str]]:
    """Every reader of text gets it here. `notes` is told if it isn't Unicode."""
    options = options or ReadOptions()
    looks = apparent_encoding(path)
    is_like_training = looks in (_CODE_PAGE, options.trained.get("looks_encoded"))
    encoding = options.encoding or (is_like_training and options.trained_flag("encoding")) or looks
    if notes is not None and looks == _CODE_PAGE and not options.encoding:
        notes.append(f"{path.name} isn't Unicode, and was read as {encoding}. {_NAME_ENCODING}")
    with open_bytes(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding, newline=newline)
        except LookupError:
            raise InputError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
        try:
            yield text
        except UnicodeError:
            raise InputError(
                f"{path.name} is not a table that kfs reads, or not {encoding} text. "
                f"{_NAME_ENCODING}"
            ) from None


def check_size(
    path: Path, mark: bytes, stands_for: Mapping[str, int], only_start: bool = False
) -> None:
    """Refuse text past a limit before keeping any. Each `mark` stands for so many values or rows.

    Unpacking up to the limits takes a minute, so the part so far is scaled up to the whole.
    """
    size, n_marks = path.stat().st_size, 0
    with _SmallReads(path) as packed:
        file = unpack(packed) if (unpack := unpacker(path)) else io.BufferedReader(packed)
        while chunk := file.read(_CHUNK):
            n_marks += chunk.count(mark)
            scale = size / packed.tell()
            limits.check_bytes(path.name, file.tell() * scale)
            for unit, each in stands_for.items():
                limits.check_count(path.name, int(n_marks * each * scale), unit, "about ")
            if only_start:
                break


class _SmallReads(io.FileIO):
    """An unpacker that read far ahead would hide how little of the file it has used."""

    def read(self, size: int | None = -1) -> bytes:
        return super().read(min(size or 0, max(16, self.tell() // 64)))

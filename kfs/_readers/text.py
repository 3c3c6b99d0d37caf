"""CSV, TSV and whitespace tables, plain or compressed."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from kfs._core.errors import InputError
from kfs._readers import cells, grid, limits
from kfs._readers.layout import Row
from kfs._readers.options import ReadOptions

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_BOMS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SEPARATORS = "\t;|, "  # in a tie the first wins, since commas and spaces also occur in values
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
_CHUNK = 2**22


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        start = file.read(8)
    for magic, module in _UNPACKERS.items():
        if start.startswith(magic):
            return module.open(path, "rb")
    return path.open("rb")


def measure(path: Path, mark: bytes) -> int:
    """Count a byte in the unpacked text, so that it can be refused before any of it is kept."""
    limits.check_bytes(path.name, path.stat().st_size)
    n_bytes = n_marks = 0
    with limits.refusing_damage(path.name, "text"), open_bytes(path) as file:
        while chunk := file.read(_CHUNK):
            n_bytes += len(chunk)
            n_marks += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord(mark)))
            limits.check_bytes(path.name, n_bytes)
    return n_marks


def read_text(path: Path, options: ReadOptions, expected: Collection[str]) -> grid.Grid:
    n_lines = measure(path, b"\n")
    limits.check_shape(path.name, (n_lines, 0))
    blocks = text_blocks(path, options, expected)
    first = next(blocks)
    if first.n_rows * len(first.names) >= grid.BLOCK_CELLS:  # there is more to come
        limits.check_shape(path.name, (n_lines - int(first.lines[0]), len(first.names)))
    return grid.join_blocks(chain([first], blocks))


def text_blocks(path: Path, options: ReadOptions, expected: Collection[str]) -> Iterator[grid.Grid]:
    notes: list[str] = []
    lines = _lines(path, _find_encoding(path, options.encoding, notes))
    top = _first_lines(lines)
    separator = _separator(top, options.sep, path, expected)
    if separator == " ":
        _uncomment_header(top)
    rows = _rows(path.name, chain(top, lines), separator)
    sample = grid.take_sample(rows)
    decimal = options.decimal or grid.sample_decimal(sample)
    if decimal is None and separator == ";":
        _refuse_lone_points(path.name, sample)
    if decimal == "," and not options.decimal:
        notes.append(f"{path.name} has decimal commas.")
    for block in grid.read_blocks(
        path.name, sample, rows, replace(options, decimal=decimal), expected
    ):
        yield replace(block, notes=[*notes, *block.notes])


def _find_encoding(path: Path, given: str | None, notes: list[str]) -> str:
    if given:
        try:
            "".encode(given)
            codecs.lookup(given)
        except LookupError:
            raise InputError(f"--encoding {given} is unknown. Try cp1252 or utf-16.") from None
    with limits.refusing_damage(path.name, "text"), open_bytes(path) as file:
        chunk = file.read(_CHUNK)
        for mark, encoding in _BOMS.items():
            if chunk.startswith(mark):
                return encoding
        if 4 * chunk[:4096].count(0) <= len(chunk[:4096]):  # else UTF-16, or no text at all
            decoder = codecs.getincrementaldecoder("utf-8")()
            try:
                while chunk:
                    decoder.decode(chunk)
                    chunk = file.read(_CHUNK)
                return "utf-8"
            except UnicodeDecodeError:
                pass
    if given:
        return given
    guess = _guess_encoding(chunk)
    if guess is None:
        raise InputError(
            f"{path.name} is not a table in a format that kfs reads. "
            "If it is text, name its encoding with --encoding."
        )
    notes.append(f"{path.name} isn't UTF-8 and was read as {guess}; --encoding overrides that.")
    return guess


def _guess_encoding(chunk: bytes) -> str | None:
    from charset_normalizer import from_bytes

    if b"\0" not in chunk:
        chunk = b" ".join(re.findall(rb"[A-Za-z]{0,20}[\x80-\xff][@-\xff]*", chunk)[:5000])
        # A few accents among Latin letters are too little for a statistical guess.
        if not re.search(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]", chunk):
            return "cp1252"
    best = from_bytes(chunk).best()
    return best.encoding if best else None


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with (
        limits.refusing_damage(path.name, "text"),
        io.TextIOWrapper(open_bytes(path), encoding) as file,
    ):
        try:
            while line := file.readline(limits.MAX_LINE):
                if len(line) == limits.MAX_LINE:
                    raise InputError(
                        f"{path.name} has a line past the limit of {limits.MAX_LINE:,} characters."
                    )
                if len(line) > limits.MAX_COLUMNS:
                    limits.check_shape(path.name, (0, max(map(line.count, _SEPARATORS))))
                yield line
        except UnicodeError:
            raise InputError(
                f"{path.name} is not valid {encoding} text. Name its encoding with --encoding."
            ) from None


def _first_lines(lines: Iterator[str]) -> list[str]:
    top: list[str] = []
    size = 0
    for line in lines:
        top.append(line)
        size += len(line)
        if len(top) == 300 or (size > 2**20 and sum(len(kept) > 1000 for kept in top) > 2):
            break
    return top


def _separator(top: list[str], given: str | None, path: Path, expected: Collection[str]) -> str:
    if top and (declared := re.fullmatch(r'"?sep=(.)"?\s*', top[0])):  # a hint for Excel
        top[0] = "\n"
        given = given or declared[1]
    if given:
        separator = _SEPARATOR_WORDS.get(given, given)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"--sep takes one character, tab or space, and got {given!r}.")
        return separator
    lines = [line for line in top if line.strip() and not line.startswith(("#", "!", "```"))]
    is_decimal = [bool(re.fullmatch(r"-?\d+(,\d+)?\s*", line)) for line in lines]
    if len(lines) > 1 and all(is_decimal[1:]) and "," not in lines[0]:
        return "\t"  # one column, whose commas are decimal marks
    fits = {separator: _fit(lines, separator, path, expected) for separator in _SEPARATORS}
    return max(fits, key=fits.__getitem__)


def _fit(lines: list[str], separator: str, path: Path, expected: Collection[str]) -> float:
    """The share of rows with the usual number of fields, plus 1 if a header has expected names."""
    if not any(separator in line for line in lines):
        return 0
    try:
        rows = list(_reader(lines, separator, strict=False))
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width = max(widths, key=lambda count: (widths[count], count), default=0)
    n_titles = next((index for index, row in enumerate(rows) if len(row) > 1), 0)
    if 2 * widths[width] < len(rows) - n_titles:
        return 0
    words = {name for name in expected if not cells.looks_like_number(name)}
    has_names = any(
        len(row) == width and words.intersection(map(str.strip, row)) for row in rows[:20]
    )
    if separator == " " and _are_phrases(rows, width, path):
        return 0
    has_short_header = len(rows[0]) == width - 1 > 1
    share = (widths[width] + has_short_header) / len(rows)
    return has_names + share


def _are_phrases(rows: list[list[str]], width: int, path: Path) -> bool:
    """True when the spaces are inside values, as in `very good` or `1, 2`."""
    if any(cell.endswith((",", ";")) for cell in rows[-1]):
        return True
    has_numbers = any(map(cells.looks_like_number, rows[-1]))
    return width == 2 and (len(rows[0]) == 1 or path.suffix.lower() == ".csv" or not has_numbers)


def _uncomment_header(top: list[str]) -> None:
    """A last comment above the numbers, with a word for each column, is their header."""
    first = next((index for index, line in enumerate(top) if not line.startswith("#")), 0)
    words = top[first - 1][1:].split() if first else []
    if len(words) == len(top[first].split()) > 0 and not any(map(cells.looks_like_number, words)):
        top[first - 1] = top[first - 1][1:]


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Any:
    if separator == " ":
        lines = ("\n" if x.startswith("#") else x.replace("\t", " ").strip() + "\n" for x in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _rows(source: str, lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = _reader(lines, separator, strict=True)
    line = 1
    try:
        for row in reader:
            yield Row(line, row)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{source}, line {line:,} can't be split into fields ({error}). "
            "Look for a stray or missing quote, or name the separator with --sep."
        ) from None


def _refuse_lone_points(source: str, sample: list[Row]) -> None:
    """Where semicolons separate the fields, `1.234` is as likely to be a thousand."""
    for line, row in sample[1:]:
        for text in row:
            if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text):
                raise InputError(
                    f"{source}, line {line:,}: the point in {text!r} could mark decimals or "
                    "thousands. Name the decimal mark with --decimal . or --decimal ,"
                )

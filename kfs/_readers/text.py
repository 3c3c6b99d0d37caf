"""CSV, TSV and whitespace tables, plain or compressed."""

import bz2
import csv
import gzip
import io
import lzma
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import chardet

from kfs._core.errors import InputError
from kfs._readers import cells, grid, limits
from kfs._readers.layout import Row
from kfs._readers.options import ReadOptions

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7z": lzma.open}
# With Cyrillic or CJK code pages to choose from, chardet misreads a third of Western tables.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_NAME_ENCODING = (
    "Name its code page with --encoding, such as cp1252 (Western), cp1250 (Central European), "
    "cp1251 (Cyrillic), cp932 (Japanese), gbk or big5 (Chinese) or cp949 (Korean)."
)
_SEPARATORS = "\t;|, "  # in a tie the first wins, since commas and spaces also occur in values
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}
_CHUNK = 2**25


def open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        start = file.read(3)
    return _UNPACKERS.get(start, _UNPACKERS.get(start[:2], open))(path, "rb")


def measure(path: Path, mark: bytes) -> int:
    """Count a byte in the unpacked text, so that it can be refused before any of it is kept."""
    n_marks = 0
    with open_bytes(path) as file:
        while chunk := file.read(_CHUNK):
            n_marks += chunk.count(mark)
            limits.check_bytes(path.name, file.tell())
    return n_marks


def read_text(path: Path, options: ReadOptions) -> grid.Grid:
    n_lines = measure(path, b"\n")
    blocks = text_blocks(path, options)
    first = next(blocks)
    if len(first.cells) >= grid.BLOCK_CELLS:  # there is more to come
        limits.check_shape(path.name, (n_lines - int(first.lines[0]), len(first.names)))
    return grid.join_blocks(chain([first], blocks))


def text_blocks(path: Path, options: ReadOptions) -> Iterator[grid.Grid]:
    with open_bytes(path) as file:
        start = file.read(_CHUNK)
    looks = chardet.detect(start, max_bytes=_CHUNK, include_encodings=_ENCODINGS)["encoding"]
    is_like_training = looks in ("Windows-1252", options.trained.get("looks_encoded"))
    given = options.encoding or (options.trained_flag("encoding") if is_like_training else None)
    if not (encoding := given or ("utf-8" if looks == "ascii" else looks)):
        raise InputError(f"{path.name} is not a table in a format that kfs reads.")
    is_sure = options.encoding or encoding.lower().startswith("utf")
    hint = "" if is_sure else _how_decoded(path.name, start, encoding)
    notes = [hint] if hint and given else []
    warnings = [hint] if hint and not given else []
    del start

    lines = _lines(path, encoding)
    top = grid.take_sample(lines, lambda line: len(line) // 10)
    separator = _separator(top, options, path)
    if separator == " ":
        _uncomment_header(top)
    rows = _rows(path.name, chain(top, lines), separator)
    sample = grid.take_sample(rows)
    body = [row for row in sample if row.cells][1:] or sample
    shown = cells.find_decimal(cell for row in reversed(body) for cell in row.cells[-2000:])
    decimal = options.decimal_mark(shown, separator)
    if decimal is None and separator == ";":
        _refuse_lone_points(path.name, body)
    if decimal == "," and not options.decimal:
        notes.append(f"{path.name} was read with decimal commas.")
    for block in grid.read_blocks(path.name, sample, rows, replace(options, decimal=decimal)):
        block.reader = {"sep": separator, "decimal": decimal, "looks_encoded": looks}
        block.hint, block.warnings = hint, warnings
        block.notes += notes
        notes.clear()
        yield block


def _how_decoded(source: str, start: bytes, encoding: str) -> str:
    """It quotes a word, since only the user can tell Größe from gibberish."""
    text = start.decode(encoding, errors="replace")
    at = found.start() if (found := re.search(r"[^\0-\x7f]", text)) else 0
    before, after = (
        re.split(r'[\t\r\n,;|"]', x) for x in (text[max(0, at - 15) : at], text[at : at + 20])
    )
    return (
        f"{source} isn't Unicode, and was read as {encoding}, which gives "
        f"{before[-1] + after[0]!r}. {_NAME_ENCODING}"
    )


def _lines(path: Path, encoding: str) -> Iterator[str]:
    try:
        with open_bytes(path) as file, io.TextIOWrapper(file, encoding) as text:
            while line := text.readline(limits.MAX_LINE):
                if len(line) == limits.MAX_LINE:
                    raise InputError(f"{path.name} has a line past the limit of {len(line):,}.")
                yield line.removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    except UnicodeError:
        raise InputError(f"{path.name} is not valid {encoding} text. {_NAME_ENCODING}") from None


def _separator(top: list[str], options: ReadOptions, path: Path) -> str:
    given = options.sep
    if top and (declared := re.fullmatch(r'"?sep=(.)"?\s*', top[0])):  # a hint for Excel
        given, top[0] = given or declared[1], "\n"
    if given:
        separator = _SEPARATOR_WORDS.get(given, given)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"--sep takes one character, tab or space, and got {given!r}.")
        return separator
    lines = [line for line in top if line.strip() and not line.startswith(("#", "!", "```"))]
    is_decimal = [bool(re.fullmatch(r"-?\d+(,\d+)?\s*", line)) for line in lines]
    if len(lines) > 1 and all(is_decimal[1:]) and "," not in lines[0]:
        return "\t"  # one column, whose commas are decimal marks
    names = {name for name in options.expected if not cells.looks_like_number(name)}
    return max(_SEPARATORS, key=lambda separator: _fit(lines, separator, path, names))


def _fit(lines: list[str], separator: str, path: Path, names: set[str]) -> float:
    """The share of rows with the usual number of fields, plus 1 if a header has these names.

    `csv.Sniffer` gives up on a title or on aligned columns, and can't be told the names.
    """
    try:
        rows = list(_reader(lines, separator, strict=False))
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width = max(widths, key=lambda count: (widths[count], count), default=0)
    n_titles = next((index for index, row in enumerate(rows) if len(row) > 1), 0)
    has_names = any(len(row) == width and names & set(map(str.strip, row)) for row in rows[:50])
    if not (has_names or (width and 2 * widths[width] >= len(rows) - n_titles)):
        return 0
    if separator == " ":  # the spaces may be inside values, as in `very good` or `1, 2`
        has_numbers = any(map(cells.looks_like_number, rows[-1]))
        is_one_column = len(rows[0]) == 1 or path.suffix.lower() == ".csv" or not has_numbers
        if (width == 2 and is_one_column) or any(cell.endswith((",", ";")) for cell in rows[-1]):
            return 0
    has_short_header = len(rows[0]) == width - 1 > 1
    return has_names + (widths[width] + has_short_header) / len(rows)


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
    reader, line = _reader(lines, separator, strict=True), 1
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
    for line, row in sample:
        for text in row:
            if "." in text and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cells.split_unit(text)[0]):
                raise InputError(
                    f"{source}, line {line:,}: the point in {text!r} could mark decimals or "
                    "thousands. Name the decimal mark with --decimal . or --decimal ,"
                )

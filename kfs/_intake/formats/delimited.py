"""Read CSV, TSV and whitespace tables, plain or compressed."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.formats.decoding import apparent_encoding, check_size, open_text
from kfs._intake.options import ReadOptions
from kfs._intake.tables import grid, limits
from kfs._intake.tables.header import Row

_SEPARATORS = "\t;|, "  # in a tie the first wins, since commas and spaces also occur in values
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}


def read_text(path: Path, options: ReadOptions) -> grid.Grid:
    check_size(path, b"\n", {}, only_start=True)
    blocks = text_blocks(path, options)
    first = next(blocks)
    is_long = len(first.cells) >= grid.BLOCK_CELLS  # else the lines may be mostly titles
    check_size(path, b"\n", {"values": len(first.names), "rows": 1} if is_long else {})
    return grid.join_blocks(chain([first], blocks))


def text_blocks(path: Path, options: ReadOptions) -> Iterator[grid.Grid]:
    notes: list[str] = []
    facts: dict[str, Any] = {"looks_encoded": apparent_encoding(path)} if options.encoding else {}
    with open_text(path, options, notes) as file:
        hint = "".join(notes)  # a name in another code page seems to be missing
        lines = _lines(path.name, file)
        top = grid.take_sample(lines, lambda line: len(line) // 10)
        separator = _separator(top, options, path)
        # The reader skips the spaces after a separator, which a served model must still expect.
        indents = {*map(len, re.findall(f"{re.escape(separator)}( +)", "".join(top)))}
        facts |= {"indents": sorted(indents)[:8]} if indents and separator != " " else {}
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
            block.reader, block.hint = {"sep": separator, "decimal": decimal, **facts}, hint
            block.notes += notes
            notes.clear()
            yield block


def _lines(source: str, file: IO[str]) -> Iterator[str]:
    while line := file.readline(limits.MAX_LINE):
        if len(line) > limits.MAX_COLUMNS:
            if len(line) == limits.MAX_LINE:
                raise InputError(f"{source} has a line past the limit of {len(line):,}.")
            n_separators = max(map(line.count, _SEPARATORS.strip())) or len(line.split()) - 1
            limits.check_count(source, n_separators + 1, "columns")
        yield line.removeprefix("\ufeff")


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
    """Return the share of rows with the usual number of fields, plus 1 if a header has these names.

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

"""Find the table among rows of text: its header, its width and its decimal mark."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.columns import is_id_name

_MOST_HEADER_ROWS = 4  # group names above the names, and units below them
_MOST_NOTE_ROWS = 50
_EDGE = 100  # of a very wide table, only this many columns at each end are looked at
_NO_READING = re.compile(r"n\.? ?[ad]\.?|b?[dq]l|l?lo[dq]|missing|error|#.+|-+|inf", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    names: list[str] | None  # None without a header
    first_line: int  # the first below the header and any titles
    start: int  # the table is the fields start:stop of each row
    stop: int
    notes: list[str]


def find_layout(
    source: str,
    sample: Sequence[Row],
    header: bool | None,
    expected: Collection[str],
    in_rows: bool,
) -> Layout:
    """Work out the layout from the first rows.

    `expected` names help to tell the header, unless they are `in_rows`.
    """
    rows = [Row(row.line, [cell.strip() for cell in row.cells]) for row in sample]
    if not rows:
        raise InputError(f"{source} is empty.")
    wanted = {cells.loose(name) for name in expected}
    keys = set() if in_rows else wanted
    lengths = Counter(len(row.cells) for row in reversed(rows[len(rows) // 2 :]))
    width = max(lengths, key=lambda length: (lengths[length], length))
    top = _count_titles(rows, width, keys)
    body = _Body([row.cells for row in rows[top + 1 :] if len(row.cells) >= width], width)
    if header is not False and (better := _header_below_notes(rows, top, body, keys)) != top:
        top, header = better, True
        body = _Body([row.cells for row in rows[top + 1 :] if len(row.cells) >= width], width)
    if header is None:
        header = _is_header(source, rows[top], body, keys)
    if not header:
        return Layout(None, rows[top].line if top else 0, 0, width, _title_notes(source, rows, top))

    end = top + 1
    while end < min(top + _MOST_HEADER_ROWS, len(rows) - 1) and body.is_heading(rows[end].cells):
        if in_rows and cells.loose(rows[end].cells[0]) in wanted:  # a row of labels, not of units
            break
        end += 1
    top = max(range(top, end), key=lambda index: _header_rank(rows[index].cells, keys))
    notes = _title_notes(source, rows, top)
    notes += [
        f"Skipped line {row.line} of {source}, which looks like units."
        for row in rows[top + 1 : end]
    ]
    if end == len(rows):
        raise InputError(f"{source} has a header and no rows of data.")
    names = _pad_names(rows[top].cells, [row.cells for row in rows[end:]], width)
    start, stop = _used_fields([names, *(row.cells[: len(names)] for row in rows[end:])])
    first_line = rows[end - 1].line + 1
    return Layout(list(map(cells.to_text, names[start:stop])), first_line, start, stop, notes)


class _Body:
    """These are the rows below a would-be header, and which of their columns are numbers."""

    def __init__(self, rows: list[list[str]], width: int) -> None:
        self.width = width
        self.rows = rows
        self.numeric: list[int] = []
        self.texts: dict[int, Counter[str]] = {}
        for position in sorted({*range(width)[:_EDGE], *range(width)[-_EDGE:]}):
            column = [row[position] for row in rows]
            filled = [cell for cell in column[len(rows) // 2 :] if cell not in cells.NUMBER_GAPS]
            if 2 * sum(map(cells.looks_like_number, filled)) > len(filled):
                self.numeric.append(position)
            elif filled:
                self.texts[position] = Counter(column)

    def over_numbers(self, row: list[str]) -> list[str]:
        """Return the row's filled cells in the columns of numbers."""
        found = [row[position] for position in self.numeric if position < len(row)]
        return [cell for cell in found if cell not in cells.NUMBER_GAPS]

    def over_text(self, row: list[str]) -> list[tuple[str, Counter[str]]]:
        return [(row[at], seen) for at, seen in self.texts.items() if at < len(row) and row[at]]

    def is_heading(self, row: list[str]) -> bool:
        """Return True for a further row of names or units, and False for data however bad."""
        words = self.over_numbers(row)
        if any(map(cells.looks_like_number, words)):
            return False
        if words and self.texts and not "".join(row).strip("-"):  # dashes for "no unit"
            return True
        if all(map(_NO_READING.fullmatch, words)):
            return False
        if any(seen[cell] > 1 or _resembles(cell, seen) for cell, seen in self.over_text(row)):
            return False
        return len(words) > 1 or bool(re.fullmatch(r"\(.+\)|\[.+\]", words[0]))


def _resembles(cell: str, column: Counter[str]) -> bool:
    """Return True when a cell is numbered like others in its column, as S1 is like S2."""
    pattern = re.sub(r"\d+", "0", cell)
    alike = (other != cell and re.sub(r"\d+", "0", other) == pattern for other in column)
    return cells.looks_like_date(cell) or any(alike)


def _count_titles(rows: list[Row], width: int, keys: set[str]) -> int:
    """Return how many rows at the top are titles, comments or export details."""
    usual = max(sum(map(bool, row.cells)) for row in rows)
    for index, row in enumerate(rows[:-1]):
        filled = [cell for cell in row.cells if cell]
        if all(cells.looks_like_number(cell) or cell in cells.NUMBER_GAPS for cell in filled):
            return index
        if len(filled) > 1 and len(row.cells) >= width - 1 and _names_expected(row.cells, keys):
            return index
        is_comment = row.cells[0].startswith(("#", "!")) and len(row.cells) != width
        if len(row.cells) == width and row.cells[-1] and not is_comment and len(filled) > 1:
            return index  # it spans the table, however many gaps it has
        is_short = len(row.cells) < width - 1 or 2 * len(filled) < usual
        if not (is_comment or is_short or (len(filled) == 1 and row.cells[0] and usual > 2)):
            # A title above two columns is only told from R's short header by what follows.
            following = rows[index + 1].cells
            if not (len(filled) == 1 < width and _names_expected(following, keys)):
                return index
    return 0


def _header_below_notes(rows: list[Row], top: int, body: _Body, keys: set[str]) -> int:
    """Notes that fill several cells pass for a header, unless a fuller row of names follows."""

    def rank(index: int) -> tuple[int, int]:
        row = rows[index].cells
        return len(keys.intersection(map(cells.loose, row))), len(set(row[1:]) - {""})

    best, usual = top, max(sum(map(bool, row.cells)) for row in rows)
    for index in range(top, min(top + _MOST_NOTE_ROWS, len(rows) - 1)):
        row = rows[index].cells
        values = body.over_numbers(row)
        n_numbers = sum(map(cells.looks_like_number, values))
        words = {cell for cell in row if not cells.looks_like_number(cell)}
        has_names = bool(keys.intersection(map(cells.loose, words)))
        is_words = 2 * (len(set(values)) - n_numbers) > len(body.numeric) > 0
        if (has_names or (is_words and not n_numbers)) and rank(index) > rank(best):
            best = index
        if 2 * n_numbers > len(body.numeric) and 4 * sum(map(bool, row)) > 3 * usual:
            break  # the data has begun
    return best


def _names_expected(row: list[str], keys: set[str]) -> bool:
    found = keys.intersection(map(cells.loose, row)) if keys else set()
    has_word = not all(map(cells.looks_like_number, found))
    return has_word or (bool(found) and found == keys and len(set(row)) == len(row))


def _is_header(source: str, first: Row, body: _Body, keys: set[str]) -> bool:
    row = first.cells
    if _names_expected(row, keys) or (body.rows and len(row) == body.width - 1):
        return True
    if not body.rows:
        return not any(map(cells.looks_like_number, row))
    above_numbers, above_text = body.over_numbers(row), body.over_text(row)
    recurs = [cell in seen or _resembles(cell, seen) for cell, seen in above_text]
    n_words = sum(not cells.looks_like_number(cell) for cell in above_numbers)
    if not above_numbers:
        return 2 * sum(recurs) < len(recurs)
    if 2 * n_words > len(above_numbers) or is_id_name(row[0]):
        return True

    # Numbers can be names too: wavelengths, days, or the 0, 1, 2 that pandas writes.
    if any(recurs) or len(set(above_numbers)) < len(above_numbers):
        return False
    counted = row[1:] if not row[0] else row
    if len(counted) > 2 and counted == list(map(str, range(len(counted)))):
        return True
    if _are_column_numbers(counted, keys):
        if len(counted) > 1 and any("." in cell for cell in body.over_numbers(body.rows[0])):
            return True
        raise _doubtful_header(source, first)
    is_scale = _is_ordered(above_numbers) and not _is_ordered(body.over_numbers(body.rows[0]))
    has_corner = not row[0] and all(other[0] for other in body.rows)
    if (has_corner and 0 in body.texts) or (is_scale and (above_text or has_corner or n_words)):
        return True
    if not (is_scale or above_text or n_words):
        return False
    raise _doubtful_header(source, first)


def _are_column_numbers(row: list[str], keys: set[str]) -> bool:
    """Return True for `1, 4` when `x1` and `x4` are expected, as pandas heads unnamed columns."""
    if not (keys and all(map(str.isdecimal, row)) and keys <= {f"x{cell}" for cell in row}):
        return False
    return all(int(before) < int(after) for before, after in pairwise(row))


def _doubtful_header(source: str, first: Row) -> InputError:
    return InputError(
        f"{source}, line {first.line} could be column names or a row of data. "
        "Say which with --header or --no-header."
    )


def _is_ordered(texts: list[str]) -> bool:
    found = [cells.to_number(text.replace(",", ".")) for text in texts]
    numbers = [number for number in found if number is not None]
    directions = {(after > before) - (after < before) for before, after in pairwise(numbers)}
    return len(numbers) >= 10 and directions in ({1}, {-1})


def _header_rank(row: list[str], keys: set[str]) -> tuple[bool, int]:
    return _names_expected(row, keys), len(set(row) - {""})


def _pad_names(names: list[str], data: list[list[str]], width: int) -> list[str]:
    if names[0].startswith("# "):  # as NumPy's savetxt writes a header
        names = [names[0][2:], *names[1:]]
    if len(names) == width - 1 and any(row[-1] for row in data):
        return ["", *names]  # R leaves the row names without a heading
    return names


def _used_fields(rows: list[list[str]]) -> tuple[int, int]:
    """Leave out the columns at either side that have no name and no values."""

    def is_used(position: int) -> bool:
        return any(position < len(row) and row[position] for row in rows)

    fields = range(len(rows[0]))
    return next(filter(is_used, fields)), next(filter(is_used, reversed(fields))) + 1


def _title_notes(source: str, rows: list[Row], top: int) -> list[str]:
    note = f"The table in {source} starts on line {rows[top].line}; the text above was skipped."
    return [note] if top else []

"""Tell the rows of data below a header from empty rows, remarks and footnotes."""

import re
from collections.abc import Iterable, Iterator

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.tables.header import Layout, Row

_REMARKS = ("#", "!", "```", "\x1a")
_PROSE = re.compile(r"^[*†]|[^\W\d]:(\s|$)|\s=\s|(\S+\s+){3}\S")
_MOST_FOOTNOTES = 100


def is_blank(row: list[str]) -> bool:
    return not any(map(str.strip, row))


def without_footer(rows: Iterable[Row], footer: list[Row]) -> Iterator[Row]:
    """Leave out the notes below a table, which end up in `footer`."""
    blanks: list[Row] = []
    n_fields = n_filled = 0  # of the widest row so far
    for row in rows:
        if is_blank(row.cells):
            is_same = bool(blanks) and blanks[-1].cells == row.cells  # Excel may write a million
            (footer or blanks).append(Row(row.line, blanks[-1].cells) if is_same else row)
            continue
        is_apart = bool(blanks or footer)
        if len(footer) < _MOST_FOOTNOTES and _is_note(row.cells, n_fields, n_filled, is_apart):
            footer += [*blanks, row]
        else:
            yield from (*blanks, *footer, row)
            footer.clear()
            if n_filled < 3:  # beyond which a note is judged alike
                n_filled = max(n_filled, sum(map(bool, row.cells)))
            n_fields = len(row.cells)
        blanks.clear()
    yield from blanks


def _is_note(row: list[str], n_fields: int, n_filled: int, is_apart: bool) -> bool:
    """Tell whether it is a sentence or a heading, which doesn't fill the columns as rows do."""
    if n_filled < 2 or (len(row) == n_fields and len(row) - row.count("") > 2):
        return False
    first, *others = (cell for cell in map(str.strip, row) if cell)
    if not re.search(r"[^\W\d]", first) or cells.to_number(first) is not None:
        return False
    if _PROSE.search(first):
        return len(row) != n_fields or not others or (is_apart and n_filled > 2)
    is_id = bool(re.fullmatch(r"\S*\d\S*", first))  # of a row that is all gaps
    return is_apart and bool(row[0]) and not (others or is_id)


def data_rows(
    place: str, rows: Iterable[Row], layout: Layout, keeps_empty: bool, notes: list[str]
) -> Iterator[Row]:
    """Return the table's own fields of each row. `place` is like `a.csv, line`."""
    start, stop = layout.start, layout.stop
    footer: list[Row] = []
    blanks: list[int] = []
    first_empty = 0
    for line, row in without_footer(rows, footer):
        if is_blank(row):
            if len(row) >= stop and keeps_empty:
                yield Row(line, [""] * (stop - start))
            elif len(row) >= stop or stop == 1:  # a lone column has no separators to show a gap
                blanks.append(line)
            continue
        if blanks and keeps_empty:
            yield from (Row(blank, [""]) for blank in blanks)
        elif blanks and not first_empty:  # it might have been a sample with every value missing
            notes.append(
                f"Skipped rows with no values, first {place} {(first_empty := blanks[0]):,}."
            )
        blanks.clear()
        if start == 0 and len(row) == stop:
            yield Row(line, row)
        elif len(row) >= stop and is_blank(row[:start] + row[stop:]):
            yield Row(line, row[start:stop])
        elif not row[0].startswith(_REMARKS):
            cause = "The file may be cut short" if len(row) < stop else "A value may need quotes"
            raise InputError(
                f"{place} {line:,} has {len(row):,} fields, and the table has {stop:,}. "
                f"{cause}; or name the separator with --sep."
            )
    if lines := [row.line for row in footer if not is_blank(row.cells)]:
        notes.append(f"Skipped the notes below the table, from {place} {lines[0]:,}.")

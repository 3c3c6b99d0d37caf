"""Workbooks: .xlsx, .xlsm, .xlsb, .xls and .ods."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kfs._core.errors import InputError, listing
from kfs._readers import cells, grid, limits
from kfs._readers.layout import Row, find_decimal
from kfs._readers.options import ReadOptions

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d+)"[^>/]*>')


def read_excel(path: Path, options: ReadOptions, expected: Collection[str]) -> grid.Grid:
    with limits.refusing_damage(path.name, "a workbook"):
        limits.check_bytes(path.name, path.stat().st_size)
        if is_zipfile(path):
            limits.check_zip(path)
            _check_extent(path)
        with path.open("rb") as file:  # told by content, since the extension may be wrong
            workbook = CalamineWorkbook.from_filelike(file)
        sheet = _choose_sheet(path.name, workbook, options.sheet, expected)
        typed = (cell for row in _top(sheet, 500) for cell in row if isinstance(cell, str))
        decimal = options.decimal or find_decimal(typed)
        rows = _rows(sheet, decimal)
        sample = grid.take_sample(rows)
        options = replace(options, decimal=decimal)
        table = grid.join_blocks(
            grid.read_blocks(path.name, sample, rows, options, expected, unit="row")
        )
    if len(workbook.sheet_names) > 1 and not options.sheet:
        table.notes.append(f"Read the sheet {sheet.name!r} of {path.name}; --sheet picks another.")
    return table


def _check_extent(path: Path) -> None:
    """calamine allocates the whole rectangle, so one far-off cell could exhaust memory."""
    with ZipFile(path) as archive:
        for member in archive.namelist():
            if not re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                continue
            height = width = 0
            with archive.open(member) as sheet:
                tail = b""
                while chunk := sheet.read(2**22):
                    found = _FILLED_CELL.findall(tail + chunk)
                    tail = chunk[-200:]
                    if found:
                        height = max(height, *(int(row) for _, row in found))
                        width = max(width, *map(_column_number, {column for column, _ in found}))
                    if height * width > limits.MAX_SHEET_CELLS:
                        raise InputError(
                            f"A sheet of {path.name} spans {height:,} rows by {width:,} columns, "
                            f"and the limit is {limits.MAX_SHEET_CELLS:,} cells. "
                            "Delete any stray cells, or save it as CSV."
                        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))


def _choose_sheet(
    source: str, workbook: CalamineWorkbook, name: str | None, expected: Collection[str]
) -> CalamineSheet:
    if name is not None:
        (position,) = cells.find_names([name], workbook.sheet_names)
        if position is None:
            raise InputError(
                f"{source} has no sheet {name!r}. It has {listing(workbook.sheet_names, 10)}."
            )
        return workbook.get_sheet_by_index(position)
    sheets = [
        workbook.get_sheet_by_name(sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    keys = set(map(cells.loose, expected))

    def rank(sheet: CalamineSheet) -> tuple[bool, int]:
        rows = ({cells.loose(cells.to_text(cell)) for cell in row} for row in _top(sheet, 30))
        is_table = sheet.height > 1 and sheet.width > 1
        return is_table, max((len(keys & row) for row in rows), default=0)

    ranks = [(rank(sheet), sheet) for sheet in sheets if sheet.height]
    if not ranks:
        raise InputError(f"{source} is empty.")
    highest = max(found for found, _ in ranks)
    best = [sheet for found, sheet in ranks if found == highest]
    best.sort(key=lambda sheet: -sheet.height * sheet.width)
    if len(best) > 1 and 10 * best[1].height * best[1].width > best[0].height * best[0].width:
        names = listing(sheet.name for sheet in best)
        raise InputError(f"{source} has tables on the sheets {names}. Choose one with --sheet.")
    return best[0]


def _top(sheet: CalamineSheet, n_rows: int) -> Iterator[list]:
    return islice(sheet.iter_rows(), n_rows) if sheet.height else iter(())


def _rows(sheet: CalamineSheet, decimal: str | None) -> Iterator[Row]:
    """Stored numbers are spelled like the numbers typed as text, so one rule reads both."""

    def spell(cell: object) -> str:
        if isinstance(cell, str):
            return cell
        text = cells.to_text(cell)
        return text.replace(".", ",") if decimal == "," and isinstance(cell, float) else text

    for line, row in enumerate(sheet.iter_rows() if sheet.height else (), start=1):
        yield Row(line, list(map(spell, row)))

"""Read workbooks: .xlsx, .xlsm, .xlsb, .xls and .ods."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce
from itertools import islice
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.options import ReadOptions
from kfs._intake.tables import grid, limits
from kfs._intake.tables.header import Row

_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d+)"[^>/]*>')


def read_excel(path: Path, options: ReadOptions) -> grid.Grid:
    limits.check_bytes(path.name, path.stat().st_size)
    if is_zipfile(path):
        limits.check_zip(path)
        _check_extent(path)
    with path.open("rb") as file:  # told by content, since the extension may be wrong
        workbook = CalamineWorkbook.from_filelike(file)
    trained = options.trained_flag("sheet")
    has_trained = trained and cells.find_names([trained], workbook.sheet_names) != [None]
    name = options.sheet or (trained if has_trained else None)
    sheet = _choose_sheet(path.name, workbook, name, options.expected)
    typed = (cell for row in _top(sheet, 500) for cell in row if isinstance(cell, str))
    options = replace(options, decimal=options.decimal_mark(cells.find_decimal(typed), None))
    rows = _rows(sheet, options.decimal)
    blocks = grid.read_blocks(path.name, grid.take_sample(rows), rows, options, unit="row")
    table = grid.join_blocks(blocks)
    if len(workbook.sheet_names) > 1 and not options.sheet:
        table.notes.append(f"Read the sheet {sheet.name!r} of {path.name}; --sheet picks another.")
    return table


def _check_extent(path: Path) -> None:
    """calamine allocates the whole rectangle, so one far-off cell could exhaust memory."""
    with ZipFile(path) as archive:
        for member in filter(_SHEET.fullmatch, archive.namelist()):
            height, letters = 0, {b"A"}
            for cell in _FILLED_CELL.finditer(archive.read(member)):
                height = max(height, int(cell[2]))
                letters.add(cell[1])
            width = max(reduce(lambda n, code: 26 * n + code - 64, name, 0) for name in letters)
            if height * width > limits.MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet of {path.name} spans {height:,} rows by {width:,} columns, and the "
                    f"limit is {limits.MAX_SHEET_CELLS:,} cells. Delete any stray cells."
                )


def _choose_sheet(
    source: str, workbook: CalamineWorkbook, name: str | None, expected: Collection[str]
) -> CalamineSheet:
    if name is not None:
        names = workbook.sheet_names
        if (position := cells.find_names([name], names)[0]) is None:
            raise InputError(f"{source} has no sheet {name!r}. It has {listing(names, 10)}.")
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
        tied = listing(sheet.name for sheet in best)
        raise InputError(f"{source} has tables on the sheets {tied}. Choose one with --sheet.")
    return best[0]


def _top(sheet: CalamineSheet, n_rows: int | None) -> Iterator[list]:
    return islice(sheet.iter_rows(), n_rows) if sheet.height else iter(())


def _rows(sheet: CalamineSheet, decimal: str | None) -> Iterator[Row]:
    """Stored numbers are spelled like the numbers typed as text, so one rule reads both."""

    def spell(cell: object) -> str:
        if isinstance(cell, str):
            return cell
        text = cells.to_text(cell)
        return text.replace(".", ",") if decimal == "," and isinstance(cell, float) else text

    for line, row in enumerate(_top(sheet, None), start=1):
        yield Row(line, list(map(spell, row)))

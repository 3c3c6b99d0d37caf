"""These tables' cells arrive as text, from a delimited file or a workbook."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, takewhile
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.columns import Column
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.body import data_rows, is_blank, without_footer
from kfs._intake.tables.header import Row, find_layout
from kfs._intake.tables.summaries import without_summaries
from kfs._intake.tables.table import Table, id_heading

BLOCK_CELLS = 250_000
_T = TypeVar("_T")


@dataclass(kw_only=True, eq=False)
class Grid(Table):
    """It holds every cell as typed, row after row in one Arrow array."""

    cells: pa.Array
    lines: np.ndarray
    unit: str = "line"

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.lines[row]:,}"

    def values(self, position: int) -> pd.Series:
        taken = self.cells.take(np.arange(position, len(self.cells), len(self.names)))
        return pd.Series(taken.to_numpy(zero_copy_only=False), dtype=object)

    def head(self, position: int, n_rows: int) -> Column:
        values = self.cells[position : n_rows * len(self.names) : len(self.names)].to_pylist()
        return Column(
            self.names[position], pd.Series(values, dtype=object), self.place, self.decimal, self.na
        )

    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        matrix = np.full((self.n_rows, len(positions)), np.nan)
        is_text = np.zeros(len(positions), dtype=bool)
        chosen = np.asarray(positions, dtype=np.int64)
        step = max(1, BLOCK_CELLS // max(1, len(positions)))
        for start in range(0, self.n_rows, step):
            rows = np.arange(start, min(start + step, self.n_rows))
            plain = np.flatnonzero(~is_text)
            block = self.cells.take((rows[:, None] * len(self.names) + chosen[plain]).ravel())
            parsed, failed = self._parse(block)
            matrix[start : start + step, plain] = parsed.reshape(len(rows), len(plain))
            is_text[plain] = failed.reshape(len(rows), len(plain)).any(axis=0)
        return matrix, is_text

    def _parse(self, block: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        is_gap = pc.is_in(block, pa.array([*cells.NUMBER_GAPS, *self.na], block.type))
        if is_gap.true_count:
            block = pc.if_else(is_gap, None, block)
        if self.decimal == ",":
            block = pc.replace_substring(pc.replace_substring(block, ".", "'"), ",", ".")
        failed = np.zeros(len(block), dtype=bool)
        try:
            parsed = block.cast(pa.float64())
        except pa.ArrowInvalid:
            block = pc.ascii_trim_whitespace(block)
            is_plain = pc.match_substring_regex(block, f"^{cells.PLAIN_NUMBER}$")
            failed = ~is_plain.fill_null(True).to_numpy(zero_copy_only=False)
            parsed = pc.if_else(is_plain, block, None).cast(pa.float64())
        return parsed.to_numpy(zero_copy_only=False), failed


def take_sample(
    rows: Iterator[_T], width: Callable[[Any], int] = lambda r: len(r.cells)
) -> list[_T]:
    """Draw enough of the first rows to tell the layout: 500, or as few as 10 very wide ones."""
    sample, n_cells = [], 0
    for row in islice(rows, 500):
        sample.append(row)
        if (n_cells := n_cells + min(width(row), 10_000)) >= 100_000:
            break
    return sample


def read_blocks(
    source: str, sample: list[Row], rest: Iterator[Row], options: ReadOptions, unit: str = "line"
) -> Iterator[Grid]:
    """Yield the table in blocks of rows. They share one list of notes, which grows to the end."""
    filled = [row for row in without_footer(iter(sample), []) if not is_blank(row.cells)]
    layout = find_layout(source, filled, options.header, options.expected, options.transpose)
    names = layout.names or cells.positional_names(layout.stop - layout.start)
    block = Grid(
        source,
        [names[0] or id_heading(names), *names[1:]],
        n_rows=0,
        named=layout.names is not None,
        row_names=None if names[0] else 0,
        index=range(len(list(takewhile(operator.not_, names)))),  # pandas leaves them unnamed
        decimal=options.decimal,
        na=options.na,
        notes=layout.notes,
        cells=None,
        lines=np.empty(0),
        unit=unit,
    )
    below = (row for row in chain(sample, rest) if row.line >= layout.first_line)
    rows = data_rows(f"{source}, {unit}", below, layout, options.keeps_empty_rows, block.notes)
    first = take_sample(rows)
    rows = without_summaries(
        chain(first, rows), source, first, block.notes, options.transpose or options.lists_features
    )
    limits.check_shape(source, (1, len(names)))
    while True:
        lines, texts = [], []
        for row in islice(rows, -(-BLOCK_CELLS // len(names))):
            lines.append(row.line)
            texts += row.cells
        if not lines:
            break
        found = pa.array(texts, pa.large_string())
        yield (block := replace(block, n_rows=len(lines), cells=found, lines=np.array(lines)))
    if not block.n_rows:
        raise InputError(f"{source} has no rows of data.")


def join_blocks(blocks: Iterable[Grid]) -> Grid:
    parts, n_rows = [], 0
    for block in blocks:
        limits.check_shape(block.source, (n_rows := n_rows + block.n_rows, len(block.names)))
        parts.append(block)
    lines = np.concatenate([part.lines for part in parts])
    joined = pa.concat_arrays([part.cells for part in parts])
    return replace(parts[-1], n_rows=len(lines), cells=joined, lines=lines)

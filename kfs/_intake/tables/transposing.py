"""Transpose tables with features in rows, such as genes, and perhaps notes before the samples."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.cells import bare_id
from kfs._intake.options import ReadOptions
from kfs._intake.tables.grid import Grid
from kfs._intake.tables.table import id_heading

_EDGE = 20  # annotations are looked for among this many columns at each end


def transposed(grid: Grid, options: ReadOptions) -> Grid:
    """Turn rows into columns: a first column of text gives the names, and the header the ids."""
    drop, width = {*options.named_drops, *options.trained.get("dropped", ())}, len(grid.names)
    kept = [position for position, name in enumerate(grid.names) if name not in drop]
    notes = list(grid.notes)
    if annotations := _annotations(grid, kept[1:], options.samples):
        kept = [position for position in kept if grid.names[position] not in annotations]
        notes.append(f"Set aside as annotations, and not samples: {listing(annotations, 10)}.")
    if len(kept) < 2:
        raise InputError(f"{grid.source} has too few columns to transpose.")
    first = grid.column(kept[0])
    has_names = not first.is_numeric or grid.row_names == kept[0]
    if grid.named and not has_names:  # numbers can be names: gene ids, or wavelengths in order
        numbers = pd.Series(first.numbers())
        is_ordered = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
        has_names = numbers.is_unique and (is_ordered or not (numbers % 1).any())
    names = list(first.texts()) if has_names else cells.positional_names(grid.n_rows)
    samples = np.array(kept[1:] if has_names else kept)
    index = samples[:, None] + np.arange(grid.n_rows) * width
    source = grid.cells
    if grid.named:
        source = pa.concat_arrays([source, pa.array(grid.names, source.type)])
        index = np.column_stack([len(grid.cells) + samples, index])
        names = [id_heading(names), *names]
    dropped = [name for name in grid.names if name in drop or name in annotations]
    return replace(
        grid,
        names=names,
        n_rows=len(samples),
        named=has_names,
        row_names=0 if grid.named else None,
        index=(),
        notes=notes,
        reader=grid.reader | {"dropped": dropped},
        cells=source.take(index.ravel()),
        lines=samples + 1,
        unit="field",
    )


def _annotations(grid: Grid, positions: list[int], samples: tuple[str, ...]) -> list[str]:
    """Return columns of text among those of numbers, and those such as `Length` that name no
    sample.
    """
    if not grid.named:
        return []
    known = set(map(bare_id, samples))
    matched = [at for at in positions if bare_id(grid.names[at]) in known]
    are_numbered = all(re.search(r"\d", grid.names[at]) for at in matched)
    edges = sorted({*positions[:_EDGE], *positions[-_EDGE:]})
    columns = {at: grid.column(at) for at in edges}
    has_numbers = any(column.counts and column.is_meant_as_numbers() for column in columns.values())

    def is_annotation(position: int) -> bool:
        texts = columns[position].counts
        if has_numbers and texts and not any(map(cells.looks_like_number, texts)):
            return True
        # A sample that merely has no label is named like the others, and stays a sample.
        is_unlike = bool(matched) and (are_numbered or position < matched[0])
        return is_unlike and not re.search(r"\d", grid.names[position])

    return [grid.names[at] for at in edges if at not in matched and is_annotation(at)]

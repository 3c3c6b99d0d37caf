"""Opening a data file, with its labels file, as tables that have a row for each sample."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from kfs._intake.formats.opening import read_in_blocks, read_table
from kfs._intake.options import ReadOptions
from kfs._intake.roles import join
from kfs._intake.roles.places import Roles
from kfs._intake.tables.long import in_wide_layout
from kfs._intake.tables.table import Table


def read_files(path: Path, options: ReadOptions) -> Roles:
    labels = None
    if options.labels is not None:
        # The layout flags describe the data file. Only these can hold for both.
        shared = ReadOptions(target=options.target, encoding=options.encoding, na=options.na)
        labels = read_table(options.labels, replace(shared, columns=tuple(options.role_names)))
        labels.decimal = labels.decimal or options.decimal

    @cache
    def samples() -> tuple[str, ...]:
        return join.possible_ids(labels) if labels else ()

    options = replace(options, samples=samples()) if options.transpose else options
    return Roles(in_wide_layout(read_table(path, options), options, samples), labels)


def read_files_in_blocks(path: Path, options: ReadOptions) -> tuple[Roles, Iterator[Table]]:
    """The first block, and the rest. Joining and pivoting need all the rows at once."""
    if options.labels or options.long or "long" in options.trained:
        return read_files(path, options), iter(())
    blocks = read_in_blocks(path, options)
    return Roles(next(blocks), None), blocks

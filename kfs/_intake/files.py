"""Open a data file, with its labels file, as tables that have a row for each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

from kfs._core.errors import InputError
from kfs._intake import blocks
from kfs._intake.formats.opening import read_in_blocks, read_table
from kfs._intake.options import ReadOptions
from kfs._intake.roles import join
from kfs._intake.roles.places import Roles
from kfs._intake.tables.long import in_wide_layout
from kfs._intake.tables.table import Table

Files: TypeAlias = Path | Sequence[Path]  # one data file, or one for each block


def paths_of(files: Files) -> Sequence[Path]:
    return [files] if isinstance(files, Path) else files


def read_files(files: Files, options: ReadOptions) -> Roles:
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
    paths = {blocks.block_name(path): path for path in paths_of(files)}
    if len(paths) < len(paths_of(files)):
        raise InputError(
            "Two of the data files have the same name, which names a block. Rename one."
        )
    # A header is found by the names in it, which have no prefix there.
    plain = [name.partition(":")[2] for name in options.columns if "blocks" in options.trained]
    own = replace(options, columns=(*options.columns, *filter(None, plain)))
    tables = {
        name: in_wide_layout(read_table(path, own), own, samples) for name, path in paths.items()
    }
    if len(tables) > 1:
        return Roles(blocks.joined(tables, options), labels)
    ((name, table),) = tables.items()
    if "blocks" in options.trained:
        table.names = blocks.joined_names({name: table.names}, options.trained, options.columns)[
            name
        ]
    return Roles(table, labels)


def read_files_in_blocks(files: Files, options: ReadOptions) -> tuple[Roles, Iterator[Table]]:
    """Return the first block of rows, and the rest. Joining and pivoting need all at once."""
    path, *others = paths_of(files)
    if others or options.labels or options.long or options.trained.keys() & {"long", "blocks"}:
        return read_files(files, options), iter(())
    parts = read_in_blocks(path, options)
    return Roles(next(parts), None), parts

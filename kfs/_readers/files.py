"""Reading a data file together with its labels file."""

from dataclasses import replace
from pathlib import Path

from kfs._readers import join
from kfs._readers.formats import read_table
from kfs._readers.options import ReadOptions
from kfs._readers.table import Table


def read_files(path: Path, options: ReadOptions) -> tuple[Table, Table | None]:
    """The data, and the labels file if there is one."""
    if options.labels is None:
        return read_table(path, options), None
    # The layout flags describe the data file. Only these can hold for both.
    shared = ReadOptions(target=options.target, encoding=options.encoding, na=options.na)
    roles = replace(options, columns=()).expected
    labels = read_table(options.labels, replace(shared, columns=tuple(roles)))
    labels.decimal = labels.decimal or options.decimal
    if options.transpose:
        options = replace(options, samples=join.possible_ids(labels))
    return read_table(path, options), labels

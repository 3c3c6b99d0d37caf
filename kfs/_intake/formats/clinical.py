"""SPSS, Stata and SAS files, with their value labels. Their declared missing values are gaps."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.arrow import ArrowTable
from kfs._intake.tables.table import Table


def read_clinical(path: Path, options: ReadOptions, kind: str) -> Table:
    """`kind` ends the name of pyreadstat's function."""
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"Reading {path.name} needs pyreadstat: pip install 'kfs[clinical]'"
        ) from None

    options.refuse_transpose(path.name, "a file of cases")
    limits.check_bytes(path.name, path.stat().st_size)
    read = getattr(pyreadstat, f"read_{kind}")
    told = {"encoding": options.encoding} if options.encoding and kind != "por" else {}
    _, about = read(str(path), metadataonly=True, **told)
    limits.check_shape(path.name, (about.number_rows or 0, about.number_columns))
    if kind == "xport" and path.stat().st_size % 80:  # its header has no count of rows
        raise EOFError("it ends inside a record")
    frame, about = read(str(path), **told)
    limits.check_shape(path.name, frame.shape)
    labels, notes = about.variable_value_labels, []
    if kind == "sas7bdat" and (catalog := _catalog(path)):  # SAS keeps the labels apart
        formats = pyreadstat.read_sas7bcat(str(catalog), options.encoding)[1].value_labels
        labels = {name: formats.get(used, {}) for name, used in about.variable_to_label.items()}
        notes.append(f"Read the value labels of {path.name} from {catalog.name}.")
    names = list(map(cells.to_text, frame))
    data = pa.table([_labelled(frame[name], labels.get(name, {})) for name in frame], names)
    return ArrowTable(path.name, names, len(frame), data=data, notes=notes)


def _catalog(path: Path) -> Path | None:
    places = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, places), None)


def _labelled(values: pd.Series, labels: Mapping[Any, str]) -> pa.Array:
    """Labels on only some values, such as the ends of a scale, leave a column its numbers."""
    if labels and values.dropna().isin([*labels, ""]).all():
        return pa.array(values.map(labels), pa.string(), from_pandas=True).dictionary_encode()
    return pa.array(values, from_pandas=True)

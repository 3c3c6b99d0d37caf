"""Read SPSS, Stata and SAS files, with their value labels.

Their declared missing values are gaps.
"""

import codecs
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.columns import find_levels
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.arrow import ArrowTable
from kfs._intake.tables.table import Table

_DURATION = re.compile(r"[DM]?TIME|HHMM|MMSS|HOUR")  # the formats of SPSS and SAS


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
    encoding = options.encoding and codecs.lookup(options.encoding).name  # as iconv spells it
    told = {"encoding": encoding} if encoding and kind != "por" else {}
    _, about = read(str(path), metadataonly=True, **told)
    limits.check_shape(path.name, (about.number_rows or 0, about.number_columns))
    if kind == "xport" and path.stat().st_size % 80:  # its header has no count of rows
        raise EOFError("it ends inside a record")
    frame, about = read(str(path), **told)
    limits.check_shape(path.name, frame.shape)
    formats = about.original_variable_types
    if spans := [name for name in frame if _DURATION.match(formats.get(name) or "")]:
        # As times of day, they would wrap around at 24 hours.
        seconds, _ = read(str(path), usecols=spans, disable_datetime_conversion=True, **told)
        frame[spans] = seconds[spans].apply(pd.to_timedelta, unit="s")
    labels, notes = about.variable_value_labels, []
    if kind == "sas7bdat" and (catalog := _catalog(path)):  # SAS keeps the labels apart
        formats = pyreadstat.read_sas7bcat(str(catalog), encoding)[1].value_labels
        labels = {name: formats.get(used, {}) for name, used in about.variable_to_label.items()}
        notes.append(f"Read the value labels of {path.name} from {catalog.name}.")
    names = list(map(cells.to_text, frame))
    data = pa.table([_labelled(frame[n], labels.get(n, {}), options) for n in frame], names)
    return ArrowTable(path.name, names, len(frame), data=data, notes=notes)


def _catalog(path: Path) -> Path | None:
    places = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, places), None)


def _labelled(values: pd.Series, labels: Mapping[Any, str], options: ReadOptions) -> pa.Array:
    """Labels on only some values, such as the ends of a scale, leave a column its numbers.

    A model has settled that for its own columns, whichever values this file happens to have.
    """
    levels = options.levels or {}
    (known,) = cells.find_names([str(values.name)], [*levels])
    if known is None:
        is_text = values.dropna().isin([*labels, ""]).all()
    else:
        found = find_levels([*map(cells.to_text, labels.values())], [*levels.values()][known])
        is_text = any(position is not None for position in found)
    if not (labels and is_text):
        return pa.array(values, from_pandas=True)
    texts = values.map(lambda code: labels.get(code, cells.to_text(code)), na_action="ignore")
    return pa.array(texts, pa.string(), from_pandas=True).dictionary_encode()

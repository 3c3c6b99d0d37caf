"""What else is known about each row: its subject, its time and its weight."""

import re

import numpy as np
import pandas as pd

from kfs._core.errors import InputError
from kfs._readers import cells
from kfs._readers.columns import Column


def read_groups(column: Column, pattern: str | None) -> np.ndarray:
    """One integer a subject. `pattern` takes the subject from part of each value."""
    codes, texts = column.distinct
    is_given = np.array([text not in cells.TEXT_GAPS for text in texts])
    column.require(is_given[codes], "names no subject, and --group needs one in every row.")
    if pattern is not None:
        try:
            compiled = re.compile(pattern)
        except re.error as error:
            raise InputError(f"--group-pattern {pattern!r} is not valid: {error}.") from None
        matches = [compiled.search(text) for text in texts]
        texts = [(match[min(1, compiled.groups)] or "") if match else "" for match in matches]
        is_found = np.array(list(map(bool, texts)))
        column.require(is_found[codes], f"doesn't match --group-pattern {pattern!r}.")
    subjects = np.array([cells.loose(text) for text in texts], dtype=object)
    return pd.factorize(subjects)[0][codes]


def read_weights(column: Column) -> np.ndarray:
    weights = column.numbers()
    column.require(weights >= 0, "is not a weight. --weight needs 0 or more in every row.")
    if not weights.any():
        raise InputError(f"Every weight in {column.name!r} is 0.")
    return weights


def read_time(column: Column) -> np.ndarray:
    """Numbers that order the rows; dates become seconds."""
    if column.values.dtype.kind in "mM":
        time = _seconds(column.values)
    elif column.is_numeric or column.is_meant_as_numbers():
        time = column.numbers()
    else:
        time = _parse_dates(column)
    column.require(~np.isnan(time), "is not a date like 2024-01-31, and --time needs one.")
    return time


def _parse_dates(column: Column) -> np.ndarray:
    codes, texts = column.distinct
    starts = [m for text in texts if (m := re.match(r"(\d\d?)([-/.])(\d\d?)\2", text))]
    # Nobody writes the month first with points.
    is_day_first = any(int(start[1]) > 12 or start[2] == "." for start in starts)
    is_settled = is_day_first or not starts or any(int(start[3]) > 12 for start in starts)
    dates = pd.Series(texts).where([bool(re.search(r"\d", text)) for text in texts])  # not "May"
    readings = [
        _seconds(pd.to_datetime(dates, "coerce", day_first, utc=True, format="mixed"))
        for day_first in ([is_day_first] if is_settled else [True, False])
    ]
    if not np.array_equal(readings[0].argsort(), readings[-1].argsort()):
        raise column.refusal(0, "could have the day or the month first. Write it like 2024-01-31.")
    return readings[0][codes]


def _seconds(moments: pd.Series) -> np.ndarray:
    return (moments - moments.min()).dt.total_seconds().to_numpy(dtype=np.float64, na_value=np.nan)

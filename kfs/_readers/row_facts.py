"""What else is known about each row: its subject, its time and its weight."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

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
    readings = [
        _seconds(pd.Series(pd.to_datetime(texts, format=form, errors="coerce", utc=True)))
        for form in _date_formats(next(iter(column.counts)))
    ]
    complete = [reading for reading in readings if not np.isnan(reading).any()]
    if any(not np.array_equal(other.argsort(), complete[0].argsort()) for other in complete[1:]):
        raise column.refusal(
            0, "could have the day or the month first. Write the dates like 2024-01-31."
        )
    return min(readings, key=lambda reading: np.isnan(reading).sum())[codes]


def _date_formats(example: str) -> list[str]:
    if re.match(r"\d{4}-\d\d", example):
        return ["ISO8601"]
    if short_year := re.match(r"\d\d?([-/.])\d\d?\1\d\d\b", example):  # pandas can't guess these
        mark, clock = short_year[1], ["", " %H:%M", " %H:%M:%S"][min(2, example.count(":"))]
        return [f"%d{mark}%m{mark}%y{clock}", f"%m{mark}%d{mark}%y{clock}"]
    # Nobody writes the month first with points, or the day second after a year.
    orders = [True] if re.match(r"\d\d?\.", example) else [False, True]
    orders = [False] if re.match(r"\d{4}", example) else orders
    with warnings.catch_warnings(action="ignore"):
        guessed = [guess_datetime_format(example, dayfirst=day_first) for day_first in orders]
    others = ["%d-%b-%y", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M"]
    if any(form and "%B" in form for form in guessed):  # May is also its own abbreviation
        others += [form.replace("%B", "%b") for form in guessed if form]
    return [form for form in guessed if form] + others


def _seconds(moments: pd.Series) -> np.ndarray:
    return (moments - moments.min()).dt.total_seconds().to_numpy(dtype=np.float64, na_value=np.nan)

"""Read what else is known about each row: its subject, its time and its weight."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kfs._core.errors import InputError
from kfs._intake import cells
from kfs._intake.columns import Column

_SPREADSHEET_1970 = 25_569


def read_groups(
    column: Column, pattern: str | None, known: Sequence[str] = ()
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return each row's position among the subjects, and those. They start with the `known` ones.

    `pattern` takes the subject from part of each value.
    """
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
    found, subjects = pd.factorize(np.array([*known, *map(cells.loose, texts)], dtype=object))
    return found[len(known) :][codes], tuple(subjects)


def read_weights(column: Column) -> np.ndarray:
    weights = column.numbers()
    column.require(weights >= 0, "is not a weight. --weight needs 0 or more in every row.")
    if not weights.any():
        raise InputError(f"Every weight in {column.name!r} is zero.")
    return weights


def read_time(column: Column) -> np.ndarray:
    """Return numbers that order the rows; dates become seconds from the first."""
    if column.values.dtype.kind not in "mM" and (column.is_numeric or column.is_meant_as_numbers()):
        time = column.numbers()
    else:
        readings = _date_readings(column)
        if not np.array_equal(readings[0].argsort(), readings[-1].argsort()):
            raise column.refusal(
                0, "could have the day or the month first. Write it like 2024-01-31."
            )
        time = readings[0] - np.fmin.reduce(readings[0])
    column.require(~np.isnan(time), "is not a date like 2024-01-31, and --time needs one.")
    return time


def rough_seconds(column: Column) -> np.ndarray:
    """Return dates in seconds, with NaN for what isn't one."""
    if column.values.dtype.kind in "mM" or not column.is_numeric:
        # Of two readings, the wrong one spreads a few days over the months.
        return min(_date_readings(column), key=lambda t: np.fmax.reduce(t) - np.fmin.reduce(t))
    numbers = column.rough_numbers()
    if np.fmax.reduce(numbers) < 100_000:  # days, as spreadsheets count them
        return (numbers - _SPREADSHEET_1970) * 86_400
    days = _seconds(pd.to_datetime(pd.Series(column.texts()), "coerce", format="%Y%m%d"))
    return days if np.array_equal(np.isnan(days), np.isnan(numbers)) else numbers


def _date_readings(column: Column) -> list[np.ndarray]:
    """Read the dates in seconds. There are two when either the day or the month could come
    first.
    """
    if column.values.dtype.kind in "mM":
        return [_seconds(column.values)]
    codes, texts = column.distinct
    starts = [m for text in texts if (m := re.match(r"(\d\d?)([-/.])(\d\d?)\2", text))]
    # Nobody writes the month first with points.
    is_day_first = any(int(start[1]) > 12 or start[2] == "." for start in starts)
    is_settled = is_day_first or not starts or any(int(start[3]) > 12 for start in starts)
    dates = pd.Series(texts).where([bool(re.search(r"\d", text)) for text in texts])  # not "May"
    dates = dates.map(lambda text: re.sub(r"(?i) (?=q\d$)", "", text), "ignore")  # 1998 Q2
    return [
        _seconds(pd.to_datetime(dates, "coerce", day_first, utc=True, format="mixed"))[codes]
        for day_first in ([is_day_first] if is_settled else [True, False])
    ]


def _seconds(moments: pd.Series) -> np.ndarray:
    if moments.dtype.kind == "M":
        moments = pd.to_datetime(moments, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return moments.dt.total_seconds().to_numpy(dtype=np.float64, na_value=np.nan)

"""Read one column of a file or a DataFrame, as numbers or as categories."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kfs._core.errors import InputError, listing
from kfs._intake import cells

ID, DATE, FREE_TEXT = "id", "date", "free text"
MAX_LEVELS = 1000
_FEWEST_IDS = 6  # fewer different values than this may well be categories
_FEW_DOSES = 10  # up to this many may be levels, as in placebo, 5 mg, 1 g
_FEW_LEVELS, _REPEATS = 15, 3  # so few values, each in about so many rows, are no measurement
_LEVEL = re.compile(
    r"[<>≤≥]=? ?[\d.]+|[\d.]+ ?(\+|[-–] ?[\d.]+)|[^\W\d]{3}[^\d]*"
)  # <=20, 3+, rotary
_LETTERED_ID = re.compile(r"[A-Za-z]{1,2}\d+|\d+(?![kKM])[A-Za-z]")  # c168 or 136A, and not 20k
_ID_NAME = re.compile(
    r"(?i:(.*[\s_.-])?id|id[\s_.-]\D+|unnamed: 0|row\.?names)|.*[a-z]I[Dd]|#?[FI]ID"
)


def is_id_name(name: str) -> bool:
    """Return True for `id`, `Sample ID` and `MouseID`, but not for `lipid` or the gene `BID`."""
    return bool(_ID_NAME.fullmatch(name))


@dataclass(frozen=True)
class Column:
    """The cells are as they were stored: text as typed, or values of any pandas type."""

    name: str
    values: pd.Series
    place: Callable[[int], str]  # names a row in a message
    decimal: str | None = None
    na: tuple[str, ...] = ()  # the user's own words for a gap
    trained_unit: str | None = None  # the only unit that is read; None takes the column's own
    from_file: bool = True  # flags can mend a file, but not a DataFrame

    @cached_property
    def distinct(self) -> tuple[np.ndarray, list[str]]:
        """Return each row's position among the different texts, and those texts. A blank is
        `""`.
        """
        try:
            codes, found = pd.factorize(self.values)
        except TypeError:  # lists and other cells that can't be hashed
            codes, found = pd.factorize(self.values.map(str))
        texts = [cells.to_text(value) for value in found.tolist()]
        if self.na:
            gaps = gap_numbers(self.na, self.values.dtype)
            texts = [
                "" if text in self.na or self._is_among(text, gaps) else text for text in texts
            ]
        texts += [""] * int((codes < 0).any())
        positions: dict[str, int] = {}
        merged = [positions.setdefault(text, len(positions)) for text in texts]
        return np.array(merged, dtype=np.int32)[codes], list(positions)

    def _is_among(self, text: str, numbers: Sequence[float]) -> bool:
        """Compare by value, since the code -99 may be spelled `-99.0`, `-99,00` or `-99 mg`."""
        if not (numbers and text[:1] in "+-−.,0123456789"):
            return False
        return cells.to_number(cells.split_unit(text)[0], self.decimal) in numbers

    @cached_property
    def counts(self) -> dict[str, int]:
        """Return how often each text occurs, leaving out gaps."""
        codes, texts = self.distinct
        pairs = zip(texts, np.bincount(codes).tolist(), strict=True)
        return {text: count for text, count in pairs if text not in cells.TEXT_GAPS}

    @cached_property
    def unit(self) -> str:
        """Return the unit or currency that most of the values carry, as in `4.6 mg`, or `""`."""
        if self.trained_unit is not None or self.is_typed_number:
            return self.trained_unit or ""
        texts = [text for text in self.counts if text not in cells.NUMBER_GAPS][:1000]
        units = Counter(cells.split_unit(text)[1] for text in texts)
        return units.most_common(1)[0][0] if units else ""

    @cached_property
    def parsed(self) -> list[float | None]:
        texts = self.distinct[1]
        if self.unit:
            pairs = zip(texts, map(cells.split_unit, texts), strict=True)
            texts = [number if unit == self.unit else text for text, (number, unit) in pairs]
        # Without a known mark a point is decimal, so proof of that only adds thousands commas.
        decimal = self.decimal or ("." if cells.find_decimal(texts) == "." else None)
        return [cells.to_number(text, decimal) for text in texts]

    @property
    def is_typed_number(self) -> bool:
        return self.values.dtype.kind in "biuf"

    @property
    def is_numeric(self) -> bool:
        if self.is_typed_number:
            return True
        numbers = (cells.split_unit(text)[0] for text in self.distinct[1][:3])
        is_word = (all(cells.to_number(n, mark) is None for mark in ".,") for n in numbers)
        return not any(is_word) and None not in self.parsed  # the first saves parsing every id

    @property
    def is_declared_categorical(self) -> bool:
        return isinstance(self.values.dtype, pd.CategoricalDtype)

    @property
    def is_unique(self) -> bool:
        return len(self.counts) == len(self.values)

    @property
    def has_fractions(self) -> bool:
        return self.is_numeric and any(number and number % 1 > 0 for number in self.parsed)

    @property
    def is_prose(self) -> bool:
        return 2 * sum(text.count(" ") > 1 for text in self.counts) > len(self.counts)

    def take(self, rows: np.ndarray) -> "Column":
        """Return these rows, which still name their places in the file."""
        return replace(self, values=self.values.iloc[rows], place=lambda at: self.place(rows[at]))

    def head(self, n_rows: int) -> "Column":
        return replace(self, values=self.values.iloc[:n_rows])

    def texts(self) -> np.ndarray:
        codes, texts = self.distinct
        return np.array(texts, dtype=object)[codes]

    def ids(self) -> np.ndarray:
        """Return text, with `""` for a gap. pandas writes 7 as `7.0` in a column that has gaps."""
        codes, texts = self.distinct
        names = [
            text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text for text in texts
        ]
        names = ["" if name in cells.TEXT_GAPS else name for name in names]
        return np.array(names, dtype=object)[codes]

    def refusal(self, row: int, problem: str) -> InputError:
        value = self.values.iloc[row]
        text = "" if value is None or value is pd.NA else cells.to_text(value)
        shown = repr(text[:40]) if text else "an empty cell"
        return InputError(f"{self.place(row)}, column {self.name!r}: {shown} {problem}")

    def require(self, is_valid: np.ndarray, problem: str) -> None:
        if not is_valid.all():
            raise self.refusal(int(np.argmin(is_valid)), problem)

    def numbers(self, may_be_categories: bool = False) -> np.ndarray:
        """Return float64 values with NaN for a gap. Other text and infinity are refused."""
        if self.is_typed_number:
            numbers = self.values.to_numpy(dtype=np.float64, na_value=np.nan)
            if self.na:
                numbers = np.where(
                    np.isin(numbers, gap_numbers(self.na, self.values.dtype)), np.nan, numbers
                )
        else:
            codes, texts = self.distinct
            if None in self.parsed:
                stray = self.parsed.index(None)
                advice = self._advice(texts[stray], may_be_categories)
                raise self.refusal(int(np.argmax(codes == stray)), f"is not a number. {advice}")
            numbers = np.array(self.parsed, dtype=np.float64)[codes]
        self.require(~np.isinf(numbers), "is infinite. Replace it with a number or a gap.")
        return numbers

    def rough_numbers(self) -> np.ndarray:
        """Return NaN for whatever isn't a finite number."""
        if self.is_typed_number and not self.na:
            numbers = self.values.to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            numbers = np.array(self.parsed, dtype=np.float64)[self.distinct[0]]
        return np.where(np.isinf(numbers), np.nan, numbers)

    def _advice(self, text: str, may_be_categories: bool) -> str:
        number, unit = cells.split_unit(text)
        if unit not in ("", self.unit):
            others = "In training the column was" if self.trained_unit is not None else "Most are"
            flag = f", or pass --categorical {self.name!r}" * (may_be_categories and self.from_file)
            return f"{others} in {self.unit or 'plain numbers'}. Write them all that way{flag}."
        if not self.from_file:
            convert = ", or give the column the dtype 'category'" if may_be_categories else ""
            return f"Replace it with a number or NaN{convert}."
        if any(cells.to_number(number, mark) is not None for mark in ".,"):
            return "Name the file's decimal mark with --decimal . or --decimal ,"
        if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text):
            return "Write a negative number with a minus sign in front."
        advice = f"Correct it, or read it as a gap with --na {text[:40]!r}."
        if may_be_categories:
            advice += f" If the column holds categories, pass --categorical {self.name!r}."
        return advice

    def is_meant_as_numbers(self) -> bool:
        """Return True when the text is mostly numbers, so that what is left is a mistake to
        report.
        """
        if self.unit and len(self.counts) > _FEW_DOSES:
            units = Counter(cells.split_unit(text)[1] for text in self.counts)
            if 2 * sum(n for unit, n in units.most_common(3) if unit) > len(self.counts):
                return True
        numeric = [
            count
            for text, count in self.counts.items()
            if cells.looks_like_number(text) or text.lower() in ("true", "false")
        ]
        most_rows = 2 * sum(numeric) >= sum(self.counts.values())
        return most_rows or 2 * len(numeric) > len(self.counts)

    def _is_measurement(self) -> bool:
        """Tell whether it is mostly numbers, and neither levels such as `3+` nor ids such as
        `136A`.
        """
        if not self.is_meant_as_numbers():
            return False
        strays = {
            text: count
            for text, count in self.counts.items()
            if all(cells.to_number(text, mark) is None for mark in ".,")
        }
        if not strays or (self.unit and len(self.counts) > _FEW_DOSES):
            return True
        if len(self.counts) <= _FEW_LEVELS and np.median([*self.counts.values()]) >= _REPEATS:
            return any(count == 1 and not _LEVEL.fullmatch(text) for text, count in strays.items())
        is_numbering = all(text.isdecimal() or _LETTERED_ID.fullmatch(text) for text in self.counts)
        return not (is_numbering and sum(strays.values()) > 1)

    def why_no_feature(self) -> str | None:
        """Say why this column of text or dates can't be a feature, or None if it can."""
        if self.values.dtype.kind in "mM":
            return DATE
        if self.is_typed_number or (self.is_numeric and not self.is_declared_categorical):
            return None
        n_filled, n_levels = sum(self.counts.values()), len(self.counts)
        n_dates = sum(n for text, n in self.counts.items() if cells.looks_like_date(text))
        if 2 * n_dates > n_filled:
            return DATE
        if is_id_name(self.name) and not self.is_declared_categorical:
            return ID
        if self._is_measurement() and not self.is_declared_categorical:
            return None
        if n_levels == n_filled >= _FEWEST_IDS:
            return FREE_TEXT if self.is_prose or n_filled < len(self.values) else ID
        return FREE_TEXT if n_levels > min(MAX_LEVELS, max(20, n_filled // 2)) else None

    def levels(self) -> tuple[str, ...] | None:
        """Return the categories, sorted, or None for a column of numbers."""
        if self.is_declared_categorical:
            return tuple(sorted(self.counts)) or None
        if self.is_numeric or self._is_measurement():
            return None
        return tuple(sorted(set(cells.usual_spellings(self.counts).values())))

    def codes(self, levels: Sequence[str]) -> tuple[np.ndarray, list[str]]:
        """Return each row's position in `levels`, and the texts that aren't there and
        became NaN.
        """
        codes, texts = self.distinct
        found = find_levels(texts, levels)
        unseen = [
            text
            for text, position in zip(texts, found, strict=True)
            if position is None and text not in cells.TEXT_GAPS
        ]
        return np.array(found, dtype=np.float64)[codes], unseen


class Coding(NamedTuple):
    """Training read the column as categories with these levels, or as numbers in this unit."""

    levels: Sequence[str] | None = None
    unit: str = ""

    def apply(self, column: Column) -> tuple[np.ndarray, list[str]]:
        """Return the column's numbers or codes, and the levels that training never saw."""
        if self.levels is None:
            return replace(column, trained_unit=self.unit).numbers(), []
        return column.codes(self.levels)


def learn_coding(column: Column, as_categories: bool = False) -> tuple[Coding, np.ndarray] | str:
    """Return how to read a column, and its values so read. Or else why it can't be a feature."""
    if not as_categories and (reason := column.why_no_feature()):
        return reason
    if levels := tuple(sorted(column.counts)) if as_categories else column.levels():
        return Coding(levels), column.codes(levels)[0]
    return Coding(unit=column.unit), column.numbers(may_be_categories=True)


def codings(
    names: Iterable[str], categories: Mapping[str, Sequence[str]], reader: Mapping[str, Any]
) -> list[Coding]:
    return [Coding(categories.get(name), reader.get("units", {}).get(name, "")) for name in names]


def find_levels(texts: Sequence[str], levels: Sequence[str]) -> list[int | None]:
    """Return each text's position in `levels`. If absent, `male` finds `Male` and `1.0`
    finds `1`.
    """

    exact = {level: position for position, level in enumerate(levels)}
    similar: dict[str, int | None] = {}
    for position, level in enumerate(map(cells.loose, levels)):
        similar[level] = None if level in similar else position
    return [
        exact.get(text, None if text in cells.TEXT_GAPS else similar.get(cells.loose(text)))
        for text in texts
    ]


def gap_numbers(na: Sequence[str], dtype: Any = None) -> list[float]:
    """Return the user's words for a gap that are numbers, such as -999, as this type rounds
    them.
    """
    found = (cells.to_number(word.replace(",", ".")) for word in na)
    numbers = [number for number in found if number is not None]
    return np.array(numbers, np.float32).tolist() if dtype == np.float32 else numbers


def unseen_warning(name: str, unseen: Sequence[str]) -> str:
    return f"Column {name!r} has levels that training never saw, read as gaps: {listing(unseen)}."

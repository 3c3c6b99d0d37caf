"""Read what is to be predicted, and guess the task."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.errors import InputError, listing
from kfs._core.matrix import refuse_extremes
from kfs._core.targets import Classification, Label, Multilabel, Regression, Survival, Target
from kfs._guessing import task as guess
from kfs._intake import cells
from kfs._intake.columns import Column, find_levels
from kfs._intake.options import ReadOptions
from kfs._intake.roles import events

_LEAST_KEPT = 0.8  # of the rows; a target with more in rare classes is likely another kind
_YES_NO = {"yes": 1, "no": 0}


def guess_kind(columns: Sequence[Column], notes: list[str]) -> type[Target]:
    """Return what the spelling of the cells settles, and else the guess from their values."""
    if len(columns) > 1:
        return Multilabel if all(map(_is_yes_no, columns)) else Regression
    (column,) = columns
    has_many = len(column.counts) > guess.FEW_CLASSES
    if column.is_declared_categorical or (column.unit and not has_many):
        return Classification
    if not column.is_numeric:  # a stray word among numbers is a mistake to report
        return Regression if has_many and column.is_meant_as_numbers() else Classification
    if not column.is_typed_number and any(re.match(r"0\d", text) for text in column.counts):
        return Classification  # nobody measures 007
    numbers = column.numbers()
    kind, values = guess.guess_kind(numbers), np.unique(numbers[~np.isnan(numbers)])
    if len(values) > 2 and not (values % 1).any():
        taken, other = (
            ("amounts", Classification) if kind is Regression else ("classes", Regression)
        )
        notes.append(
            f"{column.name!r} has {len(values):,} different whole numbers, taken as {taken}; "
            f"--task {other.task} overrides that."
        )
    return kind


def is_survival(event: Column, duration: Column) -> bool:
    """Tell whether two targets look like an event, and the time to it."""
    is_span = duration.values.dtype.kind == "m"
    is_time = is_span or (duration.is_numeric and not (duration.rough_numbers() < 0).any())
    return _is_yes_no(event) and is_time and not _is_yes_no(duration)


def read_target(
    kind: type[Target], columns: Sequence[Column], notes: list[str], as_typed: bool = False
) -> tuple[Target, np.ndarray]:
    """Return the target of the rows that have any, and a mask of those rows."""
    names = tuple(column.name for column in columns)
    if kind is Classification:
        if len(columns) > 1:
            return _one_hot_classes(columns)
        codes, classes = _classes(columns[0], notes, as_typed)
        return Classification(codes[codes >= 0], names, classes), codes >= 0
    values = np.column_stack([_yes_no(c) if kind is Multilabel else c.numbers() for c in columns])
    refuse_extremes(values, names)
    known = ~np.isnan(values).all(axis=1)
    return kind(values[known], names), known


def read_survival(
    columns: Sequence[Column], value: str | None, options: ReadOptions, notes: list[str]
) -> tuple[Target, np.ndarray]:
    """Work like `read_target`, for an event, whose `value` marks it, and a duration."""
    if len(columns) != 2:
        raise InputError("y must have two fields or columns: the event (0 or 1), then the time.")
    event, duration = columns
    if value is None:
        if not _is_yes_no(event) and _is_yes_no(duration):
            raise InputError(f"{event.name!r} is no event (0 or 1). The time comes second.")
        happened = _yes_no(event, events.advice(event))
        if options.reader is None:
            events.refuse_reversed(event)
    else:
        is_trained = options.reader is not None
        happened = events.marked_events(event, value, options.censored, notes, is_trained)
    is_span = duration.values.dtype.kind == "m"
    days = (
        (duration.values / pd.Timedelta(days=1)).to_numpy(float) if is_span else duration.numbers()
    )
    values = np.column_stack([happened, days])
    refuse_extremes(values, [event.name, duration.name])
    duration.require(~(days < 0), "is negative, and a duration can't be.")
    known = ~np.isnan(values).any(axis=1)
    return Survival(values[known], (event.name, duration.name)), known


def missing_codes(columns: Sequence[Column], notes: list[str]) -> list[str]:
    """Return codes such as -99, which nobody declared."""
    found = []
    for column in columns:
        if column.is_numeric and (code := guess.missing_code(column.rough_numbers())) is not None:
            found.append(f"{code:.10g}")
            notes.append(
                f"In {column.name!r}, {found[-1]} is unlike the rest, and was read as a gap."
            )
    return found


def without_rare_classes(
    target: Classification, fewest: int, notes: list[str]
) -> tuple[Classification, np.ndarray]:
    """Also mask the rows that stay. Nothing goes if much would, or if one class would be left."""
    is_common = target.counts >= fewest
    stays = is_common[target.values]
    if stays.all() or is_common.sum() < 2 or stays.mean() < _LEAST_KEPT:
        return target, np.ones(len(stays), bool)
    notes.append(
        f"Left out the classes with under {fewest} rows, which can't be both learned and tested: "
        f"{listing(compress(target.classes, ~is_common), 10)}."
    )
    codes = (np.cumsum(is_common) - 1)[target.values[stays]]
    return replace(target, values=codes, classes=tuple(compress(target.classes, is_common))), stays


def with_classes(target: Classification, known: Sequence[Label], source: str) -> Classification:
    """Code a target by the classes of training."""
    texts, theirs = list(map(str, target.classes)), list(map(str, known))
    found = find_levels(texts, theirs)
    for index, text in enumerate(texts):  # TRUE for 1, or 1 for True
        numbers = [at for at, label in enumerate(theirs) if _is_same_number(text, label)]
        found[index] = numbers[0] if found[index] is None and len(numbers) == 1 else found[index]
    if new := [text for text, at in zip(texts, found, strict=True) if at is None]:
        raise InputError(
            f"{source} has the labels {listing(texts, 10)}, and training had {listing(known, 10)}. "
            f"Spell {listing(new)} as in training, or leave such rows out with --na {new[0]!r}."
        )
    return replace(target, values=np.array(found)[target.values], classes=tuple(known))


def _is_same_number(text: str, other: str) -> bool:
    return cells.to_number(text) == cells.to_number(other) is not None


def _classes(
    column: Column, notes: list[str], as_typed: bool
) -> tuple[np.ndarray, tuple[Label, ...]]:
    codes, texts = column.distinct
    counts = {t: n for t, n in zip(texts, np.bincount(codes).tolist(), strict=True) if t}
    # "None" is a gap among numbers, and a level among words.
    gaps = cells.NUMBER_GAPS if column.is_numeric else {*cells.TEXT_GAPS, "."}
    words = [] if as_typed else [text for text in counts if text in gaps]
    counts = {text: count for text, count in counts.items() if text not in words}
    if words and not column.is_numeric:
        notes.append(
            f"{listing(words)} in {column.name!r} marks a missing label. "
            f"If it is a class, pass --categorical {column.name!r}."
        )
    mark = re.escape(column.decimal or ".")
    integer = re.compile(rf"(0|-?[1-9]\d{{0,17}})({mark}0+)?", re.ASCII)
    label_of: Mapping[str, Label]
    if all(map(integer.fullmatch, counts)):
        label_of = {text: int(re.split("[.,]", text)[0]) for text in counts}
    else:
        label_of = {text: text for text in counts} if as_typed else cells.usual_spellings(counts)
        if merged := [
            f"{text!r} as {label!r}" for text, label in label_of.items() if text != label
        ]:
            notes.append(
                f"In {column.name!r}, read {', '.join(merged[:5])}. "
                f"--categorical {column.name!r} keeps spellings apart."
            )
    classes: list[Any] = sorted(set(label_of.values()))
    position = {label: index for index, label in enumerate(classes)}
    recode = [position[label_of[text]] if text in label_of else -1 for text in texts]
    return np.array(recode, dtype=np.int64)[codes], tuple(classes)


def _one_hot_classes(columns: Sequence[Column]) -> tuple[Target, np.ndarray]:
    names = tuple(column.name for column in columns)
    if all(map(_is_yes_no, columns)):
        values = np.column_stack([_yes_no(column) for column in columns])
        if (values.sum(axis=1) == 1).all():
            target = Classification(values.argmax(axis=1), ("class",), names)
            return target, np.ones(len(values), dtype=bool)
    raise InputError(
        f"Classification takes one target, or columns with a single 1 in each row, and got "
        f"{listing(names)}. Several targets suit --task regression or multilabel."
    )


def _flags(column: Column) -> list[float | None]:
    """Return, for each different text: 0, 1, NaN for a gap, or None for anything else."""
    return [
        number
        if number is not None and (number in (0, 1) or np.isnan(number))
        else _YES_NO.get(text.lower())
        for text, number in zip(column.distinct[1], column.parsed, strict=True)
    ]


def _is_yes_no(column: Column) -> bool:
    return column.values.nunique() < 20 and None not in _flags(column)


def _yes_no(
    column: Column, advice: str = "Code this column as 0 and 1, or false and true."
) -> np.ndarray:
    flags, codes = _flags(column), column.distinct[0]
    is_valid = np.array([flag is not None for flag in flags])[codes]
    column.require(is_valid, f"is not 0 or 1. {advice}")
    return np.array(flags, dtype=np.float64)[codes]

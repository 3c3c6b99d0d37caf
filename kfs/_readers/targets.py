"""Reading what is to be predicted, and guessing the task."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kfs._core.errors import InputError, listing
from kfs._core.targets import Classification, Label, Multilabel, Regression, Survival, Target, guess
from kfs._readers import cells, events
from kfs._readers.columns import Column, find_levels

_YES_NO = {"yes": 1, "no": 0}


def guess_kind(columns: Sequence[Column], notes: list[str]) -> type[Target]:
    """What the spelling of the cells settles, and else the guess from their values."""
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


def read_target(
    kind: type[Target], columns: Sequence[Column], warnings: list[str], as_typed: bool = False
) -> tuple[Target, np.ndarray]:
    """Return the target of the rows that have one, and a mask of those rows."""
    names = tuple(column.name for column in columns)
    if kind is Classification:
        if len(columns) > 1:
            return _one_hot_classes(columns)
        codes, classes = _classes(columns[0], warnings, as_typed)
        return Classification(codes[codes >= 0], names, classes), codes >= 0
    if kind is Multilabel:
        values = np.column_stack([_yes_no(column) for column in columns])
    else:
        values = np.column_stack([column.numbers() for column in columns])
    known = ~np.isnan(values).any(axis=1)
    return kind(values[known], names), known


def read_survival(
    columns: Sequence[Column], event_value: str | None, notes: list[str], warnings: list[str]
) -> tuple[Target, np.ndarray]:
    """Like `read_target`, for an event and a duration."""
    event, duration = columns
    if event_value is None:
        happened = _yes_no(event, events.advice(event))
    else:
        happened = events.marked_events(event, event_value, notes, warnings)
    values = np.column_stack([happened, duration.numbers()])
    duration.require(~(values[:, 1] < 0), "is negative, and a duration can't be.")
    known = ~np.isnan(values).any(axis=1)
    return Survival(values[known], (event.name, duration.name)), known


def with_classes(target: Target, known: Sequence[Label]) -> Target:
    """Code a target by the classes of training. New classes follow those."""
    classes = list(known)
    found = find_levels([str(label) for label in target.classes], [str(label) for label in known])
    codes = []
    for label, position in zip(target.classes, found, strict=True):
        codes.append(len(classes) if position is None else position)
        if position is None:
            classes.append(str(label) if isinstance(known[0], str) else label)
    return replace(target, values=np.array(codes)[target.values], classes=tuple(classes))


def _classes(
    column: Column, warnings: list[str], as_typed: bool
) -> tuple[np.ndarray, tuple[Label, ...]]:
    codes, texts = column.distinct
    counts = dict(zip(texts, np.bincount(codes).tolist(), strict=True))
    mark = re.escape(column.decimal or ".")
    integer = re.compile(rf"(0|-?[1-9]\d{{0,17}})({mark}0+)?", re.ASCII)
    labels = [text for text in texts if text]
    words = [text for text in labels if text in cells.NUMBER_GAPS]
    others = [text for text in labels if text not in cells.NUMBER_GAPS]
    if words and not as_typed:
        if len(others) > 1 and all(integer.fullmatch(t) or t in ("TRUE", "FALSE") for t in others):
            labels = others  # among numbers, NA is R's gap
        else:
            warnings.append(
                f"{listing(words)} in {column.name!r} is read as a class. "
                f"If it marks a missing label, pass --na {words[0]}."
            )
    label_of: dict[str, Label] = {}
    if all(map(integer.fullmatch, labels)):
        label_of = {text: int(re.split("[.,]", text)[0]) for text in labels}
    else:
        spellings: dict[str, list[str]] = {}
        for text in sorted(labels, key=lambda text: (-counts[text], text)):
            spellings.setdefault(text if as_typed else cells.loose(text), []).append(text)
        for alike in spellings.values():
            label_of |= dict.fromkeys(alike, alike[0])
            if len(alike) > 1:
                warnings.append(
                    f"The labels {listing(alike)} were merged into {alike[0]!r}. "
                    f"--categorical {column.name!r} keeps them apart."
                )
    classes = sorted(set(label_of.values()))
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
    """For each different text: 0, 1, NaN for a gap, or None for anything else."""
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

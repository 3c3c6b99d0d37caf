"""Guess the task, in one way for the command and for Python."""

import re

import numpy as np

from kfs._core.targets.base import Target
from kfs._core.targets.classification import Classification
from kfs._core.targets.regression import Regression

FEW_CLASSES, _MANY_CLASSES = 10, 100
CLASS_SHARE = 0.2  # among a few values, one in this share of the rows is a class, even if it is 99


def guess_kind(numbers: np.ndarray) -> type[Target]:
    """Tell amounts from the codes of classes. Gaps don't count."""
    return Regression if _are_amounts(numbers[~np.isnan(numbers)]) else Classification


def _are_amounts(numbers: np.ndarray) -> bool:
    """Whole numbers are classes when a few of them repeat, or when they count up like codes."""
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) <= 2:
        return False
    if (values != values.round()).any() or _are_event_counts(values, counts):
        return True
    are_few = len(values) <= FEW_CLASSES and counts.mean() >= 2
    are_codes = values[0] in (0, 1) and (np.diff(values) == 1).all() and counts.min() >= 3
    is_designed = len(values) <= _MANY_CLASSES or counts.min() == counts.max()
    return not (are_few or (are_codes and is_designed))


def _are_event_counts(values: np.ndarray, counts: np.ndarray) -> bool:
    """They start at 0, peak early, and tail off into values that hardly occur."""
    peak, total = int(counts.argmax()), counts.sum()
    if len(values) < 5 or values[0] != 0 or 2 * peak >= len(values):
        return False
    tail = counts[peak:]
    is_falling = (np.diff(tail) <= 2 * np.sqrt(tail[:-1] + tail[1:])).all()
    is_rare = counts[-1] < max(5, 0.02 * total) and 5 * counts[-1] <= counts[peak]
    return bool(is_falling and is_rare)


def missing_code(numbers: np.ndarray) -> float | None:
    """Return a code such as -99 or 9999, that repeats among no other negatives, or lies far from
    all.
    """
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    for end, others in ((0, values[1:]), (-1, values[:-1])) if len(values) > 2 else ():
        code = float(values[end])
        is_class = len(values) <= FEW_CLASSES and counts[end] >= max(2, CLASS_SHARE * counts.sum())
        if not is_class and re.fullmatch(r"-9|-?9{2,}(\.9+)?", f"{code:.10g}"):
            distance = np.abs(others - code).min()
            is_impossible = code < 0 <= others[0]  # the only negative value
            if distance > 3 * np.ptp(others) or (is_impossible and counts[end] > 1):
                return code
    return None

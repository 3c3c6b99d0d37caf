"""The one guess at the task, for the command and for Python."""

import re

import numpy as np
import pandas as pd

from kfs._core.targets.base import Target
from kfs._core.targets.classification import Classification
from kfs._core.targets.multilabel import Multilabel
from kfs._core.targets.regression import Regression
from kfs._core.targets.survival import Survival

FEW_CLASSES, _MANY_CLASSES = 10, 100
_NUMBERS = ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty")


def guess_kind(values: np.ndarray) -> type[Target]:
    """From a value for each row, a row of numbers, or records of an event and a time.

    Gaps (NaN, None) don't count.
    """
    if values.dtype.names:
        return Survival
    known = values[~pd.isna(values)]
    is_numeric = known.dtype.kind in "biuf" or pd.api.types.infer_dtype(known) in _NUMBERS
    if values.ndim > 1 and values.shape[1] > 1:
        return Multilabel if is_numeric and np.isin(known, (0, 1)).all() else Regression
    return Regression if is_numeric and _are_amounts(known.astype(float)) else Classification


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
    """A code such as -99 or 9999, that repeats among no other negatives, or lies far from all."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    for end, others in ((0, values[1:]), (-1, values[:-1])) if len(values) > 2 else ():
        code = float(values[end])
        if re.fullmatch(r"-9|-?9{2,}(\.9+)?", f"{code:.10g}"):
            distance = np.abs(others - code).min()
            is_impossible = code < 0 <= others[0]  # the only negative value
            if distance > 3 * np.ptp(others) or (is_impossible and counts[end] > 1):
                return code
    return None

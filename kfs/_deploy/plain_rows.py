"""A request takes this short way if no check could have anything to say about its few rows."""

from collections.abc import Mapping
from math import nan
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._intake.columns import gap_numbers
from kfs._intake.ranges import ENOUGH_ROWS, MARGIN

_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


class PlainRows:
    """Hold what a model needs of such rows, worked out once. Any other rows take the long way."""

    def __init__(self, card: ModelCard, dtype: np.dtype) -> None:
        self._card, self._dtype = card, dtype
        self._codes = [
            {level: code for code, level in enumerate(card.categories.get(name, ()))}
            for name in card.features
        ]
        widest = float(np.finfo("f4").max) / 4
        low, high = np.array([card.ranges.get(name, (-widest, widest)) for name in card.features]).T
        self._low, self._high = low - MARGIN * (high - low), high + MARGIN * (high - low)
        self._words = set(card.reader.get("na", ()))
        self._gap_numbers = gap_numbers([*self._words]) + gap_numbers([*self._words], np.float32)
        # With more gaps, a row is sparse, or may have none of the panel's columns.
        self._most_gaps = min(len(low) // 2, (len(card.needs_one_of) or len(low)) - 1)

    def matrix(self, rows: Any) -> np.ndarray | None:
        """Return the model's inputs, or None if these rows aren't plain."""
        if isinstance(rows, Mapping):
            rows = self._of_mapping(rows)
        elif type(rows) is np.ndarray and rows.dtype.kind in "fi" and not self._card.categories:
            is_whole = rows.shape[1:] == (self._card.n_columns,)
            rows = rows[:, self._card.positions] if is_whole else rows
        else:
            return None
        if rows is None or rows.shape[1:] != self._low.shape or not 0 < len(rows) < ENOUGH_ROWS:
            return None
        is_inside = (rows >= self._low) & (rows <= self._high)
        if not is_inside.all():
            is_gap = np.isnan(rows)
            if not (is_inside | is_gap).all() or is_gap.sum(axis=1).max() > self._most_gaps:
                return None
        if any((rows == code).any() for code in self._gap_numbers):
            return None
        return np.ascontiguousarray(rows, self._dtype)

    def _of_mapping(self, row: Mapping[Any, Any]) -> np.ndarray | None:
        values: list[float] = []
        for name, codes in zip(self._card.features, self._codes, strict=True):
            value = row.get(name, row)
            if value is None:
                values.append(nan)
            elif type(value) in _NUMBERS and not codes:
                values.append(value)
            elif type(value) is str and value in codes and value not in self._words:
                values.append(codes[value])
            else:
                return None
        return np.array([values], float)

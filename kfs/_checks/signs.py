"""Look for the four signs that a mark names subjects.

Similar rows have similar targets wherever there is a signal, so that shows nothing. The signs ask
how the table was laid out.
"""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from kfs._checks.marks import FEWEST_LEVELS, Mark, levels
from kfs._checks.names import names_batches, names_ids, names_subjects, names_times
from kfs._checks.naming import is_numbering
from kfs._checks.profiles import SURE, Profiles, column_values, named_columns, ranks, z_score
from kfs._core.clusters import intraclass_correlation
from kfs._core.dataset import Dataset

FEWEST_SUBJECTS = 10  # fewer levels are sites or subtypes, unless a name or visits say otherwise
LARGEST, REPEATED = 0.25, 0.3  # shares of the rows: in one level at most, and repeated at least
TOGETHER = 0.7  # of the rows that repeat a level, this share follow a row of that level
COLLISIONS, SLIPS = 8, 0.03  # that chance would give, and the share of them that a key may have
SHARED_TARGET = 0.1  # the target's correlation within levels, below which they can't flatter it
TRAIT_BITS, TRAIT_BITS_APART = 3, 8  # in traits, where a level's rows stand together or don't
WIDE = 12  # columns, from which the likeness of two rows can be measured
ALIKE = 0.35  # how much more alike a level's rows are than strangers, unless it is an id


class Sign(IntEnum):
    """The signs stand in order, from the weakest up."""

    NONE = 0
    LIKENESS = 1  # its rows are alike in most of many columns
    TRAITS = 2  # other columns were measured once for each level
    VISITS = 3  # each level has one row for each visit or year
    NAME = 4


class _Column(NamedTuple):
    name: str
    values: np.ndarray
    codes: np.ndarray
    is_text: bool
    is_time: bool


class Layout:
    """These are the first rows of a table, with the columns that every mark is compared with."""

    def __init__(self, data: Dataset, profiles: Profiles) -> None:
        self._data, self.profiles = data, profiles

    @cached_property
    def columns(self) -> list[_Column]:
        data, profiles = self._data, self.profiles
        features = dict(zip(profiles.columns[:100].tolist(), profiles.x.T, strict=False))
        for column in set(named_columns(data, names_times)) - features.keys():
            features[column] = column_values(data, column, len(profiles))
        named = {data.names[column]: values for column, values in features.items()}
        found = [
            (name, values, "category" if name in data.categories else "number")
            for name, values in named.items()
        ]
        found += [
            (name, each.values[: len(profiles)], each.kind)
            for name, each in data.annotations.items()
            if each.kind != "id"
        ]
        return [
            _Column(name, x, levels(x), kind == "category", kind == "date" or names_times(name))
            for name, x, kind in found
        ]


class Marked:
    """This divides the first rows of a table into the levels of one mark."""

    def __init__(self, mark: Mark, layout: Layout) -> None:
        self.mark, self._layout, self._profiles = mark, layout, layout.profiles
        self._keys = mark.keys(len(layout.profiles))
        self.codes = levels(self._keys)
        self._sizes = np.bincount(self.codes)
        self.n_levels = len(self._sizes)

    @cached_property
    def sign(self) -> Sign:
        sizes, n_rows, name = self._sizes, len(self.codes), self.mark.name
        if self.n_levels == n_rows or sizes.max() > n_rows / 2:
            return Sign.NONE
        if names_subjects(name) and (self.n_levels >= FEWEST_LEVELS or self._fixes_target):
            return Sign.NAME
        n_repeated = sizes[sizes > 1].sum()
        n_gaps = np.count_nonzero(pd.isna(self._keys) | (self._keys == ""))
        if self.n_levels < FEWEST_LEVELS or max(sizes.max(), n_gaps) > LARGEST * n_rows:
            return Sign.NONE
        if n_repeated >= REPEATED * n_rows:
            is_id = names_ids(name) and self.n_levels >= FEWEST_SUBJECTS
            if is_id and (self._is_together or self._shares_target):
                return Sign.NAME
            if self._has_visits():
                return Sign.VISITS
            if self._has_traits():
                return Sign.TRAITS
        return Sign.LIKENESS if self.is_alike(np.arange(n_rows)) else Sign.NONE

    def is_alike(self, known: np.ndarray) -> bool:
        """Tell whether a level's rows are alike, where they aren't of one `known` subject
        anyway.
        """
        profiles, is_id = self._profiles, self.mark.kind == "id"
        if profiles.z.shape[1] < WIDE or not self.is_label:
            return False
        # A few large levels, such as sites, are subjects only if an id also gives the target away.
        if not (self._are_small or (is_id and self._correlation > 3 * SHARED_TARGET)):
            return False
        rows, siblings, strangers = _pairs(self.codes, known)
        if not is_id and 2 * len(rows) < REPEATED * len(np.unique(known)):
            return False
        within, between = profiles.likeness(rows, siblings), profiles.likeness(rows, strangers)
        if z_score(within, between) < SURE:
            return False
        least = profiles.z.shape[1] ** -0.5 if is_id else ALIKE  # how much strangers vary
        return bool(within.mean() - max(between.mean(), 0) > least)

    def _has_visits(self) -> bool:
        """Tell whether it and a second column make a key: no pair of their values occurs twice."""
        if self._is_together:
            is_plain = self.is_label and self.n_levels >= FEWEST_SUBJECTS
        elif self.is_label and self._shares_target:
            is_plain = False
        else:
            return False
        return any(
            (other.is_time or (is_plain and not other.is_text)) and self._is_key_with(other.codes)
            for other in self._other_columns
        )

    def _is_key_with(self, others: np.ndarray) -> bool:
        observed, by_chance = self._collisions(others)
        return by_chance >= COLLISIONS and observed <= SLIPS * by_chance

    def _has_traits(self) -> bool:
        """Tell whether other columns, which are no mere function of a number, are steady in a
        level.
        """
        if not (self._are_small and self.is_label and self._shares_target):
            return False
        n_pairs, bits = _n_pairs(self._sizes), 0.0
        firsts = np.unique(self.codes, return_index=True)[1]
        for _, values, codes, is_text, _ in self._other_columns:
            observed, by_chance = self._collisions(codes)
            if not by_chance or n_pairs - observed > SLIPS * (n_pairs - by_chance):
                continue
            is_alias = is_text and len(np.unique(values)) > 0.9 * self.n_levels
            if not is_alias and not (self.mark.kind == "number" and _is_smooth(values[firsts])):
                bits += np.log2(n_pairs / by_chance)
        return bits >= (TRAIT_BITS if self._is_together else TRAIT_BITS_APART)

    def _collisions(self, others: np.ndarray) -> tuple[float, float]:
        """Count the pairs of one level's rows with equal codes, and those that chance gives."""
        n_rows = len(others)
        both = np.unique(self.codes.astype(np.int64) * n_rows + others, return_counts=True)[1]
        chance = _n_pairs(np.bincount(others)) / _n_pairs(np.array([n_rows]))
        return _n_pairs(both), chance * _n_pairs(self._sizes)

    @property
    def _other_columns(self) -> list[_Column]:
        return [each for each in self._layout.columns if each.name != self.mark.name]

    @cached_property
    def _is_together(self) -> bool:
        n_following = np.count_nonzero(np.diff(self.codes) == 0)
        return bool(n_following >= TOGETHER * (len(self.codes) - self.n_levels))

    @cached_property
    def is_label(self) -> bool:
        """Tell whether it is text or a numbering, and so no measurement."""
        if self.mark.kind != "number":
            return True
        known = self._keys[~np.isnan(self._keys)]
        is_sorted = self._is_together and bool((np.diff(known) >= 0).all())
        return is_numbering(np.unique(known)) or (is_sorted and known.min(initial=np.inf) > 100)

    @property
    def _are_small(self) -> bool:
        is_batch = names_batches(self.mark.name)
        return self.n_levels >= max(FEWEST_SUBJECTS, len(self.codes) ** 0.5) and not is_batch

    @cached_property
    def _correlation(self) -> float:
        y = self._profiles.y
        return intraclass_correlation(y, self.codes) if y.shape[1] else 1.0

    @property
    def _shares_target(self) -> bool:
        n_repeats = len(self.codes) - self.n_levels
        return self._correlation > max(SHARED_TARGET, 2 / np.sqrt(n_repeats))

    @property
    def _fixes_target(self) -> bool:
        return self.n_levels > 2 and bool(self._profiles.y.shape[1]) and self._correlation > 0.9


def _n_pairs(sizes: np.ndarray) -> float:
    return float(sizes @ (sizes - 1.0)) / 2


def _is_smooth(by_level: np.ndarray) -> bool:
    """Tell whether the values follow the levels' order, as an age's square or its bands do."""
    by_level = by_level[~np.isnan(by_level)]
    steps = np.sign(np.diff(by_level))
    if np.count_nonzero(np.diff(steps[steps != 0])) <= 2:
        return True
    order = ranks(by_level[:, None])[:, 0]
    return bool(abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) > 0.95)


def _pairs(codes: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows, for each another of its level and of another `known` subject, and a control.

    The control is of the next level, since close values of a measurement mark alike rows too.
    """
    sizes = np.bincount(codes)
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))
    rows, siblings = order[:-1], order[1:]
    is_new = (codes[rows] == codes[siblings]) & (known[rows] != known[siblings])
    rows, siblings = rows[is_new], siblings[is_new]
    beside = np.where(codes[rows] + 1 < len(sizes), codes[rows] + 1, codes[rows] - 1)
    starts = np.cumsum(sizes) - sizes
    return rows, siblings, order[starts[beside] + np.arange(len(rows)) % sizes[beside]]

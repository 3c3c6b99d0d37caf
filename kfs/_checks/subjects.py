"""Which rows are one subject's, from all the evidence together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kfs._checks.marks import Mark, candidate_marks, levels, strength
from kfs._checks.near_copies import joined, near_copies
from kfs._checks.order import consecutive_subjects, runs_of_target
from kfs._checks.profiles import Profiles
from kfs._core.dataset import Dataset


class Subjects(NamedTuple):
    groups: np.ndarray
    source: str
    is_named: bool = False  # as subjects, by the table itself

    @property
    def count(self) -> int:
        return int(self.groups.max()) + 1


def find_subjects(data: Dataset, profiles: Profiles) -> Subjects | None:
    """The surest evidence first. More is used where it shows that those subjects share one."""
    found, n_rows = None, len(profiles)
    for mark, codes in _ranked_marks(data, profiles):
        if found is None or strength(mark, codes, profiles, found.groups[:n_rows]):
            whole = codes if n_rows == data.n_rows else levels(mark.keys(data.n_rows))
            found = _merged(data, found, Subjects(whole, mark.source, mark.is_named), 1.0)
    for codes, source in _unmarked(profiles):
        rest = codes.max() + 1 + np.arange(data.n_rows - n_rows)
        inferred = Subjects(np.r_[codes, rest], source)
        if not are_classes(data, inferred.groups):
            found = _merged(data, found, inferred, 0.75)
    if found is None and (runs := runs_of_target(profiles)) is not None:
        values = np.nan_to_num(data.target.values.reshape(data.n_rows, -1))
        runs = np.r_[0, np.cumsum(np.diff(values, axis=0).any(axis=1))]
        if not are_classes(data, runs):
            return Subjects(runs, "consecutive rows that are alike and share the target")
    return found


def _ranked_marks(data: Dataset, profiles: Profiles) -> list[tuple[Mark, np.ndarray]]:
    """The marks that hold, each with its levels in the profiled rows, the surest first."""
    found, apart = [], np.arange(len(profiles))
    for mark in candidate_marks(data, profiles):
        codes = levels(mark.keys(len(profiles)))
        if score := strength(mark, codes, profiles, apart):
            found.append(
                ((mark.is_measured and not mark.is_named, -score, codes.max()), mark, codes)
            )
    return [(mark, codes) for _, mark, codes in sorted(found, key=lambda each: each[0])]


def subjects_per_class(data: Dataset, groups: np.ndarray) -> np.ndarray:
    """For each row, how many subjects have its class."""
    strata = data.target.strata(np.arange(data.n_rows))
    pairs = np.unique(strata.astype(np.int64) * len(groups) + groups)
    return np.bincount(pairs // len(groups))[strata]


def are_classes(data: Dataset, groups: np.ndarray) -> bool:
    """Ten photographs of each of forty faces are classes, if the face is the target."""
    return bool(np.median(subjects_per_class(data, groups)) < 3)


def _unmarked(profiles: Profiles) -> Iterator[tuple[np.ndarray, str]]:
    if (codes := consecutive_subjects(profiles)) is not None:
        yield codes, "consecutive rows that are alike"
    if (codes := near_copies(profiles)) is not None:
        yield codes, "rows that are near-copies"


def _merged(data: Dataset, found: Subjects | None, more: Subjects, share: float) -> Subjects:
    """Both together, if that leaves under `share` of the subjects, and yet enough to split by."""
    if found is None:
        return more
    rows = np.arange(data.n_rows)
    groups = joined(data.n_rows, (rows, found.groups), (rows, more.groups))
    count = groups.max() + 1
    if count >= share * found.count or subjects_per_class(data, groups).min() < 3:
        return found
    if 4 * np.bincount(groups).max() > data.n_rows or 2 * count < min(found.count, more.count):
        return found  # the two cross, as patients and plates do
    if count == more.count:
        return more._replace(is_named=found.is_named)
    return Subjects(groups, f"{found.source} and {more.source}", found.is_named)

"""Which rows are one subject's, from all the evidence together."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kfs._checks.marks import Mark, candidate_marks, levels, strength
from kfs._checks.near_copies import joined, near_copies
from kfs._checks.order import consecutive_subjects, runs_of_target
from kfs._checks.profiles import Profiles
from kfs._core.dataset import Dataset

FEWER = 0.75  # a larger unit must leave at most this share of the subjects


class Subjects(NamedTuple):
    groups: np.ndarray
    source: str
    is_named: bool = False  # as subjects, by the table itself

    @property
    def n_subjects(self) -> int:
        return int(self.groups.max()) + 1


def find_subjects(data: Dataset, profiles: Profiles) -> Subjects | None:
    """The surest evidence first. More is used where it shows that those subjects share one."""
    found, n_rows = None, len(profiles)
    marks, inferred = _ranked_marks(data, profiles), list(_inferred(data, profiles))
    for mark, codes in marks:
        is_sure = mark.is_id or mark.is_named
        if not is_sure and any(_share_a_trait(mark, codes, profiles, each) for each in inferred):
            continue
        if found is None or _is_larger_unit(mark, codes, profiles, found.groups[:n_rows]):
            whole = codes if n_rows == data.n_rows else levels(mark.keys(data.n_rows))
            found = _merged(data, found, Subjects(whole, mark.source, mark.is_named))
    fewer = FEWER if found else 0.85  # one inference may well have split a subject
    for more in inferred:
        if found is None or more.n_subjects < fewer * found.n_subjects:
            found = _merged(data, found, more)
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
    ranked = [(mark, codes) for _, mark, codes in sorted(found, key=lambda each: each[0])]
    ids = [codes for mark, codes in ranked if mark.is_id or mark.is_named]
    return [
        (mark, codes)
        for mark, codes in ranked
        if mark.is_named or not any(_joins_a_few(codes, finer) for finer in ids)
    ]


def _joins_a_few(codes: np.ndarray, finer: np.ndarray) -> bool:
    """As `17` joins the mice `17A` and `17B`, where most have a number of their own."""
    n_levels, n_finer = codes.max() + 1, finer.max() + 1
    is_nested = len(np.unique(finer * n_levels + codes)) == n_finer
    return bool(is_nested and FEWER * n_finer < n_levels < n_finer)


def subjects_per_class(data: Dataset, groups: np.ndarray) -> np.ndarray:
    """For each row, how many subjects have its class."""
    strata = data.target.strata(np.arange(data.n_rows))
    pairs = np.unique(strata.astype(np.int64) * len(groups) + groups)
    return np.bincount(pairs // len(groups))[strata]


def are_classes(data: Dataset, groups: np.ndarray) -> bool:
    """Ten photographs of each of forty faces are classes, if the face is the target."""
    return bool(np.median(subjects_per_class(data, groups)) < 3)


def _inferred(data: Dataset, profiles: Profiles) -> Iterator[Subjects]:
    for codes, source in (
        (consecutive_subjects(profiles), "consecutive rows that are alike"),
        (near_copies(profiles), "rows that are near-copies"),
    ):
        if codes is not None:
            groups = np.r_[codes, codes.max() + 1 + np.arange(data.n_rows - len(codes))]
            if not are_classes(data, groups):
                yield Subjects(groups, source)


def _is_larger_unit(mark: Mark, codes: np.ndarray, profiles: Profiles, known: np.ndarray) -> bool:
    is_coarser = codes.max() < FEWER * len(np.unique(known))
    return bool((mark.is_named or is_coarser) and strength(mark, codes, profiles, known))


def _share_a_trait(mark: Mark, codes: np.ndarray, profiles: Profiles, subjects: Subjects) -> bool:
    """Whether the mark, like a height, joins some of these subjects that are otherwise unalike."""
    known = subjects.groups[: len(codes)]
    return known.max() > 1.1 * codes.max() and not strength(mark, codes, profiles, known)


def _merged(data: Dataset, found: Subjects | None, more: Subjects) -> Subjects:
    """Both together, if that leaves enough subjects to split by."""
    if found is None:
        return more
    rows = np.arange(data.n_rows)
    groups = joined(data.n_rows, (rows, found.groups), (rows, more.groups))
    count = groups.max() + 1
    if count == found.n_subjects or subjects_per_class(data, groups).min() < 3:
        return found
    if 4 * np.bincount(groups).max() > data.n_rows or 2 * count < min(
        found.n_subjects, more.n_subjects
    ):
        return found  # the two cross, as patients and plates do
    if count == more.n_subjects:
        return more._replace(is_named=found.is_named)
    return Subjects(groups, f"{found.source} and {more.source}", found.is_named)

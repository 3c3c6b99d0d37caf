"""Find which rows are one subject's: by a mark if the table has one, and else by their likeness."""

from typing import NamedTuple

import numpy as np

from kfs._checks.marks import candidate_marks, levels
from kfs._checks.near_copies import near_copies
from kfs._checks.profiles import Profiles
from kfs._checks.runs import consecutive_subjects
from kfs._checks.signs import Layout, Marked, Sign
from kfs._core.dataset import Dataset

FEWER = 0.75  # a larger unit must leave at most this share of the subjects


class Subjects(NamedTuple):
    groups: np.ndarray
    source: str
    sign: Sign = Sign.NONE
    columns: tuple[int, ...] = ()  # the feature that marks them, if one does

    @property
    def n_subjects(self) -> int:
        return int(self.groups.max()) + 1


def marked_subjects(data: Dataset, profiles: Profiles) -> Subjects | None:
    """Take the mark with the strongest sign, or a larger unit whose rows are alike as well."""
    layout = Layout(data, profiles)
    tried = (Marked(mark, layout) for mark in candidate_marks(data, profiles))
    found = sorted((each for each in tried if each.sign), key=lambda e: (-e.sign, -e.n_levels))
    if not found:
        return None
    best = found[0]
    for other in found[1:]:
        is_larger = other.n_levels < FEWER * best.n_levels and _holds(other.codes, best.codes)
        if is_larger and (other.sign == Sign.NAME or other.is_alike(best.codes)):
            best = other
    mark = best.mark
    columns = () if mark.column is None else (mark.column,)
    return Subjects(levels(mark.keys(data.n_rows)), mark.source, found[0].sign, columns)


def unmarked_subjects(data: Dataset, profiles: Profiles) -> Subjects | None:
    """Take the larger units, if the rows' order and their likeness both show some."""
    found = []
    for search, source in (
        (consecutive_subjects, "consecutive rows that are alike"),
        (near_copies, "rows that are near-copies"),
    ):
        if (codes := search(profiles)) is not None:
            groups = np.r_[codes, codes.max() + 1 + np.arange(data.n_rows - len(codes))]
            found += [Subjects(groups, source)] * (not are_classes(data, groups))
    if len(found) > 1 and found[1].n_subjects < FEWER * found[0].n_subjects:
        return found[1]
    return next(iter(found), None)


def subjects_per_class(data: Dataset, groups: np.ndarray) -> np.ndarray:
    """For each row, count the subjects that have its class."""
    strata = data.target.strata(np.arange(data.n_rows))
    pairs = np.unique(strata.astype(np.int64) * len(groups) + groups)
    return np.bincount(pairs // len(groups))[strata]


def are_classes(data: Dataset, groups: np.ndarray) -> bool:
    """Ten photographs of each of forty faces are classes, if the face is the target."""
    return bool(np.median(subjects_per_class(data, groups)) < 3)


def _holds(larger: np.ndarray, smaller: np.ndarray) -> bool:
    """Tell whether each of the smaller units lies within one of the larger."""
    return len(np.unique(smaller.astype(np.int64) * len(larger) + larger)) == smaller.max() + 1

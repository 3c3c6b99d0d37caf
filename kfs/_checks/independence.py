"""Find the independent unit, which every split must keep whole: a row, a subject or a period."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from kfs._checks.clocks import (
    Clock,
    dated_clock,
    drifting_clock,
    possible_clocks,
    wanders_through_classes,
)
from kfs._checks.naming import naming_columns
from kfs._checks.profiles import Profiles, open_columns, ranks
from kfs._checks.runs import is_seamless
from kfs._checks.signs import Sign
from kfs._checks.subjects import Subjects, marked_subjects, subjects_per_class, unmarked_subjects
from kfs._core.dataset import Dataset

FOLDS = 5  # the usual number, which the units are made to fill


@dataclass(frozen=True)
class Units:
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    source: str = "independent rows"
    reason: str = ""  # what was done and why, in a sentence
    columns: tuple[int, ...] = ()  # features that name the subjects
    most_folds: int | None = None  # that the subjects can fill, if those are few
    # What no split can tell from the target, as `find_confounders` gives it.
    confounders: dict[str, np.ndarray] = field(default_factory=dict)


def find_units(data: Dataset, protected: Collection[int] = ()) -> Units:
    """Go by the strongest evidence. The `protected` columns stay features, whatever they hold."""
    if data.n_rows < 6 or not len(open_columns(data)):
        return Units()
    profiles = Profiles.of(data)
    subjects = marked_subjects(data, profiles)
    if subjects is None or subjects.sign < Sign.VISITS:
        subjects, is_marked = subjects or unmarked_subjects(data, profiles), subjects is not None
        dates, counters = possible_clocks(data)
        if clock := dated_clock(data, profiles, dates, subjects.groups if subjects else None):
            return _by_time(data, profiles, clock)
        if not is_marked and (clock := drifting_clock(profiles, dates + counters)):
            rows = clock.order(len(profiles))
            # Stretches of a drift look like subjects, but have no break between them.
            if subjects is None or is_seamless(profiles.take(rows), subjects.groups[rows]):
                return _by_time(data, profiles, clock)
    if subjects is None:
        return Units()
    units = _by_subjects(data, subjects)
    columns = tuple(column for column in units.columns if column not in protected)
    return replace(units, columns=columns if len(open_columns(data, columns)) else ())


def subject_columns(data: Dataset) -> list[int]:
    """Return the features that name the subjects of `data.groups`."""
    return [] if data.groups is None else naming_columns(data, data.groups)


def _by_subjects(data: Dataset, subjects: Subjects) -> Units:
    groups, source = subjects.groups, subjects.source
    columns = tuple(sorted({*naming_columns(data, groups), *subjects.columns}))
    per_class = subjects_per_class(data, groups)
    if np.median(per_class) < 2:
        if len(data.target.classes) > FOLDS:  # the task is to tell who it is
            return Units(columns=columns)
        reason = f"Each class is one subject (by {source}), so no split can test on a new subject."
        indicators = (groups[:, None] == np.arange(subjects.n_subjects)).astype(float)
        return Units(reason=reason, columns=columns, confounders={"the subjects": indicators})
    reason = f"Split by subject: {subjects.n_subjects:,} were found from {source}."
    if most_folds := _most_folds(data, groups, per_class):
        reason += f" They fill only {most_folds} folds."
    return Units(groups, None, source, reason, columns, most_folds)


def _most_folds(data: Dataset, groups: np.ndarray, per_class: np.ndarray) -> int | None:
    """Each fold needs two classes. It can do without a third that is rare."""
    most = groups.max() + 1
    if data.target.classes:
        firsts = np.unique(data.target.values, return_index=True)[1]
        most = np.sort(per_class[firsts])[-2:][0]
    return max(int(most), 2) if most < FOLDS else None


def _by_time(data: Dataset, profiles: Profiles, clock: Clock) -> Units:
    if not _has_classes_throughout(data, clock.time):
        return _by_blocks(data, profiles, clock)
    reason = f"Split by time, since the data drift along {clock.source}."
    return Units(None, clock.time, clock.source, reason)


def _by_blocks(data: Dataset, profiles: Profiles, clock: Clock) -> Units:
    """The classes come one after another, so the past can't teach the future."""
    source, time = clock
    strata, blocks = data.target.strata(np.arange(data.n_rows)), np.zeros(data.n_rows, int)
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        rows = rows[np.argsort(time[rows], kind="stable")]
        blocks[rows] = stratum * FOLDS + np.arange(len(rows)) * FOLDS // len(rows)
    reason = f"Split into blocks, since the data drift along {source}, one class after another."
    confounders = {}
    if wanders_through_classes(profiles.take(clock.order(len(profiles)))):
        confounders[source] = (strata[:, None] == np.unique(strata)).astype(float)
    groups = np.unique(blocks, return_inverse=True)[1]
    return Units(groups, None, f"blocks along {source}", reason, confounders=confounders)


def _has_classes_throughout(data: Dataset, time: np.ndarray) -> bool:
    """Tell whether most folds in time order would have classes to tell apart, and a past
    with them.
    """
    strata = data.target.strata(np.arange(data.n_rows))
    if not data.target.classes:
        return True
    periods = np.minimum(ranks(time[:, None])[:, 0] * (FOLDS + 1), FOLDS).astype(int)
    has = np.zeros((FOLDS + 1, strata.max() + 1), bool)
    has[periods, strata] = True
    learned = has[1:] & np.logical_or.accumulate(has)[:-1]
    return bool((learned.sum(axis=1) > 1).sum() > FOLDS / 2)

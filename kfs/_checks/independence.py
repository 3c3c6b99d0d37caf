"""The unit that is independent, which every split must keep whole: a row, a subject or a period."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from kfs._checks import order
from kfs._checks.marks import column_keys
from kfs._checks.names import names_times
from kfs._checks.naming import naming_columns
from kfs._checks.profiles import Profiles, named_columns, open_columns, ranks, standardised, without
from kfs._checks.subjects import Subjects, find_subjects, subjects_per_class
from kfs._core.dataset import Dataset

FOLDS = 5  # the usual number, which the units are made to fill
FEWEST_TIMES = 12
FILE_ORDER = "the order of the rows"


@dataclass(frozen=True)
class Units:
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    source: str = "independent rows"
    reason: str = ""  # what was done and why, in a sentence
    columns: tuple[int, ...] = ()  # features that name the subjects or give the order
    most_folds: int | None = None  # that the subjects can fill, if those are few
    # What no split can tell from the target, as `find_confounders` gives it.
    confounders: dict[str, np.ndarray] = field(default_factory=dict)


class _Clock(NamedTuple):
    source: str
    time: np.ndarray
    column: int | None = None  # if it is a feature

    def order(self, n_rows: int) -> np.ndarray:
        """Of the first rows. Ties are shuffled, since the file may be sorted by something else."""
        return np.lexsort((np.random.default_rng(0).random(n_rows), self.time[:n_rows]))


def find_units(data: Dataset, protected: Collection[int] = ()) -> Units:
    """The `protected` columns stay features, whatever they hold."""
    if data.n_rows < 6 or not len(open_columns(data)):
        return Units()
    profiles = Profiles.of(data)
    subjects, clock = find_subjects(data, profiles), _drifting_clock(data, profiles)
    if subjects and clock and not subjects.is_named:
        rows = clock.order(len(profiles))
        if order.is_seamless(profiles.take(rows), subjects.groups[rows]):
            subjects = None  # they are stretches of the drift
    if subjects:
        units = _by_subjects(data, profiles, subjects)
    else:
        units = _by_time(data, profiles, clock) if clock else Units()
    columns = tuple(column for column in units.columns if column not in protected)
    return replace(units, columns=columns if len(open_columns(data, columns)) else ())


def subject_columns(data: Dataset) -> list[int]:
    """The features that name the subjects of `data.groups`."""
    return [] if data.groups is None else naming_columns(data, data.groups)


def _by_subjects(data: Dataset, profiles: Profiles, subjects: Subjects) -> Units:
    groups, source = subjects.groups, subjects.source
    columns, per_class = tuple(naming_columns(data, groups)), subjects_per_class(data, groups)
    if np.median(per_class) < 2:
        if len(data.target.classes) > FOLDS:  # the task is to tell who it is
            return Units(columns=columns)
        reason = f"Each class is one subject (by {source}), so no split can test on a new subject."
        indicators = (groups[:, None] == np.arange(subjects.n_subjects)).astype(float)
        return Units(reason=reason, columns=columns, confounders={"the subjects": indicators})
    reason = f"Split by subject: {subjects.n_subjects:,} were found from {source}."
    most_folds = _most_folds(data, groups, per_class)
    if most_folds:
        reason += f" They fill only {most_folds} folds."
    units = Units(groups, None, source, reason, columns, most_folds)

    clock = _drifting_clock(data, profiles, groups)
    if clock is None or (periods := _by_time(data, profiles, clock)).time is None:
        return units
    return Units(
        groups,
        periods.time,
        f"{periods.source}, and {source}",
        f"{reason} {periods.reason}",
        columns + periods.columns,
    )


def _most_folds(data: Dataset, groups: np.ndarray, per_class: np.ndarray) -> int | None:
    """Each fold needs two classes. It can do without a third that is rare."""
    most = groups.max() + 1
    if data.target.classes:
        firsts = np.unique(data.target.values, return_index=True)[1]
        most = np.sort(per_class[firsts])[-2:][0]
    return max(int(most), 2) if most < FOLDS else None


def _by_time(data: Dataset, profiles: Profiles, clock: _Clock) -> Units:
    if not _has_classes_throughout(data, clock.time):
        return _by_blocks(data, profiles, clock)
    reason = f"Split by time, since the data drift along {clock.source}."
    return Units(None, clock.time, clock.source, reason, _ordering_columns(data, clock))


def _drifting_clock(
    data: Dataset, profiles: Profiles, groups: np.ndarray | None = None
) -> _Clock | None:
    """The first order along which the rows drift, beyond what these subjects explain."""
    return next((each for each in _clocks(data) if _drifts_along(each, profiles, groups)), None)


def _drifts_along(clock: _Clock, profiles: Profiles, groups: np.ndarray | None) -> bool:
    time, x, y = clock.time[: len(profiles)], profiles.residuals, profiles.y
    rows = clock.order(len(profiles))
    if groups is not None:
        groups = groups[: len(profiles)]
        if _are_brief(groups, time):  # then one row stands for each
            rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
        elif clock.source == FILE_ORDER or clock.column is not None:
            return False  # the course of each subject's visits is no drift
        else:
            x, y = (
                each - pd.DataFrame(each).groupby(groups).transform("mean").to_numpy()
                for each in (x, y)
            )
    x, y = x[rows], y[rows]
    if order.is_sorted(y):
        return order.wanders(x)
    if groups is not None and clock.source == FILE_ORDER and not order.wanders(x):
        return False  # subjects are often listed by the arms of a design
    if clock.source == FILE_ORDER or (
        clock.column is not None and np.diff(time).min() < 0 < np.diff(time).max()
    ):
        x = _unsorted(x, profiles.z[rows])
    return order.drifts(x, y)


def _by_blocks(data: Dataset, profiles: Profiles, clock: _Clock) -> Units:
    """Drift where the classes come one after another, so that the past can't teach the future."""
    source, time, _ = clock
    strata, blocks = data.target.strata(np.arange(data.n_rows)), np.zeros(data.n_rows, int)
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        rows = rows[np.argsort(time[rows], kind="stable")]
        blocks[rows] = stratum * FOLDS + np.arange(len(rows)) * FOLDS // len(rows)
    reason = f"Split into blocks, since the data drift along {source}, one class after another."
    confounders = {}
    if order.wanders_through_classes(profiles.take(clock.order(len(profiles)))):
        confounders[source] = (strata[:, None] == np.unique(strata)).astype(float)
    groups = np.unique(blocks, return_inverse=True)[1]
    return Units(
        groups,
        None,
        f"blocks along {source}",
        reason,
        _ordering_columns(data, clock),
        None,
        confounders,
    )


def _clocks(data: Dataset) -> Iterator[_Clock]:
    """Each order that may be time's: dates, then features, numbered rows and the file's own."""
    annotations = sorted(data.annotations.items())
    found = [
        _Clock(f"column {name!r}", each.values)
        for name, each in annotations
        if each.kind == "date" or (each.kind == "number" and names_times(name))
    ]
    found += sorted(
        _Clock(f"column {name!r}", column_keys(data, column, data.n_rows), column)
        for column in named_columns(data, names_times)
        if (name := data.names[column]) not in data.categories
    )
    for name, each in annotations:
        if each.kind == "id" and _is_counter(each.values):
            found.append(_Clock(f"column {name!r}", pd.to_numeric(each.values, "coerce") * 1.0))
    for clock in found:
        is_gap = np.isnan(clock.time)
        if is_gap.mean() < 0.2 and len(np.unique(clock.time[~is_gap])) >= FEWEST_TIMES:
            known = np.flatnonzero(~is_gap)  # a row without a date gets that of the row above
            yield clock._replace(time=clock.time[known[(np.cumsum(~is_gap) - 1).clip(0)]])
    yield _Clock(FILE_ORDER, np.arange(data.n_rows, dtype=float))


def _is_counter(ids: np.ndarray) -> bool:
    """Such as the index of a frame that was shuffled."""
    first = ids[:1000].tolist()
    return all(map(str.isdecimal, first)) and len(set(first)) == len(first)


def _unsorted(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Less the effect of a column that the rows are sorted by, such as age: that is no drift."""
    steps = np.diff(z, axis=0)
    is_key = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    if not 0 < is_key.sum() <= 2:
        return x
    return without(x[:, ~is_key], standardised(z[:, is_key]))


def _ordering_columns(data: Dataset, clock: _Clock) -> tuple[int, ...]:
    """The features that are named like times and follow this one, as a year follows the date."""
    rows, found = np.argsort(clock.time, kind="stable"), []
    for column in named_columns(data, names_times):
        steps = np.diff(column_keys(data, column, data.n_rows)[rows])
        if column == clock.column or (steps < 0).any() != (steps > 0).any():
            found.append(column)
    return tuple(found)


def _has_classes_throughout(data: Dataset, time: np.ndarray) -> bool:
    """Whether most folds in time order would have classes to tell apart, and a past with them."""
    strata = data.target.strata(np.arange(data.n_rows))
    if not data.target.classes:
        return True
    periods = np.minimum(ranks(time[:, None])[:, 0] * (FOLDS + 1), FOLDS).astype(int)
    has = np.zeros((FOLDS + 1, strata.max() + 1), bool)
    has[periods, strata] = True
    learned = has[1:] & np.logical_or.accumulate(has)[:-1]
    return bool((learned.sum(axis=1) > 1).sum() > FOLDS / 2)


def _are_brief(groups: np.ndarray, time: np.ndarray) -> bool:
    when = ranks(time[:, None])[:, 0]
    means = np.bincount(groups, when) / np.bincount(groups).clip(1)
    return bool(np.abs(when - means[groups]).mean() < 0.03)

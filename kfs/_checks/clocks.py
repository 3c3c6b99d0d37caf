"""Find the order in time along which a table drifts: a date's, a counter's or the file's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from kfs._checks.names import names_births, names_times
from kfs._checks.profiles import (
    SURE,
    Profiles,
    column_values,
    named_columns,
    ranks,
    standardised,
    without,
)
from kfs._checks.signs import WIDE
from kfs._core.dataset import Dataset
from kfs._core.targets import Survival

FILE_ORDER = "the order of the rows"
FEWEST_TIMES = 20
MOST_UNDATED = 0.2  # of the rows
SEASON = 12  # the lags at which a series may repeat itself
DATED_MEMORY = 0.3  # the target's correlation with the row before, along a date
# An undated order needs a strong one in the median series, and some in the target and in what the
# series don't have in common. A few series need more, since a sorted table can imitate those.
MEMORY_OF_FEW, MEMORY_OF_MANY = (0.8, 0.4), (0.5, 0.2)
WALK = 0.9  # of a series that hardly moves from one row to the next
FEWEST_SERIES, CHANGING = 3, 0.7  # a series changes in this share of its steps
BRIEF = 0.03  # of all the rows, that a subject's lie from its middle
SHORTEST_BLOCK = 10  # rows, on average, of a category that the file is sorted by


class Clock(NamedTuple):
    source: str
    time: np.ndarray

    def order(self, n_rows: int) -> np.ndarray:
        """Order the first rows. Ties are shuffled, as the file may be sorted by something else."""
        return np.lexsort((np.random.default_rng(0).random(n_rows), self.time[:n_rows]))


def possible_clocks(data: Dataset) -> tuple[list[Clock], list[Clock]]:
    """Return the dates and calendars, and then the other counters, with the file's order last.

    A counter is a named time, or numbers the rows, as the index of a shuffled frame does.
    """
    dates = [
        Clock(f"column {name!r}", each.values)
        for name, each in sorted(data.annotations.items())
        if each.kind == "date" and not names_births(name)
    ]
    counters: list[Clock] = []
    for name, time in _numbered(data):
        years = time[~np.isnan(time)]
        is_calendar = len(years) and years[0] > 1500 and (np.diff(years) >= 0).all()
        is_date = names_times(name) and (is_calendar or _is_evenly_filled(time))
        (dates if is_date else counters).append(Clock(f"column {name!r}", time))
    file_order = Clock(FILE_ORDER, np.arange(data.n_rows, dtype=float))
    return list(_usable(dates)), [*_usable(counters), file_order]


def dated_clock(
    data: Dataset, profiles: Profiles, clocks: list[Clock], groups: np.ndarray | None
) -> Clock | None:
    """Find a date or a calendar along which the target is like its own recent past.

    If the `groups` are subjects that each came and went, one row stands for each.
    """
    for clock in clocks:
        rows = clock.order(len(profiles))
        if groups is not None and _are_brief(groups[rows]):
            rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
        if not profiles.y.shape[1]:
            if _drifts(profiles.take(rows)):
                return clock
        elif len(rows) >= FEWEST_TIMES:
            y, is_series = _outcomes(data, profiles)[rows], _is_evenly_filled(clock.time)
            memory = max(_memory(y, lag).mean() for lag in range(1, SEASON + 1 if is_series else 2))
            if memory > max(DATED_MEMORY, (SURE - is_series) / np.sqrt(len(rows))):
                return clock
    return None


def drifting_clock(profiles: Profiles, clocks: list[Clock]) -> Clock | None:
    """Find the first clock along which the target and the columns all wander."""
    if len(profiles) < FEWEST_TIMES:
        return None
    return next((c for c in clocks if _drifts(profiles.take(c.order(len(profiles))))), None)


def wanders_through_classes(profiles: Profiles) -> bool:
    """Tell whether the columns wander far, and take no step where the class changes."""
    steps = np.square(np.diff(profiles.z, axis=0)).mean(axis=1)
    is_smooth = np.median(steps[np.diff(profiles.y, axis=0).any(axis=1)]) < 3 * steps.mean()
    memory = _memory(profiles.residuals, max(len(profiles) // 20, 1))
    return bool(is_smooth and np.quantile(memory, 0.9) > DATED_MEMORY)


def _drifts(profiles: Profiles) -> bool:
    """Tell whether these ordered rows change slowly, beyond what any sorting of them explains.

    A file that is sorted by a category has blocks with their own means. One that is sorted by a
    size has one trend, which all its columns share. A series has many that wander on their own.
    """
    ranked, n_targets = np.c_[profiles.y, ranks(profiles.x)], profiles.y.shape[1]
    n_changes, n_steps = (_n_changes(each) for each in (ranked, np.sort(ranked, axis=0)))
    is_sorted = SHORTEST_BLOCK * n_changes < len(ranked)
    is_series = (n_steps >= FEWEST_TIMES - 1) & (n_changes > CHANGING * len(ranked))
    if is_series.sum() < FEWEST_SERIES:
        return False
    # Together, the many slow columns of a wide table would leave no block longer than a row.
    is_sorted &= np.cumsum(np.sort(n_changes))[np.argsort(np.argsort(n_changes))] < len(ranked) / 5
    blocks = np.r_[0, np.cumsum(np.diff(ranked[:, is_sorted], axis=0).any(axis=1))]

    def within_blocks(values: np.ndarray) -> np.ndarray:
        frame = pd.DataFrame(values)
        return (frame - frame.groupby(blocks).transform("mean")).fillna(0).to_numpy()

    ranked, is_told = within_blocks(ranked), not is_sorted[:n_targets].all()
    of_target = _memory(ranked[:, :n_targets]).mean() if is_told else 1.0
    if of_target < min(*MEMORY_OF_FEW, *MEMORY_OF_MANY):
        return False
    memory, raw = np.zeros(len(is_series)), np.c_[profiles.y, profiles.x]
    memory[is_series] = [_memory(each[:, None])[0] for each in ranked.T[is_series]]

    def wander(series: np.ndarray) -> bool:
        strong, some = MEMORY_OF_FEW if series.sum() < WIDE else MEMORY_OF_MANY
        if series.sum() < FEWEST_SERIES or of_target < some or np.median(memory[series]) < strong:
            return False
        z = standardised(within_blocks(raw[:, series] / np.nanmax(np.abs(raw[:, series]), axis=0)))
        common = standardised(z @ np.linalg.eigh(z.T @ z)[1][:, -1:])
        return bool(np.median(_memory(without(z, common))) > some)

    # A few walks among many columns of noise are enough, if the target is one of them.
    return wander(is_series) or (is_told and of_target > WALK and wander(memory > WALK))


def _are_brief(groups: np.ndarray) -> bool:
    """Tell whether, in this order, there are many groups that each take up a short stretch."""
    when, sizes = np.linspace(0, 1, len(groups)), np.bincount(groups)
    middles = np.bincount(groups, when) / sizes.clip(1)
    return len(sizes) >= FEWEST_TIMES and bool(np.abs(when - middles[groups]).mean() < BRIEF)


def _n_changes(z: np.ndarray) -> np.ndarray:
    return np.count_nonzero(np.diff(z, axis=0), axis=0)


def _memory(values: np.ndarray, lag: int = 1) -> np.ndarray:
    """Return each column's correlation with its own value so many rows before."""
    z = standardised(values)
    return (z[lag:] * z[:-lag]).mean(axis=0) if z.shape[1] else np.zeros(1)


def _outcomes(data: Dataset, profiles: Profiles) -> np.ndarray:
    """Whoever joined a study later was followed for less time, which is no drift."""
    target = data.target
    if isinstance(target, Survival):
        return target.as_numbers(target.encode(np.arange(len(profiles))).y)
    return profiles.y


def _numbered(data: Dataset) -> Iterator[tuple[str, np.ndarray]]:
    for name, each in sorted(data.annotations.items()):
        if each.kind == "number" and names_times(name):
            yield name, each.values
        elif each.kind == "id" and _is_counter(each.values):
            yield name, pd.to_numeric(each.values, "coerce") * 1.0
    for column in named_columns(data, names_times):
        if (name := data.names[column]) not in data.categories:
            yield name, column_values(data, column, data.n_rows)


def _is_counter(ids: np.ndarray) -> bool:
    first = ids[:1000].tolist()
    return all(map(str.isdecimal, first)) and len(set(first)) == len(first)


def _is_evenly_filled(time: np.ndarray) -> bool:
    """A series has one row at each of even steps, where a measured duration has a hump."""
    steps = np.diff(np.sort(time[~np.isnan(time)]))
    return len(steps) > 1 and bool(steps.min() > 0 and np.quantile(steps, 0.7) < 1.5 * steps.min())


def _usable(clocks: list[Clock]) -> Iterator[Clock]:
    """A row without a time gets that of the row above."""
    for clock in clocks:
        is_gap = np.isnan(clock.time)
        if is_gap.mean() < MOST_UNDATED and len(np.unique(clock.time[~is_gap])) >= FEWEST_TIMES:
            known = np.flatnonzero(~is_gap)
            yield clock._replace(time=clock.time[known[(np.cumsum(~is_gap) - 1).clip(0)]])

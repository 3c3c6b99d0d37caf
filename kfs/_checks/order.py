"""What the order of the rows shows: a subject's visits one after another, or drift."""

import numpy as np
from scipy import fft

from kfs._checks.marks import FEWEST_IN_IDS
from kfs._checks.profiles import Profiles, directions, standardised, z_score

LONGEST_RUN = 300  # rows of one subject
TRIED_ROWS, FEWEST_ROWS = 1000, 30


def consecutive_subjects(profiles: Profiles) -> np.ndarray | None:
    """Runs of rows that are alike, where a run's last row is a stranger to the next one's first."""
    plain = directions(profiles.residuals)
    # Many a file has neighbours that are a little alike, which does no harm by itself.
    is_strong = _with_next(plain).mean() > 0.3
    for unit in (profiles.unit, plain) if is_strong else (profiles.unit,):
        runs = _judged_runs(unit)
        if runs is None or is_seamless(profiles, runs):
            continue
        inside = np.flatnonzero(np.diff(runs) == 0)
        if is_strong or (
            profiles.y.shape[1] and profiles.agreement(inside, inside + 1).mean() > 0.9
        ):
            return runs
    return None


def runs_of_target(profiles: Profiles) -> np.ndarray | None:
    """Runs of one target, where rows are like their neighbours only within a run."""
    rows, runs = np.arange(len(profiles)), target_runs(profiles)
    if runs[-1] < max(FEWEST_IN_IDS, profiles.y.shape[1]):
        return None
    if profiles.agreement(rows[:-1], rows[1:]).mean() < 0.4:
        return None
    alike, is_cut = _with_next(profiles.unit), np.diff(runs) > 0
    within, across = alike[~is_cut], alike[is_cut]
    if len(within) < 10 or not _is_positive(within, 0.03) or across.mean() > within.mean() / 2:
        return None
    return None if is_seamless(profiles, runs) else runs


def is_seamless(profiles: Profiles, groups: np.ndarray) -> bool:
    """Whether a row is about as like the next where the group changes, as it is in a drift."""
    is_cut = np.diff(groups) != 0
    if not 0 < is_cut.mean() < 0.8:
        return False
    # Taking the target's effect out would itself make a step wherever the target changes.
    raw, residual = (_with_next(directions(z)) for z in (profiles.z, profiles.residuals))
    alike = np.where(np.diff(target_runs(profiles)), raw, residual)
    return bool(alike[is_cut].mean() > 0.6 * alike[~is_cut].mean())


def target_runs(profiles: Profiles) -> np.ndarray:
    return np.r_[0, np.cumsum(np.diff(profiles.y, axis=0).any(axis=1))]


def is_sorted(y: np.ndarray) -> bool:
    """By the target, or by another factor and then the target. That is no drift."""
    steps = np.diff(y, axis=0)
    is_monotone = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).any()
    return bool(is_monotone or steps.any(axis=1).sum() < max(2 * y.shape[1], FEWEST_IN_IDS))


def drifts(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether columns and target both change slowly enough, in this order, to match by chance."""
    if len(x) < FEWEST_ROWS or not (x := standardised(x)).shape[1]:
        return False
    persistence = (x[1:] * x[:-1]).mean(axis=0)
    if not y.shape[1]:
        return bool(np.median(persistence) > 0.5)
    if persistence.max() < 0.1:
        return False
    factors = inflation(x, y)
    return bool(factors.max() > 4 or factors.mean() > (1.3 if persistence.mean() > 0.3 else 2))


def wanders(x: np.ndarray) -> bool:
    """Whether the columns change slowly, whatever the target does."""
    if len(x) < FEWEST_ROWS or not (x := standardised(x)).shape[1]:
        return False
    persistence = (x[1:] * x[:-1]).mean(axis=0)
    return bool(np.median(persistence) > 0.5 or np.quantile(persistence, 0.9) > 0.85)


def wanders_through_classes(profiles: Profiles) -> bool:
    """Whether the columns wander far, and take no step where the class changes."""
    lag, z = len(profiles) // 20, standardised(profiles.residuals)
    steps = np.square(np.diff(profiles.z, axis=0)).mean(axis=1)
    is_smooth = np.median(steps[np.diff(target_runs(profiles)) > 0]) < 3 * steps.mean()
    return bool(is_smooth and np.quantile((z[lag:] * z[:-lag]).mean(axis=0), 0.9) > 0.4)


def inflation(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column, how many rows in this order count as one (Bartlett's formula).

    It is the factor by which the variance of the column's chance correlation with `y` grows.
    """
    n_lags = max(min(len(x) // 10, 1000), 1)
    taper = 1 - np.arange(n_lags) / n_lags
    return 1 + 2 * (taper * autocorrelation(y, n_lags).mean(axis=1)) @ autocorrelation(x, n_lags)


def autocorrelation(x: np.ndarray, n_lags: int) -> np.ndarray:
    """At the lags from 1, of each column that varies."""
    length = fft.next_fast_len(len(x) + n_lags, real=True)
    power = np.square(np.abs(fft.rfft(standardised(x), length, axis=0)))
    return fft.irfft(power, length, axis=0)[1 : n_lags + 1] / len(x)


def _with_next(unit: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", unit[:-1], unit[1:])


def _is_positive(values: np.ndarray, least: float) -> bool:
    return bool(values.mean() > max(least, 5 * values.std() / np.sqrt(len(values))))


def _judged_runs(unit: np.ndarray) -> np.ndarray | None:
    """Cuts fit noise too, so half of the columns place them and the other half judges them."""
    alike = _with_next(unit)
    if unit.shape[1] < 4 or not _is_positive(alike, 0.1):
        return None
    halves = [directions(unit[:TRIED_ROWS, start::2]) for start in (0, 1)]
    cuts = [np.diff(_runs(half, float(alike.mean()) / 2)) > 0 for half in halves]
    is_cut, judged = np.concatenate(cuts), np.concatenate([_with_next(h) for h in halves[::-1]])
    if not 2 * (FEWEST_IN_IDS - 1) <= is_cut.sum() < 0.8 * len(is_cut):
        return None
    within, across = judged[~is_cut], judged[is_cut]
    if across.mean() > 0.4 * within.mean() or z_score(within, across) < 6:
        return None
    return _runs(unit, float(within.mean()) / 2)


def _runs(unit: np.ndarray, threshold: float) -> np.ndarray:
    """The cuts that maximise the sum, over the pairs within runs, of likeness less `threshold`."""
    sums = np.vstack([np.zeros(unit.shape[1]), np.cumsum(unit, axis=0, dtype=float)])
    squares, sizes = np.square(sums).sum(axis=1), np.arange(LONGEST_RUN, 0, -1)
    costs = threshold * sizes * (sizes - 1)
    best, starts = np.zeros(len(sums)), np.zeros(len(sums), int)
    for end in range(1, len(sums)):
        low = max(end - LONGEST_RUN, 0)
        gains = (
            best[low:end] + squares[low:end] - 2 * (sums[low:end] @ sums[end]) - costs[low - end :]
        )
        at = gains.argmax()
        best[end], starts[end] = gains[at] + squares[end], low + at
    is_start, end = np.zeros(len(unit), bool), len(unit)
    while end:
        end = starts[end]
        is_start[end] = True
    lengths = np.diff(firsts := np.flatnonzero(is_start), append=len(unit))
    # Among long runs, a very short one is an odd row and no subject.
    is_start[firsts[1:][10 * lengths[1:] < np.median(lengths.repeat(lengths))]] = False
    return np.cumsum(is_start) - 1

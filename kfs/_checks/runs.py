"""Find subjects that nothing marks, but whose rows stand one after another."""

import numpy as np

from kfs._checks.profiles import Profiles, directions, z_score
from kfs._checks.signs import FEWEST_SUBJECTS, SHARED_TARGET
from kfs._core.clusters import intraclass_correlation

FEWEST_COLUMNS = 8  # half of them place the breaks between runs, and the others judge those
ALIKE = 0.3  # neighbours that are less alike do harm only if they have one target
LONGEST_RUN = 300  # rows of one subject
TRIED_ROWS = 1000


def consecutive_subjects(profiles: Profiles) -> np.ndarray | None:
    """Find many short runs of alike rows, where each run's last row is a stranger to the next."""
    plain, y = directions(profiles.residuals), profiles.y
    if plain.shape[1] < FEWEST_COLUMNS or (alike := _with_next(plain).mean()) < ALIKE / 2:
        return None
    least_shared = SHARED_TARGET if alike > ALIKE else 0.9
    for unit in (profiles.unit, plain) if alike > ALIKE else (profiles.unit,):
        runs = _judged_runs(unit)
        if runs is None or runs[-1] + 1 < max(FEWEST_SUBJECTS, len(runs) ** 0.5 / 3):
            continue
        is_harmful = intraclass_correlation(y, runs) > least_shared if y.size else alike > ALIKE
        if is_harmful and not is_seamless(profiles, runs):
            return runs
    return None


def is_seamless(profiles: Profiles, runs: np.ndarray) -> bool:
    """Tell whether a row is about as like the next where the run changes, as it is in a drift."""
    is_cut = np.diff(runs) != 0
    if not 0 < is_cut.mean() < 0.8:
        return False
    # Taking the target's effect out would itself make a step wherever the target changes.
    raw, residual = (_with_next(directions(z)) for z in (profiles.z, profiles.residuals))
    alike = np.where(np.diff(profiles.y, axis=0).any(axis=1), raw, residual)
    return bool(alike[is_cut].mean() > 0.6 * alike[~is_cut].mean())


def _with_next(unit: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", unit[:-1], unit[1:])


def _judged_runs(unit: np.ndarray) -> np.ndarray | None:
    """Cuts fit noise too, so half of the columns place them and the other half judges them."""
    alike = _with_next(unit)
    if alike.mean() < ALIKE / 3:
        return None
    halves = [directions(unit[:TRIED_ROWS, start::2]) for start in (0, 1)]
    cuts = [np.diff(_runs(half, float(alike.mean()) / 2)) > 0 for half in halves]
    is_cut, judged = np.concatenate(cuts), np.concatenate([_with_next(h) for h in halves[::-1]])
    if not FEWEST_SUBJECTS <= is_cut.sum() < 0.8 * len(is_cut):
        return None
    within, across = judged[~is_cut], judged[is_cut]
    if across.mean() > 0.4 * within.mean() or z_score(within, across) < 6:
        return None
    return _runs(unit, float(within.mean()) / 2)


def _runs(unit: np.ndarray, threshold: float) -> np.ndarray:
    """Return the cuts that maximise the sum, over the pairs within runs, of likeness less
    `threshold`.
    """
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

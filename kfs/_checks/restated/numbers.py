"""Find a numeric target in other units, logged, rounded or binned. Such a copy rises with it."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
import pandas as pd

from kfs._checks.profiles import ranks
from kfs._checks.restated import cuts
from kfs._checks.restated.sample import FEW_VALUES, FEWEST_ROWS, SLIPS, Suspects

SAME = 0.9995  # a correlation that no second measurement reaches
GROSS = 0.03  # of the rows, that a slip passes in their order


def restating_numbers(
    sample: Suspects, x: np.ndarray, y: np.ndarray, target: str
) -> Iterator[tuple[int, str]]:
    """`x` has those of the sample's rows that have a `y`."""
    centred, truth = ranks(x) - 0.5, ranks(y[:, None])[:, 0] - 0.5
    products, lengths = truth @ centred, np.linalg.norm(centred, axis=0) * np.linalg.norm(truth)
    least = np.where(sample.n_values > FEW_VALUES, 0.8, 0.4) * np.sqrt(1 - sample.gaps)
    is_labelled = sample.is_text & (5 * sample.n_values <= len(y))
    for at in np.flatnonzero((np.abs(products) > least * lengths) | is_labelled).tolist():
        is_known = ~np.isnan(x[:, at])
        own, known = x[is_known, at], y[is_known]
        if len(own) < FEWEST_ROWS or not np.ptp(own) or not np.ptp(known):
            continue
        own = _medians(known, own) if is_labelled[at] else own * np.sign(products[at])
        if not np.ptp(own):
            continue
        if sample.n_values[at] <= FEW_VALUES:
            if _is_binned(own, known, sample.least_evidence) and not sample.has_peers(at, target):
                yield at, f"is {target!r} in bins"
        elif _is_rescaled(own, known, sample.least_evidence):
            yield at, f"is {target!r} on another scale"


def _medians(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return an order for levels that have none of their own."""
    return pd.Series(values).groupby(levels).transform("median").to_numpy()


def _is_binned(bins: np.ndarray, y: np.ndarray, fewest: float) -> bool:
    return _rises_with(bins, y, fewest, cuts.SLIPS) and not _cuts_at_lulls(bins, y)


def _is_rescaled(x: np.ndarray, y: np.ndarray, fewest: float) -> bool:
    if len(np.unique(y)) <= FEW_VALUES:  # a response may separate a few doses, so ask for rounding
        return bool(np.mean(np.abs(np.abs(x) - np.abs(y)) <= 1) > 1 - SLIPS) and _is_binned(
            y, x, fewest
        )
    # Two series that grow together also keep nearly one order, but their falls are small, where
    # a slip of the hand is gross.
    order = ranks(x[np.lexsort((x, y)), None])[:, 0]
    falls = -np.diff(order)[np.diff(order) < 0]
    if _rises_with(x, y, fewest, SLIPS) and (not len(falls) or np.median(falls) > GROSS):
        return True
    both = np.c_[x / np.abs(x).max(), y / np.abs(y).max()]
    if not (np.corrcoef(both.T)[0, 1] > SAME and np.corrcoef(ranks(both).T)[0, 1] > 0.99):
        return False
    steps = np.diff(both / both.std(axis=0), axis=0)  # such series also step apart from row to row
    return bool(np.square(steps[:, 0] - steps[:, 1]).sum() < 0.02 * np.square(steps).sum())


def _rises_with(x: np.ndarray, y: np.ndarray, fewest: float, slips: float) -> bool:
    """Tell whether `x` never falls as `y` rises, once a few slips are left out."""
    x = x[np.lexsort((x, y))]
    if not len(x) or np.count_nonzero(x[1:] < x[:-1]) > slips * len(x):  # each fall needs a slip
        return False
    tails: list[float] = []  # of the longest subsequences that never fall
    for value in x.tolist():
        at = bisect_right(tails, value)
        tails[at : at + 1] = [value]
    n_varied = len(x) - max(np.unique(each, return_counts=True)[1].max() for each in (x, y))
    return bool(len(x) - len(tails) <= slips * n_varied and n_varied > fewest)


def _cuts_at_lulls(bins: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether `y` is thin where the bin changes: then the bin moves `y`, and isn't cut from
    it.
    """
    ordered, counts = np.sort(y), np.unique(bins, return_counts=True)[1]
    widths = np.minimum(counts[:-1], counts[1:]) // 4
    edges, widths = np.cumsum(counts)[:-1][widths > 1], widths[widths > 1]
    below, at, above = (
        ordered[edges + (shift + 1) * widths] - ordered[edges + (shift - 1) * widths]
        for shift in (-2, 0, 2)
    )
    return bool(at.sum() > cuts.LULL * np.maximum(below, above).sum() > 0)

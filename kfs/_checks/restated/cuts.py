"""Tell the number that the classes were cut from apart from a marker that happens to part them.

A cut goes through the thick of the values, so rows crowd up to it from both sides. A marker that
parts the classes has a lull between them, or a heap on one side.
"""

from itertools import pairwise

import numpy as np

SLIPS = 0.02  # of the smaller class may lie on the wrong side
FEWEST_IN_A_CLASS = 12  # rows, to show their density
LULL, HEAP = 1.4, 3.5  # by how much the density at the cut may fall short, or differ by side


def may_be_cut(x: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Mask the columns in which the classes' ranges hardly overlap. It is a quick screen."""
    ranges = []
    for each in np.unique(classes):
        ordered = np.sort(x[classes == each], axis=0)
        n_known = np.count_nonzero(~np.isnan(ordered), axis=0)
        places = ((n_known - 1).clip(0) * np.c_[[0.1, 0.9]]).round().astype(int)
        ranges.append(np.take_along_axis(ordered, places, axis=0))
    lows, highs = np.sort(ranges, axis=0).transpose(1, 0, 2)
    return (highs[:-1] < lows[1:]).all(axis=0)


def is_cut_from(classes: np.ndarray, x: np.ndarray) -> bool:
    """Tell whether the classes are ranges of `x` that meet. The rows must be a fair sample."""
    classes, x = classes[~np.isnan(x)], x[~np.isnan(x)]
    if len(distinct := np.unique(x)) < 2:
        return False
    # Rounded values stand for all that would round to them.
    x = x + np.diff(distinct).min() * np.random.default_rng(0).uniform(-0.5, 0.5, len(x))
    parts = sorted((np.sort(x[classes == each]) for each in np.unique(classes)), key=np.median)
    pairs = list(pairwise(parts))
    if not pairs or not all(_are_parted(*pair) for pair in pairs):
        return False
    # A skewed marker shows its lull on the log scale. A cut has none on any.
    scales = (np.asarray, np.log) if x.min() > 0 else (np.asarray,)
    meetings = [
        all(_meet(*map(scale, pair)) for scale in scales)
        for pair in pairs
        if min(map(len, pair)) >= FEWEST_IN_A_CLASS
    ]
    return 2 * sum(meetings) > len(meetings)


def _are_parted(lower: np.ndarray, upper: np.ndarray) -> bool:
    wrong = np.searchsorted(upper, lower, "right") + np.arange(len(lower))[::-1]
    return bool(wrong.min() <= SLIPS * min(len(lower), len(upper)))


def _meet(lower: np.ndarray, upper: np.ndarray) -> bool:
    """Compare the room that a row has below the cut, above it, across it and in mid-class."""
    both, cut = np.sort(np.r_[lower, upper]), len(lower)
    size = min(len(lower), len(upper)) // 4

    def room(first: int, last: int) -> float:
        return float(both[last] - both[first]) / (last - first)

    sides = room(cut - 1 - 2 * size, cut - 1), room(cut, cut + 2 * size)
    middles = (room(at + n // 4, at + 3 * n // 4) for at, n in ((0, cut), (cut, len(upper))))
    is_dense = room(cut - 1 - size, cut + size) < LULL * max(middles)
    return is_dense and max(sides) < HEAP * min(sides)

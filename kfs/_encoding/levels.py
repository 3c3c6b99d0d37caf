"""Pool the rare levels of text columns, so that time follows the cells and not the levels."""

import numpy as np
from scipy.special import betaincc, chdtri

from kfs._core.schema import Schema

RARE = 0.02  # of the rows
MANY_LEVELS = 50  # a column with fewer keeps them all
FALSE_ALARM = 0.01  # the chance that a useless column, or a useless level, is kept


def crowded_inputs(schema: Schema) -> np.ndarray:
    """Return those of the columns that have very many levels."""
    return np.flatnonzero(np.bincount(schema.source)[schema.source] > MANY_LEVELS)


def is_worth_an_input(levels: Schema, explained: np.ndarray, n_rows: int, rank: int) -> np.ndarray:
    """Return a mask of the levels that are common, or matter alone, or whose column matters as a
    whole.

    `explained` has what each explains of targets of that `rank`. The others become one level, whose
    inputs are all 0.
    """
    source, is_seen = levels.source, levels.mean > 0
    n_seen = np.bincount(source, is_seen)
    between = np.bincount(source, explained * (1 - levels.mean)) / rank  # as in Pillai's test
    freedoms = (rank * count.clip(1) / 2 for count in (n_seen - 1, n_rows - n_seen))
    matters = betaincc(*freedoms, between.clip(0, 1)) < FALSE_ALARM / len(n_seen)
    matters &= n_seen < n_rows  # a level for every row explains anything
    is_kept = (levels.mean >= RARE) | (matters[source] & is_seen)
    is_kept |= n_rows * explained > chdtri(rank, FALSE_ALARM / len(source))
    # Each column keeps its first level and its commonest, so that it stays a candidate.
    first = np.unique(source, return_index=True)[1]
    is_kept[first] = is_kept[np.lexsort((-levels.mean, source))[first]] = True
    return is_kept

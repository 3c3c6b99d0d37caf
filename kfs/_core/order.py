"""Order columns by what they hold, and not by where they stand."""

from collections.abc import Sequence

import numpy as np


def content_order(x: np.ndarray, column_of_input: np.ndarray | None = None) -> np.ndarray:
    """Return a permutation of the encoded inputs in `x`, which keeps each column's together.

    Random draws and ties follow positions. In this order they don't depend on the table's
    layout, or on its units.
    """
    x = x[:: len(x) // 1000 + 1].astype(float)
    probe = np.random.default_rng(0).standard_normal(len(x))
    marks = np.square((probe - probe.mean()) @ x) / (x.var(axis=0) + 1e-30)
    if column_of_input is not None:
        marks = np.bincount(column_of_input, marks)[column_of_input]
    return np.argsort(marks.astype("f4"), kind="stable")


def name_order(names: Sequence[str]) -> np.ndarray:
    """Order the columns that hold the same. Short names come first, so x2 is before x10."""
    texts = np.array(names, str)
    return np.lexsort((texts, np.strings.str_len(texts)))

"""Notice survival rows that run from a start to a stop, which kfs would read as lives from 0."""

from collections.abc import Collection

import numpy as np

from kfs._checks.profiles import MOST_ROWS, affordable_rows, open_columns, wide_sample
from kfs._core.dataset import Dataset
from kfs._core.targets import Survival

FEWEST_LATER, CONTINUED = 10, 0.95  # intervals after the first, and the share that follow another


def start_column(data: Dataset, allowed: Collection[int] = ()) -> str | None:
    """Name the column in which each interval starts at 0, or where another row's stops."""
    if not isinstance(data.target, Survival):
        return None
    rows = np.arange(min(data.n_rows, affordable_rows(data, 200, MOST_ROWS)))
    columns, x = wide_sample(data.X, rows, open_columns(data, allowed))
    stop, every_stop = data.target.values[rows, 1], data.target.values[:, 1]
    is_before = (x <= stop[:, None]).all(axis=0) & (x >= 0).all(axis=0)
    stops, n_stops = np.unique(every_stop, return_counts=True)
    for column, start in zip(columns[is_before].tolist(), x.T[is_before], strict=True):
        starts, n_starts = np.unique(start[start > start.min()], return_counts=True)
        if len(starts) < FEWEST_LATER or np.mean(start == stop) > 1 - CONTINUED:
            continue
        at = np.searchsorted(stops, starts).clip(max=len(stops) - 1)
        n_continued = np.minimum(n_starts, n_stops[at] * (stops[at] == starts)).sum()
        if n_continued > CONTINUED * n_starts.sum():
            return data.names[column]
    return None

"""Tell the features that name subjects from those that were measured once a subject."""

import numpy as np

from kfs._checks.names import names_subjects
from kfs._checks.profiles import affordable_rows, is_whole, open_columns, wide_sample
from kfs._core.dataset import Dataset


def naming_columns(data: Dataset, groups: np.ndarray) -> list[int]:
    """They are steady within these subjects and differ between them, and are text or numbering."""
    n_rows = min(len(groups), affordable_rows(data, 100, 5000))
    rows = np.sort(np.argsort(groups, kind="stable")[:n_rows])
    _, first, subject = np.unique(groups[rows], return_index=True, return_inverse=True)
    if not 2 < len(first) < n_rows:
        return []
    columns, x = wide_sample(data.X, rows, open_columns(data))
    is_steady = (np.abs(x - x[first[subject]]) > 0).sum(axis=0) <= 0.2 * (n_rows - len(first))
    unique = {}
    for column, values in zip(columns[is_steady].tolist(), x[first].T[is_steady], strict=True):
        distinct = np.unique(values[~np.isnan(values)])
        is_named = names_subjects(data.names[column])
        if is_whole(distinct) and len(distinct) >= (3 if is_named else 0.9 * len(first)):
            unique[column] = distinct
    return [
        column
        for column, distinct in unique.items()
        if names_subjects(data.names[column])
        or data.names[column] in data.categories
        or (len(unique) <= 3 and is_numbering(distinct))
    ]


def is_numbering(distinct: np.ndarray) -> bool:
    """Tell whether these are long numbers, or a near-complete run that starts where no age does."""
    if len(distinct) < 2 or not is_whole(distinct):
        return False
    steps = np.diff(distinct)
    is_run = np.mean(steps == steps.min()) > 0.7 and not 5 < distinct[0] < 100
    return bool(is_run or np.median(distinct) >= 1000)

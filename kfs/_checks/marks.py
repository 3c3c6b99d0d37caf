"""List the values that may mark each row's subject: an id, a part of one, or a column of labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from kfs._checks.id_parts import id_cuts
from kfs._checks.names import mentions_time, names_subjects
from kfs._checks.profiles import (
    Profiles,
    affordable_rows,
    column_values,
    is_whole,
    named_columns,
    open_columns,
    wide_sample,
)
from kfs._core.dataset import Dataset

FEWEST_LEVELS = 6
NARROW = 64  # up to this many columns, each one is tried
SCREENED_ROWS, MOST_SCREENED = 1000, 4


@dataclass(frozen=True)
class Mark:
    """These values may stand for subjects."""

    name: str  # of the column, or "" for a part of an id
    source: str
    kind: Literal["id", "text", "number"]
    keys: Callable[[int], np.ndarray]  # of so many first rows: text with "", or numbers with NaN
    column: int | None = None  # if it is a feature


def candidate_marks(data: Dataset, profiles: Profiles) -> Iterator[Mark]:
    for name, annotation in sorted(data.annotations.items()):
        kind, values = annotation.kind, annotation.values
        keys, source = partial(_first, values), f"column {name!r}"
        if kind == "id":
            yield Mark(name, source, "id", keys)
            example = next(filter(None, values), "")
            for cut in id_cuts(values):
                part = f"part of {source} ({cut(example)!r} of {example!r})"
                yield Mark("", part, "id", partial(_cut_ids, values, cut))
        elif kind != "date" and is_whole(values) and not mentions_time(name):
            yield Mark(name, source, "number" if kind == "number" else "text", keys)
    for column in _screened_columns(data, profiles):
        name, keys = data.names[column], partial(column_values, data, column)
        if is_whole(keys(len(profiles))) and not mentions_time(name):
            is_text = name in data.categories
            yield Mark(name, f"column {name!r}", "text" if is_text else "number", keys, column)


def levels(keys: np.ndarray) -> np.ndarray:
    """Code the keys from 0, in order of size or of first appearance. Each gap gets its own."""
    is_text = keys.dtype.kind in "OU"
    codes, distinct = pd.factorize(
        pd.Series(keys).mask(keys == "") if is_text else keys, not is_text
    )
    return np.where(codes < 0, len(distinct) + np.cumsum(codes < 0) - 1, codes)


def _screened_columns(data: Dataset, profiles: Profiles) -> list[int]:
    """Of a wide table, return the named, and the few whose equal values best mark alike rows."""
    columns = open_columns(data)
    if len(columns) <= NARROW:
        return columns.tolist()
    named = [*named_columns(data, names_subjects), *columns[:MOST_SCREENED].tolist()]
    n_rows = min(len(profiles), affordable_rows(data, 100, SCREENED_ROWS))
    columns, x = wide_sample(data.X, np.arange(n_rows), columns)
    ordered = np.sort(x, axis=0)
    n_steps, n_ties = ((test(ordered[1:], ordered[:-1])).sum(0) for test in (np.greater, np.equal))
    repeats = (n_steps >= FEWEST_LEVELS - 1) & (n_ties > 0) & ~(ordered[::10] % 1 > 0).any(axis=0)
    repeats &= np.count_nonzero(x, axis=0) > n_rows / 2
    if not repeats.any():
        return list(dict.fromkeys(named))
    shuffled = np.random.default_rng(0).permutation(n_rows)  # or ties would be in the file's order
    columns, x = columns[repeats], x[np.ix_(shuffled, repeats)].T
    order, unit = np.argsort(x, axis=1, kind="stable"), profiles.unit[shuffled]
    steps = np.diff(np.take_along_axis(x, order, axis=1), axis=1)
    alike = (unit @ unit.T)[order[:, :-1], order[:, 1:]]
    tied, apart = ((alike * kind).sum(1) / kind.sum(1) for kind in (steps == 0, steps > 0))
    leads = (tied - apart.clip(0)) / np.sqrt(1 / n_ties[repeats] + 1 / n_steps[repeats])
    best = np.argsort(-leads, kind="stable")[:MOST_SCREENED]
    return list(dict.fromkeys([*named, *columns[best[leads[best] > 0]].tolist()]))


def _first(values: np.ndarray, n_rows: int) -> np.ndarray:
    return values[:n_rows]


def _cut_ids(ids: np.ndarray, cut: Callable[[str], str], n_rows: int) -> np.ndarray:
    return np.array([cut(text) for text in ids[:n_rows]], dtype=object)

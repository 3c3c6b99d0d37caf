"""Subjects that the table marks: by an id, by part of one, or by a column's repeated values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from kfs._checks.id_parts import id_cuts
from kfs._checks.names import names_batches, names_subjects
from kfs._checks.naming import is_numbering, is_whole
from kfs._checks.profiles import (
    SURE,
    Profiles,
    affordable_rows,
    named_columns,
    open_columns,
    wide_sample,
    z_score,
)
from kfs._core.dataset import Dataset
from kfs._core.matrix import read

FEWEST_SUBJECTS = 10  # fewer levels are sites or subtypes, unless a name or an id says otherwise
FEWEST_IN_IDS = 6
SCREENED_ROWS, MOST_SCREENED = 1000, 4


@dataclass(frozen=True)
class Mark:
    """Values that may stand for subjects."""

    source: str
    keys: Callable[[int], np.ndarray]  # of so many first rows: text with "", or numbers with NaN
    is_id: bool = False
    is_named: bool = False  # as a subject is, so that little other evidence is needed
    is_batch: bool = False
    is_measured: bool = False  # numbers that are no numbering, so that more evidence is needed


def candidate_marks(data: Dataset, profiles: Profiles) -> Iterator[Mark]:
    for name, annotation in sorted(data.annotations.items()):
        is_id, values = annotation.kind == "id", annotation.values
        keys = partial(_first, values)
        yield Mark(f"column {name!r}", keys, is_id, names_subjects(name), names_batches(name))
        for cut in id_cuts(values) if is_id else ():
            example = next(filter(None, values))
            source = f"part of column {name!r} ({cut(example)!r} of {example!r})"
            yield Mark(source, partial(_cut_ids, values, cut), is_id=True)
    for column in _screened_columns(data, profiles):
        name, keys = data.names[column], partial(column_keys, data, column)
        distinct = np.unique(np.nan_to_num(keys(len(profiles))))
        is_named = names_subjects(name) and is_whole(distinct)
        is_measured = name not in data.categories and not is_numbering(distinct)
        yield Mark(f"column {name!r}", keys, False, is_named, names_batches(name), is_measured)
    if data.target.values.ndim == 2 and data.target.values.shape[1]:
        keys = partial(_first, data.target.values[:, -1])
        yield Mark("equal values of the target", keys, is_measured=True)


def levels(keys: np.ndarray) -> np.ndarray:
    """Codes from 0, in the order of numbers or of first appearance. Each gap gets its own."""
    is_text = keys.dtype.kind in "OU"
    codes, distinct = pd.factorize(
        pd.Series(keys).mask(keys == "") if is_text else keys, not is_text
    )
    return np.where(codes < 0, len(distinct) + np.cumsum(codes < 0) - 1, codes)


def strength(mark: Mark, codes: np.ndarray, profiles: Profiles, known: np.ndarray) -> float:
    """How surely the rows of a level are one subject's, beyond the `known` subjects; or 0."""
    sizes, n_rows = np.bincount(codes), len(codes)
    fewest = 3 if mark.is_named else FEWEST_IN_IDS if mark.is_id else FEWEST_SUBJECTS
    if not fewest <= len(sizes) < n_rows or sizes.max() > n_rows / (2 if mark.is_named else 3):
        return 0.0
    if mark.is_named and len(sizes) >= FEWEST_IN_IDS:
        return np.inf
    rows, siblings, strangers = _pairs(codes, known)
    if len(rows) < 3:
        return 0.0
    within, between = profiles.likeness(rows, siblings), profiles.likeness(rows, strangers)
    lead, z = within.mean() - max(between.mean(), 0), z_score(within, between)
    agreeing, nearby = profiles.agreement(rows, siblings), profiles.agreement(rows, strangers)
    agreement, is_alike = agreeing.mean(), z > SURE and lead > 0.02
    shares_target = agreement - max(nearby.mean(), 0) > 0.25
    # Large levels, such as sites, flatter a score only if they also share the target.
    are_small = len(sizes) ** 2 >= n_rows and not mark.is_batch
    if mark.is_named:
        holds = is_alike or (shares_target and agreement > 0.9)
    elif mark.is_id:
        fixes_target = shares_target and agreement > 0.9 and z_score(agreeing, nearby) > SURE + 1
        holds = (is_alike or fixes_target) if are_small else (is_alike and agreement > 0.3)
    else:
        least_agreement, least_lead = (0.95, 0.5) if mark.is_measured else (0.6, 0.25)
        is_common = sizes[sizes > 1].sum() > 0.4 * n_rows and between.mean() < lead / 2
        is_harmful = shares_target and agreement > least_agreement
        holds = is_alike and is_common and (is_harmful or (are_small and lead > least_lead))
    return max(z, 1.0) if holds else 0.0


def _pairs(codes: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, each with another of its level that isn't known to be its subject's, and a control.

    The control is of the next level, since close values of a measurement mark alike rows too.
    """
    sizes = np.bincount(codes)
    order = np.lexsort((np.random.default_rng(0).random(len(codes)), codes))
    rows, siblings = order[:-1], order[1:]
    is_new = (codes[rows] == codes[siblings]) & (known[rows] != known[siblings])
    rows, siblings = rows[is_new], siblings[is_new]
    beside = np.where(codes[rows] + 1 < len(sizes), codes[rows] + 1, codes[rows] - 1)
    starts = np.cumsum(sizes) - sizes
    return rows, siblings, order[starts[beside] + np.arange(len(rows)) % sizes[beside]]


def _screened_columns(data: Dataset, profiles: Profiles) -> list[int]:
    """Columns named like subjects, and the few whose equal values best mark rows that are alike."""
    columns = open_columns(data)
    named = named_columns(data, names_subjects)
    n_rows = min(len(profiles), affordable_rows(data, 100, SCREENED_ROWS))
    columns, x = wide_sample(data.X, np.arange(n_rows), columns)
    ordered = np.sort(x, axis=0)
    n_steps, n_ties = ((test(ordered[1:], ordered[:-1])).sum(0) for test in (np.greater, np.equal))
    is_numbered = ~(np.floor(ordered[::10]) < ordered[::10]).any(axis=0)
    repeats = (n_steps >= 3) & (n_ties >= np.where(is_numbered, 3, n_rows / 4))
    repeats &= np.count_nonzero(x, axis=0) > n_rows / 2
    if not repeats.any():
        return named
    shuffled = np.random.default_rng(0).permutation(n_rows)  # or ties would be in the file's order
    columns, x = columns[repeats], x[np.ix_(shuffled, repeats)].T
    order, unit = np.argsort(x, axis=1, kind="stable"), profiles.unit[shuffled]
    steps = np.diff(np.take_along_axis(x, order, axis=1), axis=1)
    alike = (unit @ unit.T)[order[:, :-1], order[:, 1:]]
    tied, apart = ((alike * kind).sum(1) / kind.sum(1) for kind in (steps == 0, steps > 0))
    leads = (tied - apart.clip(0)) / np.sqrt(1 / n_ties[repeats] + 1 / n_steps[repeats])
    best = np.argsort(-leads, kind="stable")[:MOST_SCREENED]
    return list(dict.fromkeys([*named, *columns[best[leads[best] > 0]].tolist()]))


def column_keys(data: Dataset, column: int, n_rows: int) -> np.ndarray:
    return read(data.X, np.arange(n_rows), np.array([column]))[:, 0]


def _first(values: np.ndarray, n_rows: int) -> np.ndarray:
    return values[:n_rows]


def _cut_ids(ids: np.ndarray, cut: Callable[[str], str], n_rows: int) -> np.ndarray:
    return np.array([cut(text) for text in ids[:n_rows]], dtype=object)

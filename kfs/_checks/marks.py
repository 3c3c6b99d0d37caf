"""Subjects that the table marks: by an id, by part of one, or by a column's repeated values."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from kfs._checks.names import names_batches, names_subjects
from kfs._checks.profiles import (
    HELD_CELLS,
    Profiles,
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
_PART = re.compile(r"[^\W\d_]+|\d+")
_FIELD = re.compile(r"[^\W_]+")


@dataclass(frozen=True)
class Mark:
    """Values that may stand for subjects."""

    source: str
    keys: Callable[[int], np.ndarray]  # of so many first rows: text with "", or numbers with NaN
    is_id: bool = False
    is_named: bool = False  # as a subject is, so that no other evidence is needed
    is_batch: bool = False
    is_measured: bool = False  # numbers that are no numbering, so that more evidence is needed


def candidate_marks(data: Dataset, profiles: Profiles) -> Iterator[Mark]:
    for name, annotation in sorted(data.annotations.items()):
        is_id, values = annotation.kind == "id", annotation.values
        keys = partial(_first, values)
        yield Mark(f"column {name!r}", keys, is_id, names_subjects(name), names_batches(name))
        if is_id:
            yield from id_parts(name, values)
    for column in screened_columns(data, profiles):
        name, keys = data.names[column], partial(column_keys, data, column)
        distinct = np.unique(np.nan_to_num(keys(len(profiles))))
        is_named = names_subjects(name) and is_whole(distinct)
        is_measured = name not in data.categories and not _is_numbering(distinct)
        yield Mark(f"column {name!r}", keys, False, is_named, names_batches(name), is_measured)
    if data.target.values.ndim == 2 and data.target.values.shape[1]:
        keys = partial(_first, data.target.values[:, -1])
        yield Mark("equal values of the target", keys, is_measured=True)


def id_parts(name: str, ids: np.ndarray) -> Iterator[Mark]:
    """`P07_v2` gives `P07`, `v2` and so on, and `100712` gives `1007`."""
    sample = [text for text in ids[:: max(len(ids) // 200, 1)] if text]
    if not sample:
        return
    cuts: list[Callable[[str], str]] = []
    for pattern in (_FIELD, _PART):
        most = min(max(len(pattern.findall(text)) for text in sample), 7)
        spans: list[tuple[int | None, int | None]] = [(None, -1), (1, None), (-1, None)]
        spans += [(None, end) for end in range(1, most)] + [(at, at + 1) for at in range(1, most)]
        cuts += [partial(_fields, pattern, slice(*span)) for span in spans if most > 1]
    if len({text[-1] for text in ids[:2000] if text}) < 10:  # or it is a plain counter
        cuts += [lambda text: text[:-1], lambda text: text[:-2]]
    seen = {tuple(pd.factorize(np.array(sample))[0]), (0,) * len(sample)}
    spelled: set[tuple[str, ...]] = set()
    for cut in cuts:
        parts = tuple(map(cut, sample))
        pattern_of_repeats = tuple(pd.factorize(np.array(parts))[0])
        is_sampled = len(sample) < len(ids) and len(set(parts)) == len(parts)
        if parts not in spelled and (is_sampled or pattern_of_repeats not in seen):
            seen.add(pattern_of_repeats)
            spelled.add(parts)
            source = f"part of column {name!r} ({parts[0]!r} of {sample[0]!r})"
            yield Mark(source, partial(_cut_ids, ids, cut), is_id=True)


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
    if len(sizes) in (1, n_rows):
        return 0.0
    if mark.is_named and len(sizes) > 2 and 2 * sizes.max() <= n_rows:
        return np.inf
    if len(sizes) < (FEWEST_IN_IDS if mark.is_id else FEWEST_SUBJECTS) or 3 * sizes.max() > n_rows:
        return 0.0
    order = np.lexsort((np.random.default_rng(0).random(n_rows), codes))
    first, second = order[:-1], order[1:]
    is_new = (codes[first] == codes[second]) & (known[first] != known[second])
    first, second = first[is_new], second[is_new]
    if len(first) < 3:
        return 0.0
    # Close values of a measurement mark rows that are alike too, so the next level is the control.
    starts = np.cumsum(sizes) - sizes
    beside = np.where(codes[first] + 1 < len(sizes), codes[first] + 1, codes[first] - 1)
    others = order[starts[beside] + np.arange(len(first)) % sizes[beside]]
    within, between = profiles.likeness(first, second), profiles.likeness(first, others)
    lead, z = within.mean() - max(between.mean(), 0), z_score(within, between)
    agreeing, nearby = profiles.agreement(first, second), profiles.agreement(first, others)
    agreement, is_alike = agreeing.mean(), z > 4 and lead > 0.02
    shares_target = agreement - max(nearby.mean(), 0) > 0.25
    is_large = len(sizes) ** 2 < n_rows or mark.is_batch  # like sites, which do no harm alone
    if mark.is_id:
        if is_alike and (agreement > 0.3 or not is_large):
            return z
        is_sure = shares_target and agreement > 0.9 and z_score(agreeing, nearby) > 5
        return 1.0 if is_sure and not is_large else 0.0
    is_common = sizes[sizes > 1].sum() > 0.4 * n_rows and between.mean() < lead / 2
    least_agreement, least_lead = (0.95, 0.5) if mark.is_measured else (0.6, 0.25)
    is_subject = (shares_target and agreement > least_agreement) or (
        lead > least_lead and not is_large
    )
    return z if is_alike and is_common and is_subject else 0.0


def screened_columns(data: Dataset, profiles: Profiles) -> list[int]:
    """Columns named like subjects, and the few whose equal values best mark rows that are alike."""
    columns = open_columns(data)
    named = named_columns(data, names_subjects)
    n_rows = min(len(profiles), int(np.clip(HELD_CELLS // len(data.names), 100, SCREENED_ROWS)))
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


def naming_columns(data: Dataset, groups: np.ndarray) -> list[int]:
    """The columns that name these subjects. What was measured once a subject is no name."""
    n_rows = min(len(groups), int(np.clip(HELD_CELLS // len(data.names), 100, 5000)))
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
        or (len(unique) <= 3 and _is_numbering(distinct))
    ]


def column_keys(data: Dataset, column: int, n_rows: int) -> np.ndarray:
    return read(data.X, np.arange(n_rows), np.array([column]))[:, 0]


def is_whole(values: np.ndarray) -> bool:
    return not (values % 1 > 0).any()


def _is_numbering(distinct: np.ndarray) -> bool:
    """Long numbers, or a run with few holes that starts where no age does."""
    if len(distinct) < 2 or not is_whole(distinct):
        return False
    steps = np.diff(distinct)
    is_run = np.mean(steps == steps.min()) > 0.7 and not 5 < distinct[0] < 100
    return bool(is_run or np.median(distinct) >= 1000)


def _first(values: np.ndarray, n_rows: int) -> np.ndarray:
    return values[:n_rows]


def _fields(pattern: re.Pattern[str], span: slice, text: str) -> str:
    return "_".join(pattern.findall(text)[span]) or text


def _cut_ids(ids: np.ndarray, cut: Callable[[str], str], n_rows: int) -> np.ndarray:
    return np.array([cut(text) for text in ids[:n_rows]], dtype=object)

"""The rows of an outside cohort that a model has in effect already seen."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from kfs._checks.marks import candidate_marks, levels, strength
from kfs._checks.near_copies import as_points, distances, is_coarse, near_copies
from kfs._checks.profiles import (
    MOST_ROWS,
    Profiles,
    profile_columns,
    read_columns,
    scrambled,
    whitened,
)
from kfs._checks.subjects import are_classes
from kfs._core.dataset import Annotation, Dataset
from kfs._core.matrix import blocks, row_slices, sample_rows

MOST_PAIRS = 100_000_000  # of rows, that are compared one by one
FEWEST_SHARED = 4  # rows; fewer may have been clustered with strangers


def shared_rows(training: Dataset, cohort: Dataset) -> np.ndarray:
    """Whether each row of the cohort repeats a training row, or is of a training subject."""
    return repeated_rows(training, cohort) | shared_subjects(training, cohort)


def repeated_rows(training: Dataset, cohort: Dataset) -> np.ndarray:
    columns = np.setdiff1d(_filled_columns(cohort), training.excluded)
    if not len(columns):
        return np.zeros(cohort.n_rows, bool)
    seen = _row_hashes(training, columns)
    rows = sample_rows(training.n_rows, 500, np.random.default_rng(0))
    sample = read_columns(training.X, rows, profile_columns(training, columns))
    if is_coarse(sample, training.n_rows) and len(np.unique(seen)) < len(seen):
        return np.zeros(cohort.n_rows, bool)  # strangers have equal rows
    return np.isin(_row_hashes(cohort, columns), seen)


def shared_subjects(training: Dataset, cohort: Dataset) -> np.ndarray:
    """Found as in training, in the two tables taken together."""
    if training.groups is not None and cohort.groups is not None:
        return np.isin(cohort.groups, training.groups)
    n_training, n_cohort = (min(each.n_rows, MOST_ROWS // 2) for each in (training, cohort))
    both, found = _stacked(training, cohort, n_training, n_cohort), np.zeros(cohort.n_rows, bool)
    if not both.names:
        return found
    profiles = Profiles.of(both)
    for mark in candidate_marks(both, profiles):
        codes = levels(mark.keys(both.n_rows))
        # A few shared subjects show no pattern but across the files.
        is_rare = np.bincount(codes).max() <= 4 and not mark.is_measured
        is_subject = strength(mark, codes, profiles, np.arange(both.n_rows)) > 0
        least = 3 if is_subject or mark.is_id else 4
        if (is_subject or is_rare) and _likeness_across(codes, n_training, profiles) > least:
            found[:n_cohort] |= np.isin(codes[n_training:], codes[:n_training])
    if found.any():
        return found
    if (groups := near_copies(profiles)) is not None and not are_classes(both, groups):
        found[:n_cohort] = np.isin(groups[n_training:], groups[:n_training])
    if found.sum() < FEWEST_SHARED and n_training * n_cohort <= MOST_PAIRS:
        found[:n_cohort] = _has_near_copy(profiles, n_training)
    return found


def _likeness_across(codes: np.ndarray, n_training: int, profiles: Profiles) -> float:
    """Of rows with equal ids, in standard errors. Each file may number its subjects from 1."""
    row_of = np.full(codes.max() + 1, -1)
    row_of[codes[:n_training]] = np.arange(n_training)
    rows = n_training + np.flatnonzero(row_of[codes[n_training:]] >= 0)
    if not len(rows):
        return 0.0
    rng, count = np.random.default_rng(0), 500
    strangers = profiles.likeness(rng.choice(rows, count), rng.integers(n_training, size=count))
    rows = rows[np.unique(codes[rows], return_index=True)[1]]
    alike = profiles.likeness(rows, row_of[codes[rows]])
    return float((alike.mean() - strangers.mean()) * np.sqrt(len(rows)) / (strangers.std() or 1))


def _has_near_copy(profiles: Profiles, n_training: int) -> np.ndarray:
    """For a few shared rows: each is far nearer to a training row than any two of those are."""
    found = np.zeros(len(profiles) - n_training, bool)
    if n_training < 30 or is_coarse(profiles.z, len(profiles)):
        return found
    training, cohort = np.split(as_points(whitened(profiles.z)), [n_training])

    def nearness(some: np.ndarray, skipped: int) -> np.ndarray:
        at = [skipped, skipped + 9]
        first, tenth = np.partition(distances(some, training), at, axis=1)[:, at].T
        return np.log(tenth / first)

    least = max(1.5 * nearness(training[:1000], 1).max(), 0.6)
    for part in row_slices(len(found), n_training):
        found[part] = nearness(cohort[part], 0) > least
    return found


def _stacked(training: Dataset, cohort: Dataset, n_training: int, n_cohort: int) -> Dataset:
    """The first rows of both, in the columns that describe a row or may name its subject."""
    filled = _filled_columns(cohort)
    columns = np.union1d(
        profile_columns(training, filled), np.intersect1d(training.excluded, filled)
    )
    parts = ((training, n_training), (cohort, n_cohort))
    annotations = {
        name: Annotation(
            own.kind, np.concatenate([d.annotations[name].values[:n] for d, n in parts])
        )
        for name, own in training.annotations.items()
        if own.kind != "category"
        and name in cohort.annotations
        and cohort.annotations[name].kind == own.kind
    }
    return Dataset(
        np.concatenate([read_columns(d.X, np.arange(n), columns.astype(int)) for d, n in parts]),
        tuple(training.names[column] for column in columns.astype(int)),
        replace(cohort.target, values=np.concatenate([d.target.values[:n] for d, n in parts])),
        training.categories,
        annotations=annotations,
    )


def _filled_columns(cohort: Dataset) -> np.ndarray:
    return np.flatnonzero(~np.isin(cohort.names, getattr(cohort, "absent", ())))


def _row_hashes(data: Dataset, columns: np.ndarray) -> np.ndarray:
    """One number a row, which is the same whether the table is dense, sparse or streamed."""
    factors = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64) * 2 + 1
    hashes = []
    for block in blocks(data.X, np.arange(data.n_rows), columns):
        if isinstance(block, np.ndarray):
            hashes.append(scrambled(block) @ factors)
        else:
            parts = scrambled(block.data), block.indices, block.indptr
            hashes.append(sparse.csr_array(parts, block.shape) @ factors)
    return np.concatenate(hashes)

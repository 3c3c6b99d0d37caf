"""Find the rows of an outside cohort that a model has in effect already seen."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from kfs._checks.marks import candidate_marks
from kfs._checks.near_copies import as_points, distances, is_coarse, near_copies
from kfs._checks.profiles import (
    MOST_ROWS,
    SURE,
    Profiles,
    profile_columns,
    read_columns,
    scrambled,
    whitened,
)
from kfs._checks.signs import WIDE, Layout, Marked, Sign
from kfs._checks.subjects import are_classes
from kfs._core.dataset import Annotation, Dataset
from kfs._core.matrix import blocks, row_slices

MOST_PAIRS = 100_000_000  # of rows, that are compared one by one
BANDS, ROWS_A_BAND, RARE_COLUMNS = 10, 200, 32  # of rows whose values are about as rare
MEASURED = 10  # a column with more values is a measurement
FEWEST_SHARED = 4  # rows; fewer may have been clustered with strangers


def repeated_rows(training: Dataset, cohort: Dataset) -> np.ndarray:
    """Mask the cohort's rows that equal a training row, where chance doesn't explain that.

    Strangers share common values. How often they do shows among the training rows themselves, so
    rows are compared with those whose values are about as common.
    """
    columns = np.setdiff1d(_filled_columns(cohort), training.excluded)
    if not len(columns):
        return np.zeros(cohort.n_rows, bool)
    seen, new = _row_hashes(training, columns), _row_hashes(cohort, columns)
    if not (is_equal := np.isin(new, seen)).any():
        return is_equal
    _, which, counts = np.unique(seen, return_inverse=True, return_counts=True)
    own, theirs, is_crowded = _rarity_bands(training, cohort, profile_columns(training, columns))
    n_own, n_twins = (np.bincount(own, each, BANDS) for each in (None, counts[which] > 1))
    n_new, n_equal = (np.bincount(theirs, each, BANDS) for each in (None, is_equal))
    expected = n_new * (n_twins + is_crowded) / n_own.clip(1)
    is_repeated = is_equal & (n_equal > 2 * expected + 3 * np.sqrt(expected))[theirs]
    return is_equal if is_repeated.any() and is_equal.all() else is_repeated


def shared_subjects(training: Dataset, cohort: Dataset) -> np.ndarray:
    """Mask the cohort's rows of training subjects, as the two tables together show those."""
    if training.groups is not None and cohort.groups is not None:
        return np.isin(cohort.groups, training.groups)
    n_training, n_cohort = (min(each.n_rows, MOST_ROWS // 2) for each in (training, cohort))
    both, found = _stacked(training, cohort, n_training, n_cohort), np.zeros(cohort.n_rows, bool)
    if not both.names:
        return found
    profiles = Profiles.of(both)
    layout = Layout(both, profiles)
    for mark in candidate_marks(both, profiles):
        marked = Marked(mark, layout)
        # A few shared subjects show no pattern but across the files.
        is_rare = np.bincount(marked.codes).max() <= 4 and marked.is_label
        is_id = marked.sign > Sign.NONE or (is_rare and mark.kind == "id")
        if is_id or (is_rare and profiles.z.shape[1] >= WIDE):
            codes = marked.codes
            if _likeness_across(codes, n_training, profiles) > SURE - is_id:
                found[:n_cohort] |= np.isin(codes[n_training:], codes[:n_training])
    # Rows that are merely close are strangers, unless many measurements agree.
    is_measured = np.count_nonzero(np.diff(np.sort(profiles.z, axis=0), axis=0), axis=0) >= MEASURED
    if found.any() or is_measured.sum() < WIDE:
        return found
    if (groups := near_copies(profiles)) is not None and not are_classes(both, groups):
        found[:n_cohort] = np.isin(groups[n_training:], groups[:n_training])
    if found.sum() < FEWEST_SHARED and n_training * n_cohort <= MOST_PAIRS:
        found[:n_cohort] = _has_near_copy(profiles, n_training)
    return found


def _rarity_bands(
    training: Dataset, cohort: Dataset, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Give each row of the two a band from 0, by how rare its values are.

    Also say whether there are so few possible rows that strangers may be equal in any band.
    """
    columns = columns[:RARE_COLUMNS]
    own, theirs = (read_columns(d.X, np.arange(d.n_rows), columns) for d in (training, cohort))
    rarity = np.zeros(len(own) + len(theirs))
    for values in np.r_[own, theirs].T:
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        rarity -= np.log(counts[codes])
    n_bands = np.clip(len(own) // ROWS_A_BAND, 1, BANDS)
    edges = np.quantile(rarity[: len(own)], np.arange(1, n_bands) / n_bands)
    bands = np.searchsorted(edges, rarity)
    return bands[: len(own)], bands[len(own) :], is_coarse(own, len(own))


def _likeness_across(codes: np.ndarray, n_training: int, profiles: Profiles) -> float:
    """Say by how many standard errors rows with equal ids are alike. Each file may count from 1."""
    rng, count = np.random.default_rng(0), 500
    row_of, shuffled = np.full(codes.max() + 1, -1), rng.permutation(n_training)
    row_of[codes[shuffled]] = shuffled
    rows = rng.permutation(n_training + np.flatnonzero(row_of[codes[n_training:]] >= 0))
    if not len(rows):
        return 0.0
    strangers = profiles.likeness(rng.choice(rows, count), rng.integers(n_training, size=count))
    rows = rows[np.unique(codes[rows], return_index=True)[1]]
    alike = profiles.likeness(rows, row_of[codes[rows]])
    return float((alike.mean() - strangers.mean()) * np.sqrt(len(rows)) / (strangers.std() or 1))


def _has_near_copy(profiles: Profiles, n_training: int) -> np.ndarray:
    """Find a few shared rows, each far nearer to a training row than any two of those are."""
    found = np.zeros(len(profiles) - n_training, bool)
    if n_training < 30 or is_coarse(profiles.x, len(profiles)):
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
    """Return the first rows of both, in the columns that describe a row or may name its subject."""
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
    """Return one number a row, which is the same whether the table is dense, sparse or streamed."""
    factors = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64) * 2 + 1
    hashes = []
    for block in blocks(data.X, np.arange(data.n_rows), columns):
        if isinstance(block, np.ndarray):
            hashes.append(scrambled(block) @ factors)
        else:
            parts = scrambled(block.data), block.indices, block.indptr
            hashes.append(sparse.csr_array(parts, block.shape) @ factors)
    return np.concatenate(hashes)

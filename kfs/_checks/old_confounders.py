"""Things beside the columns that predict the target: a batch, an age, the depth of sequencing."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from kfs._core.dataset import Dataset
from kfs._core.errors import listing
from kfs._core.matrix import blocks, sample_rows
from kfs._core.targets import Reconstruction
from kfs._evidence.association import association

LEVEL = 0.005  # shared among the columns that are tested
WORTH_SAYING = 0.04  # of the target's variance
MOST_ROWS, MOST_CELLS, MOST_LEVELS = 5000, 5_000_000, 200
UNEVEN_DEPTH = 2.0  # of the deep rows' totals to the shallow ones'
FEWEST_COUNTS = 10  # columns; a few whole numbers are no table of counts


def confounder_warnings(data: Dataset, unused: Mapping[str, tuple[np.ndarray, bool]]) -> list[str]:
    """`unused` maps a name to a value for each row, and whether those are codes of categories."""
    rows = sample_rows(data.n_rows, MOST_ROWS, np.random.default_rng(0))
    found = [
        name
        for name, (values, is_text) in unused.items()
        if _predicts(data, rows, _inputs(values[rows], is_text), LEVEL / len(unused))
    ]
    message = (
        f"{listing(found, 10)} {'predicts' if len(found) == 1 else 'predict'} the target, and "
        "the panel may only reflect that. To see what it adds, name a batch, age or the like "
        f"with --covariates {','.join(found[:3])}. Leave out what merely follows from the target."
    )
    return [message] if found else []


def depth_warnings(data: Dataset, covariates: tuple[int, ...] = ()) -> list[str]:
    is_number = ~np.isin(data.names, list(data.categories))
    columns = np.setdiff1d(np.flatnonzero(is_number), covariates)
    if data.counted or len(columns) < FEWEST_COUNTS:
        return []
    most = int(np.clip(MOST_CELLS // len(columns), 300, MOST_ROWS))
    rows = sample_rows(data.n_rows, most, np.random.default_rng(0))
    totals, largest = [], np.zeros(len(columns))
    for block in blocks(data.X, rows, columns):
        counts = sparse.csr_array(np.nan_to_num(block)) if isinstance(block, np.ndarray) else block
        if (counts.data < 0).any() or (counts.data % 1 > 0).any():
            return []
        totals.append(counts.sum(axis=1))
        largest = np.fmax(largest, counts.max(axis=0).toarray().ravel())
    # Pixels, ratings and genotypes are whole numbers too, but many columns reach one ceiling.
    if np.count_nonzero(largest == largest.max()) > max(2, 0.02 * len(columns)):
        return []
    if isinstance(data.target, Reconstruction):
        shallow, deep = np.percentile(np.concatenate(totals), [10, 90])
        message = (
            "The columns look like counts, and the rows' totals differ widely, so the score may "
            "mostly be the depth of sequencing. Add --counts, which takes log counts per million."
        )
        return [message] if deep > UNEVEN_DEPTH * shallow else []
    message = (
        "The columns look like counts, and a row's total predicts the target, so the panel may "
        "only measure the depth of sequencing. Add --counts, which takes log counts per million."
    )
    return [message] if _predicts(data, rows, _inputs(np.concatenate(totals), False), LEVEL) else []


def _inputs(values: np.ndarray, is_text: bool) -> np.ndarray:
    if is_text or len(np.unique(values)) <= 10:  # a batch may be numbered
        _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        return (codes[:, None] == np.argsort(-counts, kind="stable")[:MOST_LEVELS]).astype(float)
    ranks = rankdata(values, nan_policy="omit")
    ranks = np.nan_to_num(ranks / np.nanmax(ranks) - 0.5)
    return np.c_[ranks, np.abs(ranks)]


def _predicts(data: Dataset, rows: np.ndarray, x: np.ndarray, level: float) -> bool:
    y = data.target.as_numbers(data.target.encode(rows).y)
    n_subjects = None if data.groups is None else len(np.unique(data.groups[rows]))
    found = association(x, y, n_subjects=n_subjects)
    return found.p_value < level and found.explained > WORTH_SAYING

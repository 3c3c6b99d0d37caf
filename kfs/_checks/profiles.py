"""Turn a bounded part of the table into rows that can be compared."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.special import ndtri

from kfs._core.dataset import Dataset, Matrix
from kfs._core.matrix import read, sample_rows
from kfs._core.targets import Target

MOST_ROWS = 100_000  # the first ones, so that neighbours in the file stay neighbours
SAMPLE_CELLS = 4_000_000
PROFILE_CELLS, PROFILE_WIDTH = 150_000, (64, 1000)
MOST_COMPONENTS = 30
SURE = 4  # standard errors


def affordable_rows(data: Dataset, least: int, most: int, cells: int = SAMPLE_CELLS) -> int:
    """Return how many rows to sample, when all the columns are read."""
    return int(np.clip(cells // len(data.names), least, most))


def wide_sample(X: Matrix, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return these columns and their values, less the emptiest where a sparse table has too
    many.
    """
    if isinstance(X, sparse.csr_array):
        filled = np.bincount(X[rows].indices, minlength=X.shape[1])[columns]
        descending, most = np.sort(filled[filled > 0])[::-1], 2 * SAMPLE_CELLS // len(rows)
        columns = columns[filled > (descending[most] if most < len(descending) else 0)]
    if not len(columns):
        return columns, np.empty((len(rows), 0))
    return columns, read(X, rows, columns)


def open_columns(data: Dataset, closed: Collection[int] = ()) -> np.ndarray:
    return np.delete(np.arange(len(data.names)), np.array([*data.excluded, *closed], int))


def named_columns(data: Dataset, is_meant: Callable[[str], bool]) -> list[int]:
    """Names such as `sample_1` to `sample_500` only number the features, and are passed over."""
    named = [at for at, name in enumerate(data.names) if not name[-1:].isdigit() and is_meant(name)]
    return [column for column in named if column not in data.excluded]


def profile_columns(data: Dataset, among: np.ndarray | None = None) -> np.ndarray:
    """Return a sample of the columns that vary, drawn by their values so that their order
    is moot.
    """
    rng, n_rows = np.random.default_rng(0), min(data.n_rows, MOST_ROWS)
    rows = sample_rows(n_rows, 100, rng)
    columns, x = wide_sample(data.X, rows, open_columns(data) if among is None else among)
    ordered = np.sort(x, axis=0)
    variety = (ordered[1:] > ordered[:-1]).sum(axis=0)
    unusual = (np.abs(x - ordered[len(x) // 2]) > 0).mean(axis=0)
    hashes = rng.integers(2**63, size=len(x), dtype=np.uint64) @ scrambled(x)
    order = np.lexsort((hashes, -np.minimum(unusual, 0.25), variety == 0))
    return columns[order[: int(np.clip(PROFILE_CELLS // n_rows, *PROFILE_WIDTH))]]


def scrambled(values: np.ndarray) -> np.ndarray:
    """Zero stays zero. Rounding to float32 hides the last digits, which saving may change."""
    with np.errstate(over="ignore"):
        rounded = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)
    bits = rounded.view(np.uint32).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))


def read_columns(X: Matrix, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Work like `read`, with the columns in any order."""
    if not len(columns):
        return np.empty((len(rows), 0))
    return read(X, rows, np.sort(columns))[:, np.argsort(np.argsort(columns))]


def column_values(data: Dataset, column: int, n_rows: int) -> np.ndarray:
    return read(data.X, np.arange(n_rows), np.array([column]))[:, 0]


def is_whole(values: np.ndarray) -> bool:
    return not (values % 1 > 0).any()


def ranks(x: np.ndarray) -> np.ndarray:
    """Return each column's mid-ranks, between 0 and 1. A gap is 0.5."""
    x = np.ascontiguousarray(x.T)
    order = np.argsort(x, axis=1)
    ordered = np.take_along_axis(x, order, axis=1)
    is_first = np.ones(x.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_first)
    sizes = np.diff(starts, append=x.size)
    middles = np.repeat(starts % x.shape[1] + sizes / 2, sizes).reshape(x.shape)
    is_gap = np.isnan(ordered)
    middles /= np.maximum((~is_gap).sum(axis=1, keepdims=True), 1)
    found = np.empty(x.shape, "f4")
    np.put_along_axis(found, order, np.where(is_gap, 0.5, middles), axis=1)
    return found.T


def standardised(x: np.ndarray) -> np.ndarray:
    """Leave out the columns that are constant."""
    x = x - x.mean(axis=0)
    spread = np.sqrt(np.square(x).mean(axis=0))
    return np.ascontiguousarray(x[:, spread > 1e-4] / spread[spread > 1e-4], "f4")


def target_scores(target: Target, rows: np.ndarray) -> np.ndarray:
    """Return the target as standardised columns: indicators of classes, or normal scores."""
    values = target.values[rows]
    if values.ndim == 1:
        return standardised((values[:, None] == np.unique(values)).astype("f4"))
    return standardised(ndtri(ranks(values.astype(float))))


def without(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Take out the smooth effect of the standardised columns `y`."""
    if not y.shape[1] or 4 * y.shape[1] > len(y):
        return z
    curves = np.c_[y, y**2, y**3] if 30 * y.shape[1] <= len(y) else y
    vectors, sizes, _ = np.linalg.svd(standardised(curves), full_matrices=False)
    basis = vectors[:, sizes > 1e-3 * sizes[0]]
    return z - basis @ (basis.T @ z)


def whitened(z: np.ndarray) -> np.ndarray:
    """Cut the strongest components down to the next, so that subtypes and
    trends fade.
    """
    n_cut = min(z.shape[1] // 4, len(z) // 12, MOST_COMPONENTS)
    if not n_cut:
        return z
    tall = z if len(z) >= z.shape[1] else z.T
    width = tall.shape[1]
    variances, axes = eigh(tall.T @ tall, subset_by_index=(width - n_cut - 1, width - 1))
    if variances[0] < 1e-5 * variances[-1]:  # what is left is rounding
        return z
    flat = tall - (tall @ axes * (1 - np.sqrt(variances[0] / variances))) @ axes.T
    return np.ascontiguousarray(flat if tall is z else flat.T)


def directions(z: np.ndarray) -> np.ndarray:
    """Return rows of length 1, whose products are their likeness: 1 for copies, about 0 for
    strangers.
    """
    return z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-6)


@dataclass(frozen=True)
class Profiles:
    """These are the first rows of a table."""

    columns: np.ndarray  # a sample of the table's
    x: np.ndarray  # their values, as they are
    y: np.ndarray  # `target_scores`

    @classmethod
    def of(cls, data: Dataset) -> "Profiles":
        rows = np.arange(min(data.n_rows, MOST_ROWS))
        columns = profile_columns(data)
        return cls(columns, read_columns(data.X, rows, columns), target_scores(data.target, rows))

    def take(self, rows: np.ndarray) -> "Profiles":
        return Profiles(self.columns, self.x[rows], self.y[rows])

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def z(self) -> np.ndarray:
        return standardised(ranks(self.x))

    @cached_property
    def residuals(self) -> np.ndarray:
        """With the target's effect left in, the rows of a class would look like one subject's."""
        return without(self.z, self.y)

    @cached_property
    def unit(self) -> np.ndarray:
        return directions(whitened(self.residuals))

    def likeness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("ij,ij->i", self.unit[first], self.unit[second])

    def agreement(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Score the targets of pairs of rows: 1 if they are equal, and 0 on average by chance."""
        return 1 - np.square(self.y[first] - self.y[second]).sum(axis=1) / max(
            2 * self.y.shape[1], 1
        )


def z_score(values: np.ndarray, others: np.ndarray) -> float:
    """Return the number of standard errors by which the first mean is the higher."""
    if min(len(values), len(others)) < 2:
        return 0.0
    variance = max(values.var(), others.var()) * (1 / len(values) + 1 / len(others))
    return float((values.mean() - others.mean()) / np.sqrt(variance + 1e-9))

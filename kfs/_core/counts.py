"""Log counts per million take the depth of sequencing out of a row."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from scipy import sparse

from kfs._core.dataset import Dataset, Matrix, Stream
from kfs._core.errors import InputError
from kfs._core.matrix import blocks

TOTAL = "total_counts"  # the name of the model's last input
MILLION = 1e6
EMPTY_ROW = 1e-9  # added to a total, so that a row of zeros stays zeros

_Data = TypeVar("_Data", bound=Dataset)


def log_per_million(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.log1p(counts / (totals + EMPTY_ROW) * MILLION)


def as_counts(data: _Data, covariates: Iterable[int]) -> _Data:
    """Normalise every column but text and covariates. No row learns from another."""
    is_count = ~np.isin(data.names, list(data.categories))
    is_count[list(covariates)] = False
    if TOTAL in data.names:
        raise InputError(f"A model of counts adds the input {TOTAL!r}. Drop or rename that column.")
    if is_count.sum() < 2:
        raise InputError("Counts per million need at least two columns of numbers.")
    columns = np.flatnonzero(is_count)
    totals = row_totals(data.X, columns, [data.names[column] for column in columns])
    X: Matrix
    if isinstance(data.X, np.ndarray):
        X = _normalised(data.X, totals, is_count)
    elif isinstance(data.X, sparse.csr_array):
        logs = log_per_million(data.X.data, totals.repeat(np.diff(data.X.indptr)))
        values = np.where(is_count[data.X.indices], logs, data.X.data).astype(data.X.dtype)
        X = sparse.csr_array((values, data.X.indices, data.X.indptr), data.X.shape)
    else:
        X = _NormalisedStream(data.X, totals, is_count)
    return replace(data, X=X, counted=tuple(columns.tolist()), totals=totals)


def row_totals(X: Matrix, columns: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Sum each row over these columns, which have these names. A gap adds nothing."""
    totals = []
    for block in blocks(X, np.arange(X.shape[0]), columns):
        if len(negative := (block < 0).nonzero()[1]):
            raise InputError(
                f"Column {names[negative[0]]!r} has a negative value, so it can't hold "
                "counts. Give raw counts, and name any other measurement as a covariate."
            )
        if isinstance(block, np.ndarray):
            totals.append(np.nansum(block, axis=1, dtype=float))
        else:
            parts = np.nan_to_num(block.data.astype(float)), block.indices, block.indptr
            totals.append(sparse.csr_array(parts, block.shape).sum(axis=1))
    return np.concatenate(totals)


def _normalised(block: np.ndarray, totals: np.ndarray, is_count: np.ndarray) -> np.ndarray:
    logs = log_per_million(block, totals[:, None].astype(np.result_type(block, np.float32)))
    logs[:, ~is_count] = block[:, ~is_count]
    return logs


@dataclass(frozen=True)
class _NormalisedStream:
    raw: Stream
    totals: np.ndarray
    is_count: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.raw.shape

    def blocks(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        start = 0
        for block in self.raw.blocks(columns):
            yield _normalised(
                block, self.totals[start : start + len(block)], self.is_count[columns]
            )
            start += len(block)

    def portable(self) -> "_NormalisedStream":
        return replace(self, raw=self.raw.portable())

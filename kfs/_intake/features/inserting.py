"""Put a few dense columns into a dense, sparse or streamed matrix."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from kfs._core.dataset import Matrix, Stream
from kfs._core.matrix import dense_blocks


def inserted(X: Any, columns: Mapping[int, np.ndarray], has_codes: bool = False) -> Any:
    """Return `X` with each of `columns` at its position in the result.

    Training takes a sparse matrix for numbers, so one that gains codes of categories is streamed.
    """
    if not columns:
        return X
    is_new = np.isin(np.arange(X.shape[1] + len(columns)), list(columns))
    new = np.column_stack([columns[position] for position in sorted(columns)])
    if isinstance(X, np.ndarray):
        return _merged(X, new, is_new)
    if sparse.issparse(X) and not has_codes:
        both = sparse.hstack([X, sparse.csr_array(new.astype(X.dtype))], format="csr")
        return both[:, np.argsort(np.argsort(is_new, kind="stable"))].sorted_indices()
    return InsertedStream(X, new, is_new)


@dataclass(frozen=True)
class InsertedStream:
    old: Matrix
    new: np.ndarray
    is_new: np.ndarray  # for each column of the whole

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.new), len(self.is_new)

    def blocks(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        is_new, n_new_before = self.is_new[columns], np.cumsum(self.is_new)[columns]
        new = self.new[:, n_new_before[is_new] - 1]
        if is_new.all():
            yield new
            return
        start, old_columns = 0, (columns - n_new_before)[~is_new]
        for old in dense_blocks(self.old, np.arange(len(new)), old_columns):
            yield _merged(old.astype(np.float64, copy=False), new[start : start + len(old)], is_new)
            start += len(old)

    def portable(self) -> "InsertedStream":
        return replace(self, old=self.old.portable()) if isinstance(self.old, Stream) else self


def _merged(old: np.ndarray, new: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    whole = np.empty((len(old), len(is_new)), old.dtype)
    whole[:, ~is_new], whole[:, is_new] = old, new
    return whole

"""An outside test cohort, and how it differs from the training rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.matrix import blocks


@dataclass(frozen=True, kw_only=True)
class Cohort(Dataset):
    """It has the columns of training. Those that its file lacks are empty."""

    source: str
    absent: tuple[str, ...]

    def require(self, names: Iterable[str]) -> None:
        """Refuse the cohort if it lacks one of these columns."""
        if missing := sorted(set(names).intersection(self.absent)):
            raise InputError(
                f"{self.source} lacks {len(missing):,} of the selected columns: "
                f"{listing(missing, 20)}. Add them to it, or leave out --test."
            )

    def overlap_warnings(self, training: Dataset) -> list[str]:
        columns = np.flatnonzero(~np.isin(self.names, self.absent))
        seen = _row_hashes(training, columns)
        n_repeats = int(np.isin(_row_hashes(self, columns), seen).sum())
        message = (
            f"{n_repeats:,} of the {self.n_rows:,} rows in {self.source} repeat training rows. "
            "The model has seen those, so they flatter the test score."
        )
        if len(np.unique(seen)) < 0.9 * len(seen):
            message += " Training rows repeat each other too, so some may be alike by chance."
        return [message] if n_repeats else []


def _row_hashes(data: Dataset, columns: np.ndarray) -> np.ndarray:
    """One number a row, which is the same whether the table is dense, sparse or streamed."""
    factors = np.random.default_rng(0).integers(2**63, size=len(columns), dtype=np.uint64) * 2 + 1
    hashes = []
    for block in blocks(data.X, np.arange(data.n_rows), columns):
        if isinstance(block, np.ndarray):
            hashes.append(_scrambled(block) @ factors)
        else:
            parts = _scrambled(block.data), block.indices, block.indptr
            hashes.append(sparse.csr_array(parts, block.shape) @ factors)
    return np.concatenate(hashes)


def _scrambled(values: np.ndarray) -> np.ndarray:
    """Zero stays zero. Rounding to float32 hides the last digits, which saving may change."""
    with np.errstate(over="ignore"):
        rounded = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float32)
    bits = rounded.view(np.uint32).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))

"""How raw columns become a network's inputs: filling, scaling and one-hot coding."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

NUMERIC = -1


@dataclass(frozen=True)
class Schema:
    """One entry for each input, that is, each row of the first kernel.

    A numeric column has one input and a text column one for each level. An input is
    `clip((value - mean) * gain)`, and 0 for a gap, which fills the gap with the mean.
    """

    column: np.ndarray  # ascending positions in the table
    level: np.ndarray  # the code that this input stands for, or NUMERIC
    mean: np.ndarray
    gain: np.ndarray  # 1 / standard deviation; 0 where the training rows didn't vary
    clip: float

    @cached_property
    def columns(self) -> np.ndarray:
        """The table's columns that these inputs read."""
        return np.unique(self.column)

    @cached_property
    def varying(self) -> np.ndarray:
        """The columns that weren't constant in the training rows."""
        return np.unique(self.column[self.gain > 0])

    @cached_property
    def source(self) -> np.ndarray:
        """For each input, its column's position within `columns`."""
        return np.unique(self.column, return_inverse=True)[1]

    def take(self, inputs: np.ndarray) -> "Schema":
        return replace(
            self,
            column=self.column[inputs],
            level=self.level[inputs],
            mean=self.mean[inputs],
            gain=self.gain[inputs],
        )

    def encode(self, raw: np.ndarray) -> np.ndarray:
        """Turn raw values of `columns` into inputs, in the precision that they came in."""
        coded = self.level != NUMERIC
        if coded.any():
            raw = raw[:, self.source]
            raw[:, coded] = np.where(
                np.isnan(raw[:, coded]), np.nan, raw[:, coded] == self.level[coded]
            )
        return self._standardise(raw, slice(None))

    def encode_sparse(self, raw: sparse.csr_array, function: np.ufunc) -> sparse.csr_array:
        """`function` of the inputs of numeric columns, less what it gives for a raw zero."""
        at_zero = function(self._standardise(np.zeros(len(self.mean)), slice(None)))
        values = function(self._standardise(raw.data, raw.indices)) - at_zero[raw.indices]
        return sparse.csr_array((values, raw.indices, raw.indptr), shape=raw.shape)

    def _standardise(self, values: np.ndarray, inputs: slice | np.ndarray) -> np.ndarray:
        scaled = values - self.mean[inputs].astype(values.dtype)
        scaled *= self.gain[inputs].astype(values.dtype)
        np.copyto(scaled, 0, where=np.isnan(scaled))
        return np.clip(scaled, -self.clip, self.clip, out=scaled)

"""A schema turns raw columns into a network's inputs, by filling, scaling and one-hot coding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from kfs._core.dataset import Matrix
from kfs._core.matrix import dense_blocks, row_slices

NUMERIC, GAP = -1, -2
UNLIMITED = 1e30  # finite, so that JSON and C can spell it


@dataclass(frozen=True)
class Schema:
    """Hold one entry for each input, that is, each row of the first kernel.

    An input is `clip((value - mean) * gain)`, and 0 for a gap. Its value is its column's number,
    or 1 where the column has a given level, or 1 where it has a gap. A column may have several.
    """

    column: np.ndarray  # ascending positions in the table
    level: np.ndarray  # the code that this input stands for, or NUMERIC, or GAP
    mean: np.ndarray
    gain: np.ndarray  # 0 where the training rows didn't vary
    clip: float | np.ndarray  # one limit for all, or a row of lower limits and a row of upper

    @cached_property
    def limits(self) -> np.ndarray:
        """Return `clip` as a lower and an upper limit for each input."""
        both = self.clip if np.ndim(self.clip) else self.clip * np.array([[-1], [1]])
        return np.broadcast_to(both, (2, len(self.column))).clip(-UNLIMITED, UNLIMITED)

    @cached_property
    def columns(self) -> np.ndarray:
        """Return the table's columns that these inputs read."""
        return np.unique(self.column)

    @cached_property
    def varying(self) -> np.ndarray:
        """Return the columns that weren't constant in the training rows."""
        return np.unique(self.column[self.gain > 0])

    @cached_property
    def source(self) -> np.ndarray:
        """Return, for each input, its column's position within `columns`."""
        return np.unique(self.column, return_inverse=True)[1]

    @classmethod
    def joined(cls, parts: Sequence["Schema"]) -> tuple["Schema", np.ndarray]:
        """Return all their inputs, column by column, and where each stood in the parts laid end to
        end.
        """
        fields = zip(*((p.column, p.level, p.mean, p.gain, p.limits) for p in parts), strict=True)
        whole = cls(*map(np.hstack, fields))
        order = np.argsort(whole.column, kind="stable")
        return whole.take(order), order

    def take(self, inputs: np.ndarray) -> "Schema":
        column, level, mean, gain = (
            part[inputs] for part in (self.column, self.level, self.mean, self.gain)
        )
        clip = self.limits[:, inputs] if np.ndim(self.clip) else self.clip
        return Schema(column, level, mean, gain, clip)

    def scaled(self, factors: np.ndarray | float) -> "Schema":
        return replace(self, gain=self.gain * factors, clip=self.limits * factors)

    def encode(self, raw: np.ndarray) -> np.ndarray:
        """Turn raw values of `columns` into inputs, in the precision that they came in."""
        coded = self.level != NUMERIC
        if coded.any() or not np.array_equal(self.source, np.arange(len(self.column))):
            raw = raw[:, self.source]
            codes, level = raw[:, coded], self.level[coded]
            is_gap = np.isnan(codes)
            raw[:, coded] = np.where(level == GAP, is_gap, np.where(is_gap, np.nan, codes == level))
        return self._standardise(raw, slice(None))

    def encoded_blocks(self, X: Matrix, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Return the inputs of these rows, in blocks that stay small however many levels
        there are.
        """
        for raw in dense_blocks(X, rows, self.columns):
            yield from (self.encode(raw[part]) for part in row_slices(len(raw), len(self.column)))

    def encode_sparse(self, raw: sparse.csr_array, function: np.ufunc) -> sparse.csr_array:
        """Return `function` of the inputs of numeric columns, less what it gives for a raw zero."""
        at_zero = function(self._standardise(np.zeros(len(self.mean)), slice(None)))
        values = function(self._standardise(raw.data, raw.indices)) - at_zero[raw.indices]
        return sparse.csr_array((values, raw.indices, raw.indptr), shape=raw.shape)

    def _standardise(self, values: np.ndarray, inputs: slice | np.ndarray) -> np.ndarray:
        scaled = values - self.mean[inputs].astype(values.dtype)
        scaled *= self.gain[inputs].astype(values.dtype)
        np.copyto(scaled, 0, where=np.isnan(scaled))
        low, high = self.limits[:, inputs] if np.ndim(self.clip) else (-self.clip, self.clip)
        return np.clip(scaled, low, high, out=scaled, dtype=values.dtype)

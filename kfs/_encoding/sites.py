"""Take the differences between sites out of the training rows, for choosing columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kfs._core.dataset import Matrix
from kfs._core.matrix import dense_blocks
from kfs._encoding.standardise import learn_schema
from kfs._encoding.training_set import TrainingSet


def within_sites(training: TrainingSet) -> TrainingSet:
    """Give every site the same mean in each column of numbers, and about the same targets.

    A column that only tells the site then tells nothing. The second step covers text, which has no
    mean. Only the training rows count, and the models that follow are fitted on the true values.
    """
    data, rows = training.data, training.rows
    if data.sites is None:
        return training
    codes = data.sites.codes
    shifted = _Shifted(data.X, codes, _site_offsets(training, codes))
    every = np.arange(len(data.names))
    X = np.concatenate([*shifted.blocks(every)]) if isinstance(data.X, np.ndarray) else shifted
    data = replace(data, X=X)
    schema = learn_schema(data, rows)
    # The inputs stay those of `training`, whose rare levels were pooled.
    is_kept = np.isin(
        schema.column + 1j * schema.level, training.schema.column + 1j * training.schema.level
    )
    training = replace(training, data=data, schema=schema.take(np.flatnonzero(is_kept)))
    return _with_even_targets(training, codes[rows])


def _site_offsets(training: TrainingSet, codes: np.ndarray) -> np.ndarray:
    """Return how far each site's mean lies from that of all, as sites × columns."""
    data, start = training.data, 0
    sums, counts = np.zeros((2, codes.max() + 1, len(data.names)))
    members = np.eye(codes.max() + 1)[:, codes[training.rows]] * training.weights
    for block in dense_blocks(data.X, training.rows, np.arange(len(data.names))):
        own = members[:, start : (start := start + len(block))]
        sums, counts = sums + own @ np.nan_to_num(block), counts + own @ ~np.isnan(block)
    offsets = sums / counts.clip(1e-30) - sums.sum(axis=0) / counts.sum(axis=0).clip(1e-30)
    return offsets * (counts > 0) * ~np.isin(data.names, list(data.categories))


def _with_even_targets(training: TrainingSet, sites: np.ndarray) -> TrainingSet:
    """Weight the classes to the same shares at each site, or centre the numbers within it."""
    target, weights, y = training.data.target, training.weights, training.targets.y
    if target.classes:
        codes, table = target.values[training.rows], np.zeros((sites.max() + 1, target.n_outputs))
        np.add.at(table, (sites, codes), weights)
        even = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        # A site that lacks a class can't be evened out, and counts for less.
        weights = weights * (even / table.clip(1e-30))[sites, codes]
        return replace(training, weights=(weights / weights.mean()).astype("f4"))
    if not (target.is_least_squares and y.size):
        return training
    means = np.array([np.bincount(sites, each) for each in training.signal.T]).T
    means = means / np.bincount(sites).clip(1)[:, None]
    return replace(training, targets=training.targets._replace(y=(y - means[sites]).astype("f4")))


@dataclass(frozen=True)
class _Shifted:
    """This `Stream` is a table less its sites' offsets."""

    X: Matrix
    codes: np.ndarray
    offsets: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape

    def blocks(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        start, offsets = 0, self.offsets[:, columns]
        for block in dense_blocks(self.X, np.arange(self.shape[0]), columns):
            yield block - offsets[self.codes[start : (start := start + len(block))]]

    def portable(self) -> "_Shifted":
        return self

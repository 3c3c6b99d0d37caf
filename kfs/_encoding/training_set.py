"""The training rows of one fit, encoded on demand."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import chi2

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.matrix import blocks, dense_blocks, sample_rows
from kfs._core.model import Model, Network
from kfs._core.schema import Schema
from kfs._core.settings import Settings
from kfs._core.targets.base import Encoded
from kfs._encoding.standardise import learn_schema

# The most cells of a sparse or streamed table that a fit holds as a dense array (64 MB).
HELD_CELLS = 16_000_000


@dataclass(frozen=True)
class EncodedRows:
    """All of a training set's rows, or a random sample where those don't fit."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    is_sample: bool

    def narrowed(self, positions: np.ndarray) -> "EncodedRows":
        return replace(self, x=self.x.take(positions, axis=1))

    def sample(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """Up to `most` rows of `x`, in random order."""
        return self.x[rng.choice(len(self.x), min(most, len(self.x)), replace=False)]


@dataclass(frozen=True)
class TrainingSet:
    """A method sees the data through this alone, so it can't learn from a test row."""

    data: Dataset
    rows: np.ndarray
    weights: np.ndarray  # one a row, with mean 1
    schema: Schema
    targets: Encoded

    @classmethod
    def of(cls, data: Dataset, rows: np.ndarray, settings: Settings) -> "TrainingSet":
        weights = row_weights(data, rows, settings)
        if not weights.any():
            raise InputError("All the training rows have a weight of zero. Give some a weight.")
        rows, weights = rows[weights > 0], weights[weights > 0]
        weights = (weights / weights.mean()).astype("f4")
        return cls(data, rows, weights, learn_schema(data, rows), data.target.encode(rows))

    def encode(self, inputs: np.ndarray, rng: np.random.Generator) -> EncodedRows:
        """Encode these inputs of the schema."""
        most = len(self.rows) if isinstance(self.data.X, np.ndarray) else HELD_CELLS // len(inputs)
        chosen = sample_rows(len(self.rows), max(most, 64), rng)
        schema, x, start = self.schema.take(inputs), np.empty((len(chosen), len(inputs)), "f4"), 0
        for raw in dense_blocks(self.data.X, self.rows[chosen], schema.columns):
            x[start : start + len(raw)] = schema.encode(raw)
            start += len(raw)
        is_sample = len(chosen) < len(self.rows)
        return EncodedRows(x, self.targets.y[chosen], self.weights[chosen], is_sample)

    def relevance(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each input, the variance that the target explains in it, from all the rows.

        The second array has the same for its distance from its mean, which shows a U-shaped
        effect. It is 0 unless it is the larger, and more than chance gives among all the inputs.
        """
        schema, start, n_rows = self.schema.take(inputs), 0, len(self.rows)
        signal = self._signal()
        products = np.zeros((2, len(inputs), signal.shape[1]))
        for raw in blocks(self.data.X, self.rows, schema.columns):
            part, start = signal[start : start + raw.shape[0]], start + raw.shape[0]
            if isinstance(raw, np.ndarray):
                x = schema.encode(raw)
                products += x.T @ part, np.abs(x).T @ part
            else:  # the signal sums to 0, so the input that a zero gives drops out
                products += [schema.encode_sparse(raw, f).T @ part for f in (np.positive, np.abs)]
        straight, bent = np.square(products).sum(axis=2) / n_rows
        by_chance = chi2.isf(0.05 / len(self.schema.column), max(signal.shape[1], 1)) / n_rows
        return straight, bent * (bent > np.maximum(straight, (1 - 2 / np.pi) * by_chance))

    def model(self, inputs: np.ndarray, network: Network) -> Model:
        """Join a network trained on `inputs` to their schema, in the target's own units."""
        network = network.rescaled(self.targets.scale, self.targets.offset)
        return Model(self.data.target.task, self.schema.take(inputs), network)

    def _signal(self) -> np.ndarray:
        """An orthonormal basis for the centred targets."""
        y = self.data.target.as_numbers(self.targets.y)
        centred = (y - np.average(y, axis=0, weights=self.weights)) * self.weights[:, None]
        basis, sizes, _ = np.linalg.svd(centred, full_matrices=False)
        return basis[:, sizes > 1e-5 * sizes[0]].astype("f4")


def row_weights(data: Dataset, rows: np.ndarray, settings: Settings) -> np.ndarray:
    """What each of these rows counts for in training."""
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows].astype(float)
    if settings.class_weight is not None:
        codes = data.target.values[rows]
        weights *= _class_weights(data, settings, np.bincount(codes, weights))[codes]
    return weights


def _class_weights(data: Dataset, settings: Settings, totals: np.ndarray) -> np.ndarray:
    if isinstance(settings.class_weight, str):
        return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
    given, classes = settings.class_weight or {}, data.target.classes
    if unknown := [label for label in given if label not in classes]:
        # By `repr`, which tells the text '1' from the number 1.
        raise InputError(f"The class weights name {unknown}, but the classes are {list(classes)}.")
    return np.array([given.get(label, 1.0) for label in classes])

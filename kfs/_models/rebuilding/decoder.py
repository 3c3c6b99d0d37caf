"""The decoder rebuilds every column, with a ridge for each, and a network where it helps."""

from dataclasses import replace

import numpy as np

from kfs._core import recipe
from kfs._core.dataset import Dataset
from kfs._core.matrix import dense_blocks, read, sample_rows
from kfs._core.model import Model, Network
from kfs._core.ridge import RidgePath
from kfs._core.schema import NUMERIC, Schema
from kfs._core.settings import Settings
from kfs._core.targets import Regression
from kfs._core.targets.base import Encoded
from kfs._encoding.training_set import TrainingSet
from kfs._models.rebuilding.components import Components
from kfs._models.runtime import load_tensorflow


class Decoders:
    """One pass over the training rows gives the model of any subset of `columns`."""

    def __init__(self, training: TrainingSet, columns: np.ndarray, rng: np.random.Generator):
        self._training, self._columns = training, columns
        scale = replace(training.schema, clip=np.inf)
        most = min(recipe.DECODER_ROWS, recipe.DECODER_CELLS // len(scale.column) + 1)
        sample = training.take(sample_rows(len(training.rows), most, rng))
        x = scale.take(columns).encode(read(training.data.X, sample.rows, columns))
        ends = np.array([x.min(axis=0), x.max(axis=0)], float)
        # A trend is followed beyond the training range, but a wild value can't wreck every output.
        margins = np.maximum(ends[1] - ends[0], recipe.EXTRAPOLATION) * np.c_[[-1, 1]]
        self._inputs = replace(scale.take(columns), clip=ends + margins)

        weights, self._n_rows = sample.weights.astype(float), len(x)
        self._mean = np.average(x, axis=0, weights=weights)
        x = x - self._mean
        self._gram, lengths = x.T @ (weights[:, None] * x), np.vecdot(x, x) * weights + 1e-30
        self._products = np.zeros((len(columns), len(scale.column)))
        sums, squares, known, start = *np.zeros((3, len(scale.column))), 0
        for raw in dense_blocks(training.data.X, sample.rows, scale.column):
            part, z, start = slice(start, start + len(raw)), scale.encode(raw), start + len(raw)
            self._products += (weights[part, None] * x[part]).T.astype(z.dtype) @ z
            sums += sample.weights[part] @ z
            squares += sample.weights[part] @ np.square(z)
            known += lengths[part].astype("f4") @ ~np.isnan(raw)
        self._levels = sums / weights.sum()
        self._squares = squares - sums * self._levels
        self._known = (known / lengths.sum()).clip(recipe.LEAST_KNOWN, 1)

    def linear(self, columns: np.ndarray) -> Model:
        """Each output gets the strength of ridge that generalised cross-validation prefers."""
        places, n_rows = np.searchsorted(self._columns, columns), self._n_rows
        path = RidgePath(self._gram[np.ix_(places, places)], n_rows)
        sizes, axes, ridges, shrinks = path.sizes, path.axes, path.strengths, path.shrinks
        rotated = axes.T @ self._products[places]
        errors = self._squares - (shrinks * (1 + ridges[:, None] * shrinks)) @ np.square(rotated)
        freedom = (n_rows - 1 - recipe.FREEDOM_COST * (shrinks @ sizes)).clip(1e-9)
        best = (errors.clip(1e-9 * n_rows) / np.square(freedom)[:, None]).argmin(axis=0)
        kernel = axes @ (shrinks[best].T * rotated) / self._known  # gaps count as 0, which shrinks
        bias = self._levels - self._mean[places] @ kernel
        kernel[:, columns], bias[columns] = np.eye(len(columns)), 0  # what is measured stays
        return self._model(self._inputs.take(places), Network((kernel,), (bias,)))

    def with_network(
        self, model: Model, components: Components, settings: Settings, rng: np.random.Generator
    ) -> Model:
        """Add networks for what straight lines miss of the components, if that is worth it."""
        load_tensorflow()
        from kfs._models.ensemble import Lesson, train_ensembles

        sample = self._training.take(components.positions)
        x = model.schema.encode(read(sample.data.X, sample.rows, model.columns)).astype("f4")
        roots = np.sqrt(sample.weights)[:, None]
        lines = np.c_[np.ones(len(x)), x] * roots
        missed = components.scores - lines @ np.linalg.lstsq(lines, components.scores)[0]
        room = np.square(missed).sum() / len(x) / components.total
        if room < recipe.WORTH_A_NETWORK:
            return model
        unit = np.sqrt(np.square(missed).mean())
        task = _regression(x, (missed / roots / unit).astype("f4"), sample)
        folds = task.deal(int(np.clip(len(x) // recipe.HELD_ROWS, *recipe.FOLDS)), rng)
        lesson = Lesson(np.arange(x.shape[1]), task.targets.y)
        ((network, held_out),) = train_ensembles(task, [lesson], folds, x, folds, settings, rng)

        is_held = ~np.isnan(held_out[:, 0])
        guess, truth = ((each * roots)[is_held].ravel() for each in (held_out, task.targets.y))
        share = np.clip(guess @ truth / (guess @ guess + 1e-30), 0, 1)
        gain = 1 - np.square(truth - share * guess).sum() / (truth @ truth + 1e-30)
        if not gain * room >= recipe.WORTH_A_NETWORK:
            return model
        outputs = share * unit * components.loadings * _spreads(self._training.schema)
        outputs[:, model.columns] = 0
        (first, last), (inner, outer) = network.kernels, network.biases
        (skip,), (bias,) = model.network.kernels, model.network.biases
        kernels = (first, (last @ outputs).astype("f4"))
        return replace(model, network=Network(kernels, (inner, bias + outer @ outputs), skip))

    def _model(self, inputs: Schema, network: Network) -> Model:
        schema = self._training.schema
        network = network.rescaled(_spreads(schema), schema.mean)
        network = network.with_first_kernel(network.kernels[0].astype("f4"))
        return Model(self._training.data.target.task, inputs, network)


def _spreads(schema: Schema) -> np.ndarray:
    return np.divide(1, schema.gain, out=np.zeros_like(schema.gain), where=schema.gain > 0)


def _regression(x: np.ndarray, y: np.ndarray, sample: TrainingSet) -> TrainingSet:
    """Return a training set that takes `x` and `y` as they are."""
    columns = np.arange(x.shape[1])
    same = Schema(columns, 0 * columns + NUMERIC, 0.0 * columns, 0.0 * columns + 1, np.inf)
    data = Dataset(x, tuple(map(str, columns)), Regression(y, ()), groups=sample.subjects)
    return TrainingSet(data, np.arange(len(x)), sample.weights, same, Encoded(y))

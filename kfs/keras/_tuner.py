"""Training steps for a model whose loss and weights may be in any units."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from sklearn.linear_model import Ridge

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._core.recipe import BATCH_SIZE
from kfs._deploy.calling import as_input
from kfs._elimination.candidates import Candidates
from kfs._elimination.path import Trained
from kfs.keras._regularizers import L21m2, RowGroups, traced
from kfs.keras._structure import all_layers
from kfs.keras._update_rule import Adam, proximal_step

_STEPS_A_CALL = 100  # between calls, the step lengths catch up with the weights
_ADAM = Adam(recipe.MOMENTUM, recipe.SQUARE_DECAY, epsilon=1e-30)  # a loss may be of any size


class Tuner:
    """The `Learner` for a user's model. One trace serves every stretch: rows are masked."""

    def __init__(
        self,
        model: keras.Model,
        kernel: keras.Variable,
        data: tuple[np.ndarray, Any, np.ndarray | None],
        rng: np.random.Generator,
    ) -> None:
        """`model` is compiled, `kernel` is its first, and `data` is X, y and the row weights."""
        self._model, self._kernel, self._rng = model, kernel, rng
        self._data = keras.tree.map_structure(_as_tensor, data)
        x = data[0]
        self.sample = x[rng.choice(len(x), min(len(x), recipe.STATISTICS_ROWS), replace=False)]
        self._live = np.arange(kernel.shape[0])  # the rows that are still in
        # By chance, a useless row gets this share of a batch's gradient from all the rows.
        self._alpha = float(np.clip(np.sqrt(BATCH_SIZE / len(x)), *recipe.TUNING_ALPHA))
        self._variables = model.trainable_weights
        self._means = {id(v): tf.Variable(tf.zeros(v.shape)) for v in self._variables}
        self._squares = {id(v): tf.Variable(0.0) for v in self._variables}
        self._n_steps = tf.Variable(0.0)
        self._compiled = tf.function(
            self._run,
            input_signature=[
                tf.TensorSpec([None, BATCH_SIZE], tf.int32),
                tf.TensorSpec([None]),
                tf.TensorSpec([len(self._variables)]),
                tf.TensorSpec([kernel.shape[0], 1]),
                tf.TensorSpec([]),
                RowGroups(tf.TensorSpec([None], tf.int32), *[tf.TensorSpec([None])] * 2),
            ],
        ).get_concrete_function()

    def train(self, candidates: Candidates) -> Trained:
        group_of_row = np.zeros(self._kernel.shape[0], int)  # a masked row adds nothing to a norm
        group_of_row[self._live] = candidates.group_of_input
        groups = RowGroups.of(candidates.group_of_input, exempt=candidates.required)
        self.run(recipe.TUNING_STEPS, groups._replace(of_row=group_of_row.astype("i4")))
        self._check_finite()
        # Zero rows tie, and the one that the loss wants back least should go first.
        pull, kernel = self._means[id(self._kernel)].numpy(), self._kernel.numpy()
        kernel -= 1e-6 * np.abs(kernel).max() * pull / (np.abs(pull).max() + 1e-30)
        # The slopes ride along as further columns of the kernel, since a removal moves both alike.
        parts = (kernel[self._live], np.nan_to_num(self._slopes()[self._live]))
        weights = [
            np.full(part.shape[1], share / (np.square(part, dtype=float).sum() + 1e-300))
            for part, share in zip(parts, (recipe.TUNING_WEIGHTS_SHARE, 1.0), strict=True)
        ]
        sensitivity = np.diag(np.concatenate(weights))
        return Trained(np.hstack(parts), sensitivity, self.sample[:, self._live], noisiness=0.7)

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        self._live, full = self._live[staying], np.zeros(self._kernel.shape, "f4")
        full[self._live] = kernel[staying, : full.shape[1]]
        self._kernel.assign(full)

    def keep_only(self, rows: np.ndarray) -> None:
        """Move the other rows' weights onto these, as far as their columns predict them."""
        kernel, self._live = self._kernel.numpy(), np.arange(self._kernel.shape[0])
        others = np.delete(self.sample, rows, axis=1) @ np.delete(kernel, rows, axis=0)
        if others.any():
            ridge = Ridge(0.01 * len(others), fit_intercept=False).fit(self.sample[:, rows], others)
            kernel[rows] += ridge.coef_.reshape(kernel.shape[1], -1).T
        self.narrow(rows, kernel)

    def refit(self) -> None:
        epochs = recipe.TUNING_EPOCHS * len(self._data[0]) // BATCH_SIZE
        self.run(int(np.clip(epochs, *recipe.TUNING_REFIT_STEPS)), refit=True)
        self._check_finite()

    def run(self, n_steps: int, groups: RowGroups | None = None, *, refit: bool = False) -> None:
        """Train under the ℓ2,1-2 penalty, or refit without it at a falling rate."""
        batches = self._rng.integers(len(self._data[0]), size=(n_steps, BATCH_SIZE))
        rates = np.linspace(recipe.TUNING_RATE, 0 if refit else recipe.TUNING_RATE, n_steps)
        rows = np.arange(self._kernel.shape[0])
        for first in range(0, n_steps, _STEPS_A_CALL):
            self._compiled(
                tf.constant(batches[first : first + _STEPS_A_CALL], tf.int32),
                tf.constant(rates[first : first + _STEPS_A_CALL], tf.float32),
                tf.constant(self._typical_weights(), tf.float32),
                tf.constant(np.isin(rows, self._live)[:, None], tf.float32),
                tf.constant(0.0 if refit else 1.0),
                groups or RowGroups.of(rows),
            )

    def restart(self, weights: list[np.ndarray]) -> None:
        """Give the model these weights, and forget the gradients so far."""
        self._model.set_weights(weights)
        for slot in (*self._means.values(), *self._squares.values(), self._n_steps):
            slot.assign(tf.zeros_like(slot))

    def loss(self) -> float:
        """The loss on a few thousand evenly spaced rows, or infinity if it is NaN."""
        n_rows = len(self._data[0])
        rows = tf.range(0, n_rows, n_rows // 4096 + 1)
        return float(np.nan_to_num(self._loss(rows, training=False), nan=np.inf))

    def _check_finite(self) -> None:
        if not np.isfinite(self._kernel.numpy()).all():
            raise InputError(
                "The loss's gradient became NaN or infinite while fine-tuning. "
                "Check that y suits the loss, and that the loss is finite for any prediction."
            )

    def _slopes(self) -> np.ndarray:
        """For each input, how a random mix of the outputs moves with it, on a sample of rows."""
        x = tf.gather(self._data[0], self._rng.integers(len(self._data[0]), size=2 * BATCH_SIZE))
        with tf.GradientTape() as tape:
            tape.watch(x)
            outputs = keras.tree.flatten(self._model(as_input(self._model, x), training=False))
        mixes = [tf.constant(self._rng.standard_normal(each.shape), each.dtype) for each in outputs]
        zero = tf.UnconnectedGradients.ZERO
        return tape.gradient(outputs, x, mixes, unconnected_gradients=zero).numpy().T

    def _typical_weights(self) -> np.ndarray:
        """A variable moves in proportion to its layer's kernel, whatever the data's units."""
        sizes: dict[int, float] = {}
        for layer in all_layers(self._model):
            matrices = [weight.numpy() for weight in layer.weights if weight.ndim > 1]
            if matrices and matrices[0].any():
                size = np.sqrt(np.mean(np.square(matrices[0][matrices[0] != 0], dtype=float)))
                sizes |= {id(weight): size for weight in layer.weights}
        return np.array([sizes.get(id(variable), 0.1) for variable in self._variables])

    def _run(
        self,
        batches: tf.Tensor,
        rates: tf.Tensor,
        sizes: tf.Tensor,
        live: tf.Tensor,
        penalized: tf.Tensor,
        groups: RowGroups,
    ) -> None:
        # The directions have unit mean square, so a typical row's has the root of its length.
        penalty = traced(L21m2, penalized * self._alpha * self._kernel.shape[1] ** 0.5, groups)
        for step in tf.range(tf.shape(batches)[0]):
            self._n_steps.assign_add(1.0)
            gradients = self._gradients(batches[step])
            for at, (variable, gradient) in enumerate(zip(self._variables, gradients, strict=True)):
                length = rates[step] * sizes[at]
                if variable is self._kernel:
                    direction = self._direction(variable, gradient * live, tf.reduce_mean(live))
                    moved = proximal_step(variable * live, direction * live, length, penalty)
                else:
                    decay = recipe.TUNING_DECAY * rates[step] * penalized * float(variable.ndim > 1)
                    direction = self._direction(variable, gradient)
                    moved = proximal_step(variable * (1 - decay), direction, length, None)
                variable.assign(variable.constraint(moved) if variable.constraint else moved)

    def _loss(self, rows: tf.Tensor, training: bool) -> tf.Tensor:
        x, y, weights = keras.tree.map_structure(
            lambda part: None if part is None else tf.gather(part, rows), self._data
        )
        x = as_input(self._model, x)
        return self._model.compute_loss(x, y, self._model(x, training=training), weights)

    def _gradients(self, batch: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            loss = self._loss(batch, training=True)
        values = [variable.value for variable in self._variables]
        return tape.gradient(loss, values, unconnected_gradients=tf.UnconnectedGradients.ZERO)

    def _direction(
        self, variable: keras.Variable, gradient: tf.Tensor, live_share: tf.Tensor | float = 1.0
    ) -> tf.Tensor:
        mean, square = self._means[id(variable)], self._squares[id(variable)]
        squared = tf.reduce_mean(tf.square(gradient)) / live_share
        new_square, gain = _ADAM.gain(square, squared, self._n_steps)
        square.assign(new_square)
        return gain * mean.assign(_ADAM.direction(mean, gradient))


def _as_tensor(values: np.ndarray | None) -> tf.Tensor | None:
    if values is None:
        return None
    return tf.constant(values, tf.float32 if values.dtype.kind == "f" else None)

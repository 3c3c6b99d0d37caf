"""Training steps for a model whose loss and weights may be in any units."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kfs._deploy.calling import as_input
from kfs.keras._regularizers import L21m2
from kfs.keras._structure import all_layers

BATCH_SIZE = 128
_STEPS_A_CALL = 100  # between calls, the step lengths catch up with the weights
_RATE = 0.03  # a step's length, as a share of the typical weight
_SHRINKAGE = (0.2, 0.7)  # the bounds of alpha, as a share of the typical row's gradient
_DECAY = 0.02  # without it, the later layers grow and the model escapes the penalty
_MOMENTUM, _SQUARE_DECAY = 0.9, 0.99


class Tuner:
    """Adam with one second moment a tensor. One trace serves every stage: rows are masked."""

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
        # By chance, a useless row gets this share of a batch's gradient from all the rows.
        self._penalty = L21m2(float(np.clip(np.sqrt(BATCH_SIZE / len(data[0])), *_SHRINKAGE)))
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
            ],
        ).get_concrete_function()

    def train(self, n_steps: int, live: np.ndarray, *, refit: bool = False) -> None:
        """Train the `live` rows under the ℓ2,1-2 penalty, or refit them at a falling rate."""
        batches = self._rng.integers(len(self._data[0]), size=(n_steps, BATCH_SIZE))
        rates = np.linspace(_RATE, 0, n_steps) if refit else np.full(n_steps, _RATE)
        for first in range(0, n_steps, _STEPS_A_CALL):
            self._compiled(
                tf.constant(batches[first : first + _STEPS_A_CALL], tf.int32),
                tf.constant(rates[first : first + _STEPS_A_CALL], tf.float32),
                tf.constant(self._typical_weights(), tf.float32),
                tf.constant(live[:, None], tf.float32),
                tf.constant(0.0 if refit else 1.0),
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

    def pull(self) -> np.ndarray:
        """How hard the loss has lately pulled on each row of the first kernel."""
        return np.linalg.norm(self._means[id(self._kernel)].numpy(), axis=1)

    def slopes(self) -> np.ndarray:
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
    ) -> None:
        for step in tf.range(tf.shape(batches)[0]):
            self._n_steps.assign_add(1.0)
            gradients = self._gradients(batches[step])
            for at, (variable, gradient) in enumerate(zip(self._variables, gradients, strict=True)):
                length = rates[step] * sizes[at]
                if variable is self._kernel:
                    direction = self._direction(variable, gradient * live, tf.reduce_mean(live))
                    moved = (variable - length * direction) * live
                    row_length = length * variable.shape[1] ** 0.5
                    moved = self._penalty.proximal(moved, penalized * row_length)
                else:
                    decay = _DECAY * rates[step] * penalized if variable.ndim > 1 else 0.0
                    moved = variable * (1 - decay) - length * self._direction(variable, gradient)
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
        mean.assign(_MOMENTUM * mean + (1 - _MOMENTUM) * gradient)
        latest = tf.reduce_mean(tf.square(gradient)) / live_share
        square.assign(_SQUARE_DECAY * square + (1 - _SQUARE_DECAY) * latest)
        size = tf.sqrt(square / (1 - _SQUARE_DECAY**self._n_steps))
        return tf.math.divide_no_nan(mean, size)


def _as_tensor(values: np.ndarray | None) -> tf.Tensor | None:
    if values is None:
        return None
    return tf.constant(values, tf.float32 if values.dtype.kind == "f" else None)

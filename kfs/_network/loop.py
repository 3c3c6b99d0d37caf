"""The one training loop: many steps to a compiled call, for any number of inputs.

The loop holds no weights. They go in and come out as tensors, so one trace serves every fold,
every width of the shrinking path, and several threads at once.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import NamedTuple

import keras
import tensorflow as tf

from kfs.keras._losses import output_gradient
from kfs.keras._updates import GroupPenalty, RowPenalty, State, Strength, adam, sgd


class Shape(NamedTuple):
    """All that a trace depends on."""

    task: str
    widths: tuple[int, ...]  # of the hidden layers, then the output
    optimizer: str  # "adam" takes proximal steps, and "sgd" follows the subgradient
    n_penalized: int  # this many kernels, from the first, have the row penalty; the rest decay
    noisy: bool


class Rows(NamedTuple):
    x: tf.Tensor
    y: tf.Tensor
    weights: tf.Tensor
    noise: tf.Tensor  # standard normal; each step reads a window, as drawing anew is slow
    noise_scale: tf.Tensor  # one value an input


class Steps(NamedTuple):
    """One entry a step."""

    batches: tf.Tensor  # row positions
    rates: tf.Tensor
    noise_offsets: tf.Tensor


_tracing = threading.Lock()


def run_steps(shape: Shape, state: State, rows: Rows, steps: Steps, strength: Strength) -> State:
    # On a CPU, scheduling a step's small operations on a thread pool costs more than they do.
    single_threaded = tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
    with nullcontext() if tf.config.get_visible_devices("GPU") else single_threaded:
        with _tracing:
            loop = _trace(shape)
        return loop(state, rows, steps, strength)


@lru_cache(maxsize=32)
def _trace(shape: Shape) -> Callable[[State, Rows, Steps, Strength], State]:
    layers, specs, fan_in = [], [], None
    for depth, width in enumerate(shape.widths, start=1):
        activation = "relu" if depth < len(shape.widths) else None
        layer = keras.layers.Dense(width, activation, kernel_initializer="zeros", dtype="float32")
        layer.build((None, fan_in or 1))
        layers.append(layer)
        specs += [tf.TensorSpec([fan_in, width]), tf.TensorSpec([width])]
        fan_in = width
    scalar, vector, matrix = tf.TensorSpec([]), tf.TensorSpec([None]), tf.TensorSpec([None, None])
    positions = tf.TensorSpec([None], tf.int32)
    return tf.function(partial(_run, shape, layers), autograph=False).get_concrete_function(
        State(tuple(specs), tuple(specs), tf.TensorSpec([len(specs)])),
        Rows(matrix, matrix, tf.TensorSpec([None, 1]), vector, vector),
        Steps(tf.TensorSpec([None, None], tf.int32), vector, tf.TensorSpec([None, 1], tf.int32)),
        Strength(scalar, scalar, scalar, scalar, positions, vector, vector),
    )


def _run(
    shape: Shape,
    layers: list[keras.layers.Dense],
    state: State,
    rows: Rows,
    steps: Steps,
    strength: Strength,
) -> State:
    options = tf.data.Options()  # the pipeline lives for one call, too briefly to gain from tuning
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    pipeline = iter(tf.data.Dataset.from_tensor_slices(steps).with_options(options))
    n_steps, batch_size = tf.unstack(tf.shape(steps.batches))
    batch_shape = tf.stack([batch_size, tf.shape(rows.x)[1]])
    window = tf.reduce_prod(batch_shape, keepdims=True)
    row_weights = rows.weights / tf.cast(batch_size, tf.float32)
    # By position among the weights. Only the first kernel's rows come in groups.
    penalties = {
        2 * depth: (RowPenalty if depth else GroupPenalty)(strength)
        for depth in range(shape.n_penalized)
    }
    update = adam(state, penalties) if shape.optimizer == "adam" else sgd(penalties)

    def step(done: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        batch, rate, offset = next(pipeline)
        outputs = tf.gather(rows.x, batch)
        if shape.noisy:
            noise = tf.reshape(tf.slice(rows.noise, offset, window), batch_shape)
            outputs += noise * rows.noise_scale
        with tf.GradientTape() as tape, keras.StatelessScope() as scope:
            tape.watch(state.weights)
            for depth, layer in enumerate(layers):
                scope.add_update((layer.kernel, state.weights[2 * depth]))
                scope.add_update((layer.bias, state.weights[2 * depth + 1]))
                outputs = layer.call(outputs)
        y, weights = tf.gather(rows.y, batch), tf.gather(row_weights, batch)
        backward = output_gradient(shape.task, outputs, y, weights)
        backward.set_shape(outputs.shape)
        gradients = list(tape.gradient(outputs, state.weights, output_gradients=backward))
        for depth in range(shape.n_penalized, len(layers)):
            decay = strength.decay if depth else strength.first_decay
            gradients[2 * depth] += decay * state.weights[2 * depth]
        return done + 1, update(state, gradients, rate)

    return tf.while_loop(lambda done, _: done < n_steps, step, (0, state), parallel_iterations=1)[1]

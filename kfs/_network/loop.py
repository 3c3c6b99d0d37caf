"""The compiled training loop: many steps to a call, for any number of inputs.

The loop holds no weights. They go in and come out as tensors, so one trace serves every fold,
every width of the shrinking path, and several threads at once.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import NamedTuple

import keras
import tensorflow as tf

from kfs._core import recipe
from kfs._core.targets import Target
from kfs.keras._regularizers import Penalty, RowGroups, RowPenalty, traced
from kfs.keras._update_rule import Adam, proximal_step

ADAM = Adam(recipe.MOMENTUM, recipe.SQUARE_DECAY)


class Signature(NamedTuple):
    """All that a trace depends on. A `tf.cond` in its place can hang two threads."""

    target: type[Target]
    widths: tuple[int, ...]  # of the hidden layers, then the output
    penalties: tuple[type[Penalty] | None, ...]  # one a kernel
    optimizer: str  # "adam" takes proximal steps, and "sgd" follows the subgradient
    noisy: bool


class State(NamedTuple):
    weights: tuple[tf.Tensor, ...]  # kernel, bias, kernel, bias, ...
    means: tuple[tf.Tensor, ...]
    squares: tf.Tensor  # one a weight, in one vector, as an operation costs more than its sums
    count: tf.Tensor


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


def run_steps(
    signature: Signature, state: State, rows: Rows, steps: Steps, alphas: object, groups: RowGroups
) -> State:
    """`alphas` has the strength of each kernel's penalty, and `groups` are the first kernel's."""
    # On a CPU, scheduling a step's small operations on a thread pool costs more than they do.
    single_threaded = tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
    with nullcontext() if tf.config.get_visible_devices("GPU") else single_threaded:
        with _tracing:
            loop = _trace(signature)  # type: ignore[arg-type]  # mypy takes classes for unhashable
        try:
            return loop(state, rows, steps, alphas, groups)
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError(error.message) from None


@lru_cache(maxsize=32)
def _trace(signature: Signature) -> Callable[..., State]:
    layers, specs, fan_in = [], [], None
    for depth, width in enumerate(signature.widths, start=1):
        activation = "relu" if depth < len(signature.widths) else None
        layer = keras.layers.Dense(width, activation, kernel_initializer="zeros", dtype="float32")
        layer.build((None, fan_in or 1))
        layers.append(layer)
        specs += [tf.TensorSpec([fan_in, width]), tf.TensorSpec([width])]
        fan_in = width
    vector, matrix = tf.TensorSpec([None]), tf.TensorSpec([None, None])
    return tf.function(partial(_run, signature, layers), autograph=False).get_concrete_function(
        State(tuple(specs), tuple(specs), tf.TensorSpec([len(specs)]), tf.TensorSpec([])),
        Rows(matrix, matrix, tf.TensorSpec([None, 1]), vector, vector),
        Steps(tf.TensorSpec([None, None], tf.int32), vector, tf.TensorSpec([None, 1], tf.int32)),
        tf.TensorSpec([len(layers)]),
        RowGroups(tf.TensorSpec([None], tf.int32), vector, vector),
    )


def batches(rows: Rows, steps: Steps) -> Callable[[], tuple[tf.Tensor, ...]]:
    """A function that gives the next step's x, y, weights, rate and noise offset."""

    def take(positions: tf.Tensor, *rest: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return *(tf.gather(part, positions) for part in (rows.x, rows.y, rows.weights)), *rest

    pipeline = without_tuning(tf.data.Dataset.from_tensor_slices(tuple(steps)))
    return lambda: take(*next(pipeline))


def without_tuning(pipeline: tf.data.Dataset) -> Iterator[tuple[tf.Tensor, ...]]:
    """The pipeline lives for one call, too briefly to gain from it."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return iter(pipeline.with_options(options))


def _run(
    signature: Signature,
    layers: list[keras.layers.Dense],
    state: State,
    rows: Rows,
    steps: Steps,
    alphas: tf.Tensor,
    groups: RowGroups,
) -> State:
    n_steps, batch_size = tf.unstack(tf.shape(steps.batches))
    batch_shape = tf.stack([batch_size, tf.shape(rows.x)[1]])
    window = tf.reduce_prod(batch_shape, keepdims=True)
    next_batch = batches(
        rows._replace(weights=rows.weights / tf.cast(batch_size, "float32")), steps
    )
    penalties: list[Penalty | None] = [None] * len(state.weights)
    for depth, kind in enumerate(signature.penalties):
        penalties[2 * depth] = (
            traced(kind, alphas[depth], None if depth else groups) if kind else None
        )
    half_sizes = tf.cast(tf.stack([tf.size(weight) for weight in state.weights]), "float32") / 2
    is_proximal = signature.optimizer == "adam"

    def step(done: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        outputs, y, row_weights, rate, offset = next_batch()
        if signature.noisy:
            noise = tf.reshape(tf.slice(rows.noise, offset, window), batch_shape)
            outputs += noise * rows.noise_scale
        with tf.GradientTape() as tape, keras.StatelessScope() as scope:
            tape.watch(state.weights)
            for depth, layer in enumerate(layers):
                scope.add_update((layer.kernel, state.weights[2 * depth]))
                scope.add_update((layer.bias, state.weights[2 * depth + 1]))
                outputs = layer.call(outputs)
        backward = signature.target.output_gradient(keras.ops, outputs, y, row_weights)
        backward.set_shape(outputs.shape)
        gradients = list(tape.gradient(outputs, state.weights, output_gradients=backward))
        for at, penalty in enumerate(penalties):
            if penalty and not (is_proximal and isinstance(penalty, RowPenalty)):
                gradients[at] += penalty.gradient(state.weights[at])
        if not is_proximal:
            moves = zip(state.weights, gradients, strict=True)
            return done + 1, state._replace(weights=tuple(w - rate * g for w, g in moves))
        # The mean starts at zero and isn't corrected for it, which warms the rate up.
        means, count = tuple(map(ADAM.direction, state.means, gradients)), state.count + 1
        mean_squares = tf.stack(list(map(tf.nn.l2_loss, gradients))) / half_sizes
        squares, gains = ADAM.gain(state.squares, mean_squares, count)
        weights = map(proximal_step, state.weights, means, tf.unstack(rate * gains), penalties)
        return done + 1, State(tuple(weights), means, squares, count)

    return tf.while_loop(lambda done, _: done < n_steps, step, (0, state), parallel_iterations=1)[1]

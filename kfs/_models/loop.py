"""The compiled training loop takes many steps to a call, for any number of inputs.

The loop holds no weights. They go in and come out as tensors, so one trace serves every fold,
every width of the shrinking path, and several threads at once.

The weights may have a leading axis of models, which then train side by side on the same batches.
See Gorishniy, Kotelnikov and Babenko, "TabM".
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import NamedTuple

import keras
import tensorflow as tf

from kfs._core import recipe
from kfs._core.targets import Target
from kfs.keras._regularizers import Penalty, RowGroups, RowPenalty, traced
from kfs.keras._update_rule import Adam, Moments, Sgd, take_step

ADAM = Adam(recipe.MOMENTUM, recipe.SQUARE_DECAY, warms_up=True)
# On a CPU, scheduling a step's small operations on a thread pool costs more than they do.
EXECUTOR = "SINGLE_THREADED_EXECUTOR"


class Signature(NamedTuple):
    """This is all that a trace depends on. A `tf.cond` in its place can hang two threads."""

    target: type[Target]
    n_outputs: int
    penalties: tuple[type[Penalty] | None, ...]  # one a kernel
    optimizer: str  # "adam" takes proximal steps, and "sgd" follows the subgradient
    noisy: bool
    many: bool  # there is an axis of models


class State(NamedTuple):
    weights: tuple[tf.Tensor, ...]  # kernel, bias, kernel, bias, ...; a bias is a row
    moments: Moments


class Rows(NamedTuple):
    """With many models, all but `x` and `noise` have their axis, where a length of 1 serves all."""

    x: tf.Tensor
    y: tf.Tensor
    weights: tf.Tensor  # a column, which averages over a batch
    noise: tf.Tensor  # standard normal; each step reads a window, as drawing anew is slow
    noise_scale: tf.Tensor  # a row, with one value an input
    reads: tf.Tensor  # a column, with 0 for an input that a model goes without


class Steps(NamedTuple):
    """Hold one entry for each step."""

    batches: tf.Tensor  # row positions
    rates: tf.Tensor
    noise_offsets: tf.Tensor


_tracing = threading.Lock()


def run_steps(
    signature: Signature, state: State, rows: Rows, steps: Steps, alphas: object, groups: RowGroups
) -> State:
    """`alphas` has the strength of each kernel's penalty, and `groups` are the first kernel's."""
    has_gpu = tf.config.get_visible_devices("GPU")
    with nullcontext() if has_gpu else tf.experimental.function_executor_type(EXECUTOR):
        with _tracing:
            loop = _trace(signature)  # type: ignore[arg-type]  # mypy takes classes for unhashable
        try:
            # Calling `loop` itself checks each argument in Python, which takes as long as 20 steps.
            flat = tf.raw_ops.StatefulPartitionedCall(
                args=tf.nest.flatten((state, rows, steps, alphas, groups)),
                Tout=[tf.float32] * len(loop.outputs),
                f=loop.name,
                executor_type="" if has_gpu else EXECUTOR,
            )
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError(error.message) from None
    return tf.nest.pack_sequence_as(state, flat)


@lru_cache(maxsize=32)
def _trace(signature: Signature) -> tf.types.experimental.ConcreteFunction:
    models, depth = [None] * signature.many, len(signature.penalties)
    vector, matrices = tf.TensorSpec([None]), tf.TensorSpec([*models, None, None])
    last = tf.TensorSpec([*models, None, signature.n_outputs])
    weights = (*[matrices] * (2 * depth - 2), last, last)
    squares = tf.TensorSpec([2 * depth, None, 1, 1] if signature.many else [2 * depth])
    return tf.function(partial(_run, signature), autograph=False).get_concrete_function(
        State(weights, Moments(weights, squares, tf.TensorSpec([]))),
        Rows(tf.TensorSpec([None, None]), matrices, matrices, vector, matrices, matrices),
        Steps(tf.TensorSpec([None, None], tf.int32), vector, tf.TensorSpec([None, 1], tf.int32)),
        tf.TensorSpec([depth]),
        RowGroups(tf.TensorSpec([None], tf.int32), vector, vector),
    )


def batches(rows: Rows, steps: Steps) -> Callable[[], tuple[tf.Tensor, ...]]:
    """Return a function that gives the next step's x, y, weights, rate and noise offset."""

    def take(positions: tf.Tensor, *rest: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = (rows.x, rows.y, rows.weights)
        return *(tf.gather(part, positions, axis=len(part.shape) - 2) for part in parts), *rest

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
    state: State,
    rows: Rows,
    steps: Steps,
    alphas: tf.Tensor,
    groups: RowGroups,
) -> State:
    n_steps, batch_size = tf.unstack(tf.shape(steps.batches))
    *models, _, n_inputs = tf.unstack(tf.shape(rows.noise_scale))
    batch_shape = tf.stack([*models, batch_size, n_inputs])
    window, next_batch = tf.reduce_prod(batch_shape, keepdims=True), batches(rows, steps)
    penalties: list[Penalty | None] = [None] * len(state.weights)
    for depth, kind in enumerate(signature.penalties):
        penalties[2 * depth] = (
            traced(kind, alphas[depth], None if depth else groups) if kind else None
        )
    is_adam = signature.optimizer == "adam"
    proximals = [p.proximal if is_adam and isinstance(p, RowPenalty) else None for p in penalties]
    mean_squares = _mean_squares(state.weights, rows.reads if signature.many else None)

    def step(done: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        x, y, row_weights, rate, offset = next_batch()
        if signature.noisy:
            x += tf.reshape(tf.slice(rows.noise, offset, window), batch_shape) * rows.noise_scale
        gradients = _gradients(signature.target, state.weights, x, y, row_weights)
        if signature.many:
            gradients[0] *= rows.reads
        for at, (penalty, proximal) in enumerate(zip(penalties, proximals, strict=True)):
            if penalty and not proximal:
                gradients[at] += penalty.gradient(state.weights[at])
        rule, squares = ADAM if is_adam else Sgd(), mean_squares(gradients)
        stepped = take_step(rule, state.weights, gradients, state.moments, rate, proximals, squares)
        return done + 1, State(*stepped)

    shapes = tf.nest.map_structure(lambda tensor: tensor.shape, (n_steps, state))
    return tf.while_loop(
        lambda done, _: done < n_steps, step, (0, state), shapes, parallel_iterations=1
    )[1]


def _gradients(
    target: type[Target],
    weights: Sequence[tf.Tensor],
    x: tf.Tensor,
    y: tf.Tensor,
    row_weights: tf.Tensor,
) -> list[tf.Tensor]:
    """Return backpropagation through ReLU layers, for weights of any shape."""
    kernels, biases, inputs = weights[::2], weights[1::2], [x]
    for kernel, bias in zip(kernels[:-1], biases, strict=False):
        inputs.append(tf.nn.relu(inputs[-1] @ kernel + bias))
    outputs = inputs[-1] @ kernels[-1] + biases[-1]
    backward, gradients = target.output_gradient(keras.ops, outputs, y, row_weights), []
    backward.set_shape(outputs.shape)
    for depth in reversed(range(len(kernels))):
        gradients.append(tf.reduce_sum(backward, axis=-2, keepdims=True))
        gradients.append(tf.matmul(inputs[depth], backward, transpose_a=True))
        if depth:
            backward = tf.matmul(backward, kernels[depth], transpose_b=True)
            backward = tf.raw_ops.ReluGrad(gradients=backward, features=inputs[depth])
    return gradients[::-1]


def _mean_squares(
    weights: Sequence[tf.Tensor], reads: tf.Tensor | None
) -> Callable[[Sequence[tf.Tensor]], tf.Tensor]:
    """Return a function for Adam's g². Each model has its own, over the entries that it trains."""
    if reads is None:
        halves = tf.cast(tf.stack(list(map(tf.size, weights))), "float32") / 2
        return lambda gradients: tf.stack(list(map(tf.nn.l2_loss, gradients))) / halves

    def sums(parts: Sequence[tf.Tensor]) -> tf.Tensor:
        return tf.stack([tf.reduce_sum(tf.square(part), (1, 2), keepdims=True) for part in parts])

    first, *others = map(tf.ones_like, weights)
    counts = sums([first * reads, *others])
    return lambda gradients: sums(gradients) / counts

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

from kfs._core.dataset import Task
from kfs.keras._losses import output_gradient
from kfs.keras._penalties import safe_sqrt, shrink_factors

MOMENTUM = 0.9
SQUARE_DECAY = 0.99


class Shape(NamedTuple):
    """All that a trace depends on."""

    task: Task
    widths: tuple[int, ...]  # of the hidden layers, then the output
    optimizer: str  # "adam" takes proximal steps, and "sgd" follows the subgradient
    penalize_hidden: bool


class State(NamedTuple):
    weights: tuple[tf.Tensor, ...]  # kernel, bias, kernel, bias, ...
    momenta: tuple[tf.Tensor, ...]
    squares: tuple[tf.Tensor, ...]  # one second moment a tensor keeps the proximal step exact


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


class Strength(NamedTuple):
    alpha: tf.Tensor
    minus_frobenius: tf.Tensor  # 1 for ℓ2,1-2 and 0 for ℓ2,1
    decays: tf.Tensor  # the Frobenius strength of each kernel
    unit_of_input: tf.Tensor
    unit_weights: tf.Tensor  # 1 or more
    unit_penalized: tf.Tensor  # 0 for a unit that must stay, else 1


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
        State(tuple(specs), tuple(specs), (scalar,) * len(specs)),
        Rows(matrix, matrix, tf.TensorSpec([None, 1]), vector, vector),
        Steps(tf.TensorSpec([None, None], tf.int32), vector, positions),
        Strength(scalar, scalar, tf.TensorSpec([len(layers)]), positions, vector, vector),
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
    decays = tf.unstack(strength.decays)
    update = _adam_update if shape.optimizer == "adam" else _sgd_update
    # The kernels under the row penalty. Only the first one's rows come in groups.
    penalties: dict[int, _RowPenalty] = {0: _GroupPenalty(strength)}
    if shape.penalize_hidden:
        penalties |= {2 * depth: _RowPenalty(strength) for depth in range(1, len(layers))}

    def step(done: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        batch, rate, offset = next(pipeline)
        noise = tf.reshape(tf.slice(rows.noise, offset[None], window), batch_shape)
        outputs = tf.gather(rows.x, batch) + noise * rows.noise_scale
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
        for depth, decay in enumerate(decays):
            gradients[2 * depth] += decay * state.weights[2 * depth]
        updated = [
            update(*slots, rate, penalties.get(position))
            for position, slots in enumerate(zip(*state, gradients, strict=True))
        ]
        return done + 1, State(*zip(*updated, strict=True))

    return tf.while_loop(lambda done, _: done < n_steps, step, (0, state), parallel_iterations=1)[1]


class _RowPenalty:
    """`L21m2` or `L21` with a strength that can change without a new trace."""

    def __init__(self, strength: Strength) -> None:
        self.strength = strength
        self.weights = 1.0

    def norms(self, kernel: tf.Tensor) -> tf.Tensor:
        return tf.sqrt(tf.reduce_sum(tf.square(kernel), axis=1))

    def for_rows(self, factors: tf.Tensor, unpenalized: float) -> tf.Tensor:
        return factors[:, None]

    def proximal(self, kernel: tf.Tensor, step_size: tf.Tensor) -> tf.Tensor:
        threshold = step_size * self.strength.alpha
        factors = shrink_factors(
            self.norms(kernel), threshold, self.weights, self.strength.minus_frobenius
        )
        return kernel * self.for_rows(factors, unpenalized=1.0)

    def subgradient(self, kernel: tf.Tensor) -> tf.Tensor:
        norms = self.norms(kernel)
        length = safe_sqrt(tf.reduce_sum(tf.square(norms)))
        factors = tf.math.divide_no_nan(self.weights, norms)
        factors -= tf.math.divide_no_nan(self.strength.minus_frobenius, length)
        return kernel * self.for_rows(self.strength.alpha * factors, unpenalized=0.0)


class _GroupPenalty(_RowPenalty):
    """The same penalty on units of rows, some of which it leaves alone."""

    def __init__(self, strength: Strength) -> None:
        self.strength = strength
        self.weights = strength.unit_weights
        self.n_units = tf.size(strength.unit_weights)
        self.exempt = 1 - strength.unit_penalized

    def norms(self, kernel: tf.Tensor) -> tf.Tensor:
        squares = tf.reduce_sum(tf.square(kernel), axis=1)
        by_unit = tf.math.unsorted_segment_sum(squares, self.strength.unit_of_input, self.n_units)
        return tf.sqrt(by_unit) * self.strength.unit_penalized

    def for_rows(self, factors: tf.Tensor, unpenalized: float) -> tf.Tensor:
        factors = factors * self.strength.unit_penalized + unpenalized * self.exempt
        return tf.gather(factors, self.strength.unit_of_input)[:, None]


Slots = tuple[tf.Tensor, tf.Tensor, tf.Tensor]


def _adam_update(
    weight: tf.Tensor,
    momentum: tf.Tensor,
    square: tf.Tensor,
    gradient: tf.Tensor,
    rate: tf.Tensor,
    penalty: _RowPenalty | None,
) -> Slots:
    """The caller folds the second moment's bias correction into `rate`."""
    size = weight.shape.num_elements() or tf.cast(tf.size(weight), tf.float32)
    square = SQUARE_DECAY * square + tf.nn.l2_loss(gradient) * (2 * (1 - SQUARE_DECAY) / size)
    momentum = MOMENTUM * momentum + gradient
    step_size = rate * tf.math.rsqrt(square + 1e-14)
    weight -= (step_size * (1 - MOMENTUM)) * momentum
    return (penalty.proximal(weight, step_size) if penalty else weight), momentum, square


def _sgd_update(
    weight: tf.Tensor,
    momentum: tf.Tensor,
    square: tf.Tensor,
    gradient: tf.Tensor,
    rate: tf.Tensor,
    penalty: _RowPenalty | None,
) -> Slots:
    if penalty:
        gradient += penalty.subgradient(weight)
    return weight - rate * gradient, momentum, square

"""How the training loop turns gradients into new weights."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from kfs.keras._penalties import safe_sqrt, shrink_factors

MOMENTUM = 0.9
SQUARE_DECAY = 0.99


class State(NamedTuple):
    weights: tuple[tf.Tensor, ...]  # kernel, bias, kernel, bias, ...
    momenta: tuple[tf.Tensor, ...]
    squares: tf.Tensor  # one second moment a tensor keeps the proximal step exact


class Strength(NamedTuple):
    alpha: tf.Tensor
    minus_frobenius: tf.Tensor  # 1 for ℓ2,1-2 and 0 for ℓ2,1
    first_decay: tf.Tensor  # the Frobenius strength of the first kernel
    decay: tf.Tensor  # and of those behind it
    unit_of_input: tf.Tensor
    unit_weights: tf.Tensor  # 1 or more
    unit_penalized: tf.Tensor  # 0 for a unit that must stay, else 1


class RowPenalty:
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


class GroupPenalty(RowPenalty):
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


Update = Callable[[State, list[tf.Tensor], tf.Tensor], State]  # state, gradients, rate


def adam(start: State, penalties: dict[int, RowPenalty]) -> Update:
    """Adam, then the proximal step. The caller folds the bias correction into the rate."""
    sizes = tf.cast(tf.stack([tf.size(weight) for weight in start.weights]), tf.float32)
    shares = 2 * (1 - SQUARE_DECAY) / sizes  # `l2_loss` is half the sum of squares

    def update(state: State, gradients: list[tf.Tensor], rate: tf.Tensor) -> State:
        # The scalars share one vector, as an operation costs more than its arithmetic.
        sums = tf.stack([tf.nn.l2_loss(gradient) for gradient in gradients])
        squares = SQUARE_DECAY * state.squares + shares * sums
        step_sizes = rate * tf.math.rsqrt(squares + 1e-14)
        momenta = [MOMENTUM * old + new for old, new in zip(state.momenta, gradients, strict=True)]
        moves = zip(state.weights, tf.unstack((1 - MOMENTUM) * step_sizes), momenta, strict=True)
        weights = [weight - size * momentum for weight, size, momentum in moves]
        for position, penalty in penalties.items():
            weights[position] = penalty.proximal(weights[position], step_sizes[position])
        return State(tuple(weights), tuple(momenta), squares)

    return update


def sgd(penalties: dict[int, RowPenalty]) -> Update:
    """The thesis's step along the subgradient."""

    def update(state: State, gradients: list[tf.Tensor], rate: tf.Tensor) -> State:
        for position, penalty in penalties.items():
            gradients[position] += penalty.subgradient(state.weights[position])
        moves = zip(state.weights, gradients, strict=True)
        return state._replace(weights=tuple(weight - rate * gradient for weight, gradient in moves))

    return update

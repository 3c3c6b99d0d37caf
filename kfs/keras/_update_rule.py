"""The one training step is pure functions: a gradient step on the loss, then the proximal step.

    m ← β₁ m + (1 − β₁) g          v ← β₂ v + (1 − β₂) g²          η = rate / (√v̂ + ε)
    W ← prox(W − η m̂, η)

See Kingma and Ba, "Adam: A Method for Stochastic Optimization". The proximal step is exact only
at one η for a whole kernel, so g² is by default the mean over a weight's entries.
"""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import tensorflow as tf

from kfs.keras._regularizers import RowPenalty, within_a_row

# From a weight after its gradient step, and that step's size, to the new weight.
Proximal = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
# One noisy batch would revive a zero row, so it is judged on about the last 100 gradients.
ZERO_ROW_MEMORY = 0.99


class Moments(NamedTuple):
    means: tuple[tf.Tensor, ...]  # m, one for each weight
    squares: tf.Tensor  # v, stacked along the first axis, as an operation costs more than its sums
    count: tf.Tensor  # of the steps so far


class Adam(NamedTuple):
    beta_1: float
    beta_2: float
    epsilon: float = 1e-7
    warms_up: bool = False  # m isn't corrected for having started at zero

    def gain(
        self, squares: tf.Tensor, squared_gradients: tf.Tensor, count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return the new v at step `count`, from 1, and what to multiply the rate by."""
        squares = moving_average(squares, squared_gradients, self.beta_2)
        return squares, 1 / (tf.sqrt(squares / total_weight(self.beta_2, count)) + self.epsilon)


class Sgd(NamedTuple):
    """As in Keras, momentum lengthens the steps by up to 1 / (1 − β₁)."""

    beta_1: float = 0.0
    warms_up: bool = False

    def gain(
        self, squares: tf.Tensor, squared_gradients: tf.Tensor, count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return squares, tf.ones_like(squares) * total_weight(self.beta_1, count) / (1 - self.beta_1)


def take_step(
    rule: Adam | Sgd,
    weights: Sequence[tf.Tensor],
    gradients: Sequence[tf.Tensor],
    moments: Moments,
    rates: tf.Tensor,
    proximals: Sequence[Proximal | None] = (),
    squared_gradients: tf.Tensor | None = None,
) -> tuple[tuple[tf.Tensor, ...], Moments]:
    """Return the new weights and moments.

    `squared_gradients` is g², stacked as `moments.squares` is. Each entry along the first axis
    broadcasts against its weight, and `rates` against the stack.
    """
    if squared_gradients is None:
        squared_gradients = mean_squares(gradients)
    count = moments.count + 1
    means = tuple(
        moving_average(mean, gradient, rule.beta_1)
        for mean, gradient in zip(moments.means, gradients, strict=True)
    )
    squares, gains = rule.gain(moments.squares, squared_gradients, count)
    sizes = rates * gains
    lengths = sizes if rule.warms_up else sizes / total_weight(rule.beta_1, count)
    stepped = []
    for weight, mean, length, size, proximal in zip_longest(
        weights, means, tf.unstack(lengths), tf.unstack(sizes), proximals
    ):
        moved = weight - length * mean
        stepped.append(proximal(moved, size) if proximal else moved)
    return tuple(stepped), Moments(means, squares, count)


def mean_squares(gradients: Sequence[tf.Tensor]) -> tf.Tensor:
    halves = tf.stack(list(map(tf.nn.l2_loss, gradients)))
    return halves / (tf.cast(tf.stack(list(map(tf.size, gradients))), halves.dtype) / 2)


def reviving_proximal(
    penalty: RowPenalty, kernel: tf.Tensor, slow_gradient: tf.Tensor, share: tf.Tensor | float
) -> Proximal:
    """Return the step of `share` times the penalty, for small batches: a row that is zero in
    `kernel` comes back only if its `slow_gradient` outweighs the penalty.
    """
    is_zero = tf.reduce_all(tf.equal(kernel, 0), within_a_row(kernel), keepdims=True)

    def proximal(moved: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        return penalty.proximal(tf.where(is_zero, -size * slow_gradient, moved), size * share)

    return proximal


def moving_average(old: tf.Tensor, new: tf.Tensor, memory: float) -> tf.Tensor:
    return memory * old + (1 - memory) * new


def total_weight(memory: float, count: tf.Tensor) -> tf.Tensor:
    """Return what a moving average of `count` values is divided by, for having started at zero."""
    return 1 - memory**count

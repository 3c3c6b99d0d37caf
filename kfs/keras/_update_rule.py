"""The one update rule, as pure functions: Adam's step on the loss, then the proximal step.

    m ← β₁ m + (1 − β₁) g          v ← β₂ v + (1 − β₂) g²          η = rate / (√v̂ + ε)
    W ← prox(W − η m, η)

See Kingma and Ba, "Adam: A Method for Stochastic Optimization". The proximal step is exact only
at one η for a whole kernel, so g² is there the mean over its entries.
"""

from typing import NamedTuple

import tensorflow as tf

from kfs.keras._regularizers import Penalty, RowPenalty


def moving_average(old: tf.Tensor, new: tf.Tensor, memory: float) -> tf.Tensor:
    return memory * old + (1 - memory) * new


def total_weight(memory: float, count: tf.Tensor) -> tf.Tensor:
    """What a moving average of `count` values is divided by, for having started at zero."""
    return 1 - memory**count


class Adam(NamedTuple):
    beta_1: float
    beta_2: float
    epsilon: float = 1e-7

    def direction(self, mean: tf.Tensor, gradient: tf.Tensor) -> tf.Tensor:
        """The new m."""
        return moving_average(mean, gradient, self.beta_1)

    def gain(
        self, square: tf.Tensor, squared_gradient: tf.Tensor, count: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The new v at step `count`, from 1, and what to multiply the rate by."""
        square = moving_average(square, squared_gradient, self.beta_2)
        return square, 1 / (tf.sqrt(square / total_weight(self.beta_2, count)) + self.epsilon)


def proximal_step(
    weight: tf.Tensor,
    direction: tf.Tensor,
    step_size: tf.Tensor,
    penalty: Penalty | None,
    penalty_share: tf.Tensor | None = None,
) -> tf.Tensor:
    """The new W. `penalty_share` scales the penalty, for a gradient that was scaled too."""
    moved = weight - step_size * direction
    if not isinstance(penalty, RowPenalty):
        return moved
    return penalty.proximal(
        moved, step_size if penalty_share is None else step_size * penalty_share
    )

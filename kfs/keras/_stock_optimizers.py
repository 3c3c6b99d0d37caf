"""Add the proximal step to an optimizer that lacks it, for the length of one `fit`."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from kfs._core.errors import InputError
from kfs.keras._kept_rows import penalty_strength
from kfs.keras._optimizers import ProximalOptimizer, loss_gradient, row_penalty
from kfs.keras._update_rule import (
    ZERO_ROW_MEMORY,
    Moments,
    Sgd,
    moving_average,
    reviving_proximal,
    take_step,
    total_weight,
)

_RULE = Sgd(beta_1=0.9)
_MOST_SGD_GAIN = 100.0  # that of a momentum of 0.99
_MOST_ADAPTIVE_GAIN = 10.0  # over the typical gradient, where Adam has about 1


def stock_optimizers(optimizer: Any) -> Iterator[keras.optimizers.Optimizer]:
    """Return those that take the steps, behind any wrapper, and make no zeros on their own."""
    if hasattr(optimizer, "inner_optimizer"):
        yield from stock_optimizers(optimizer.inner_optimizer)
    elif hasattr(optimizer, "optimizers"):
        for each in optimizer.optimizers:
            yield from stock_optimizers(each)
    elif optimizer is not None and not isinstance(optimizer, ProximalOptimizer):
        yield optimizer


def add_proximal_steps(model: keras.Model) -> None:
    """The model's training function must then be traced again."""
    for optimizer in stock_optimizers(model.optimizer):
        if model.distribute_strategy.num_replicas_in_sync > 1:
            raise InputError(
                f"LiveInputs can't follow {type(optimizer).__name__} on several devices. "
                "Compile the model with kfs.keras.ProximalAdam()."
            )
        optimizer.apply = _ProximalApply(optimizer, model.trainable_variables)


def remove_proximal_steps(model: keras.Model) -> None:
    for optimizer in stock_optimizers(model.optimizer):
        if isinstance(optimizer.apply, _ProximalApply):
            del optimizer.apply


class _ProximalApply:
    """This is the optimizer's own `apply`, except that a penalised kernel takes a proximal step.

    The optimizer still sets that step's size: how far it would lately have moved the kernel, over
    the gradient. Its own direction won't do, as the proximal step is exact only at one step size.
    """

    def __init__(
        self, optimizer: keras.optimizers.Optimizer, variables: Sequence[keras.Variable]
    ) -> None:
        self._optimizer, self._count = optimizer, tf.Variable(0.0, trainable=False)
        self._averages = {
            id(kernel): tf.Variable(tf.zeros((3, *kernel.shape), kernel.dtype), trainable=False)
            for kernel in variables
            if row_penalty(kernel)
        }

    def __call__(self, grads: Sequence[Any], trainable_variables: Sequence[keras.Variable]) -> None:
        optimizer, pairs = self._optimizer, zip(grads, trainable_variables, strict=True)
        grads = [loss_gradient(optimizer, *pair) for pair in pairs]
        penalised = [
            (kernel, tf.identity(kernel.value), gradient / (optimizer.loss_scale_factor or 1))
            for kernel, gradient in zip(trainable_variables, grads, strict=True)
            if id(kernel) in self._averages and gradient is not None
        ]
        rate = tf.identity(tf.convert_to_tensor(optimizer.learning_rate))
        type(optimizer).apply(optimizer, grads, trainable_variables)
        for kernel, before, gradient in penalised:
            self._step(kernel, before, gradient, tf.cast(rate, kernel.dtype))
        self._count.assign_add(1.0)

    def _step(
        self, kernel: keras.Variable, before: tf.Tensor, gradient: tf.Tensor, rate: tf.Tensor
    ) -> None:
        averages, count = self._averages[id(kernel)], tf.cast(self._count, kernel.dtype)
        latest = tf.stack([gradient, tf.math.divide_no_nan(kernel.value - before, rate)])
        slow = moving_average(averages[1:], latest, ZERO_ROW_MEMORY)
        slow_gradient, slow_move = tf.unstack(slow / total_weight(ZERO_ROW_MEMORY, count + 1))
        gain = tf.math.divide_no_nan(tf.norm(slow_move), tf.norm(slow_gradient))
        # Ftrl recomputes the weights in place of moving them, which would look like a huge step.
        typical = tf.sqrt(tf.reduce_mean(tf.square(gradient)))
        size = rate * tf.minimum(gain, _MOST_SGD_GAIN + _MOST_ADAPTIVE_GAIN / (typical + 1e-30))
        share = penalty_strength(kernel, kernel.dtype)
        (weight,), moments = take_step(
            _RULE,
            [before],
            [gradient],
            Moments((averages[0],), tf.zeros([1], kernel.dtype), count),
            size * (1 - _RULE.beta_1),
            [reviving_proximal(kernel.regularizer, before, slow_gradient, share)],
        )
        averages.assign(tf.concat([moments.means, slow], axis=0))
        kernel.assign(kernel.constraint(weight) if kernel.constraint else weight)

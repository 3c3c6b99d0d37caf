"""Optimizers that take a row penalty's proximal step, so that rows become exactly zero."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kfs._core.errors import InputError
from kfs.keras._regularizers import RowPenalty, within_a_row
from kfs.keras._update_rule import Adam, moving_average, proximal_step, total_weight

# One noisy batch would revive a zero row, so it is judged on about the last 100 gradients.
_ZERO_ROW_MEMORY = 0.99


class ProximalOptimizer(keras.optimizers.Optimizer):
    """A gradient step on the loss alone, then the penalty's proximal step at the same step size.

    A subclass says how to make a direction and a step size from the gradients.
    """

    def __init__(self, learning_rate: Any, **kwargs: Any) -> None:
        # Keras takes only Python's own numbers.
        settings = {"learning_rate": learning_rate, **kwargs}.items()
        super().__init__(**{k: v.item() if isinstance(v, np.generic) else v for k, v in settings})
        name = type(self).__name__
        if self.use_ema:
            raise InputError(f"{name}: use_ema would average the zero rows away. Leave it off.")
        if self.clipvalue:
            raise InputError(f"{name}: clipvalue would distort the penalty. Use clipnorm.")
        if self.gradient_accumulation_steps and (self.clipnorm or self.global_clipnorm):
            raise InputError(
                f"{name} can't combine gradient_accumulation_steps with clipnorm or "
                "global_clipnorm. Use one of them."
            )

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built or not variables:  # loading an .h5 file offers none
            return
        _check_penalties(type(self).__name__, variables)
        super().build(variables)
        # Collected here, because `update_step` gets raw variables without `.regularizer`.
        self._penalties = [_row_penalty(variable) for variable in variables]
        self._slow_gradients, self._clip_factors = [], []
        for variable, penalty in zip(variables, self._penalties, strict=True):
            slow = self.add_variable_from_reference(variable, "slow") if penalty else None
            self._slow_gradients.append(slow)
            self._clip_factors.append(self._add_scalar(variable, "ones") if penalty else None)
        self._build_slots(variables)
        # Plain variables, which Keras doesn't save: steering lasts for one `fit`.
        with tf.init_scope():
            self._strength = tf.Variable(1.0, trainable=False)
            self._open_rows = [
                penalty and tf.Variable(tf.ones((each.shape[-2], 1), each.dtype), trainable=False)
                for each, penalty in zip(variables, self._penalties, strict=True)
            ]

    def _steer(self, strength: float, open_rows: Mapping[int, np.ndarray]) -> None:
        """For `LiveInputs`: multiply the row penalties by `strength`, and hold rows at zero.

        `open_rows` maps a kernel's `id` to a mask of the rows that aren't held; by default all.
        """
        if self.built:
            self._strength.assign(strength)
            for kernel, slot in zip(self._trainable_variables, self._open_rows, strict=True):
                if slot is not None:
                    mask = np.reshape(open_rows.get(id(kernel), True), (-1, 1))
                    slot.assign(tf.ones_like(slot) * mask)

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        if not self.built and trainable_variables is not None:
            self.build(list(trainable_variables))
        variables = trainable_variables or self._trainable_variables
        self._check_variables_are_known(variables)
        grads = [self._loss_gradient(*pair) for pair in zip(grads, variables, strict=True)]
        if self.clipnorm or self.global_clipnorm:
            self._note_clipping(grads, variables)
        super().apply(grads, trainable_variables)

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        gradient = tf.cast(gradient, variable.dtype)
        direction, gain = self._direction(gradient, index)
        step_size = tf.cast(learning_rate, variable.dtype) * gain
        share = None
        if penalty := self._penalties[index]:
            slow = self._average(self._slow_gradients[index], gradient, _ZERO_ROW_MEMORY)
            is_zero = tf.reduce_all(tf.equal(variable, 0), within_a_row(variable), keepdims=True)
            direction = tf.where(is_zero, slow, direction) * self._open_rows[index]
            share = self._clip_factors[index] * tf.cast(self._strength, variable.dtype)
        self.assign(variable, proximal_step(variable, direction, step_size, penalty, share))

    def _build_slots(self, variables: Sequence[keras.Variable]) -> None:
        raise NotImplementedError

    def _direction(self, gradient: tf.Tensor, index: int) -> tuple[tf.Tensor, tf.Tensor | float]:
        """An average of the gradients, and what to multiply the learning rate by."""
        raise NotImplementedError

    def _loss_gradient(self, gradient: Any, variable: keras.Variable) -> tf.Tensor | None:
        """Take the penalty's gradient out, or the proximal step would count it twice."""
        if gradient is None:
            return None
        gradient = tf.convert_to_tensor(gradient)  # an Embedding's is sparse
        penalty = self._penalties[self._get_variable_index(variable)]
        if penalty is None:
            return gradient
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        own = self.scale_loss(penalty.gradient(tf.convert_to_tensor(variable))) / replicas
        return gradient - tf.cast(own, gradient.dtype)

    def _note_clipping(self, grads: Sequence[Any], variables: Sequence[keras.Variable]) -> None:
        """Clipping shortens the step. The proximal step must follow, or alpha would grow."""
        limit = (self.clipnorm or self.global_clipnorm) * (self.loss_scale_factor or 1)
        for gradient, variable in zip(grads, variables, strict=True):
            factor = self._clip_factors[self._get_variable_index(variable)]
            if factor is not None and gradient is not None:
                norm = tf.linalg.global_norm([gradient] if self.clipnorm else list(grads))
                self.assign(factor, limit / tf.maximum(norm, limit))

    def _add_scalar(self, variable: keras.Variable, initializer: str) -> keras.Variable:
        return self.add_variable((), initializer, variable.dtype, aggregation="mean")

    def _average(self, slot: keras.Variable, value: tf.Tensor, memory: float) -> tf.Tensor:
        """Update a moving average, and return it corrected for having started at zero."""
        updated = moving_average(tf.convert_to_tensor(slot), value, memory)
        self.assign(slot, updated)
        return updated / total_weight(memory, self._count(value))

    def _count(self, like: tf.Tensor) -> tf.Tensor:
        return tf.cast(self.iterations + 1, like.dtype)


@keras.saving.register_keras_serializable(package="kfs")
class ProximalSGD(ProximalOptimizer):
    """Keras's SGD, except that rows under `L21m2` or `L21` become exactly zero.

    >>> model.compile(ProximalSGD(0.1), "mse")

    A penalised kernel W becomes  prox(W − rate · gradient of the loss).  Other arguments are
    those of any Keras optimizer, without `use_ema` and `clipvalue`. In a training loop of your
    own, add `model.losses` to the loss, as `fit` does.
    """

    def __init__(self, learning_rate: Any = 0.01, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum = _checked_memory("momentum", momentum)

    def _build_slots(self, variables: Sequence[keras.Variable]) -> None:
        if self.momentum:
            self._means = self.add_optimizer_variables(variables, "momentum")

    def _direction(self, gradient: tf.Tensor, index: int) -> tuple[tf.Tensor, tf.Tensor | float]:
        if not self.momentum:
            return gradient, 1.0
        gain = total_weight(self.momentum, self._count(gradient)) / (1 - self.momentum)
        return self._average(self._means[index], gradient, self.momentum), gain

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "momentum": self.momentum}


@keras.saving.register_keras_serializable(package="kfs")
class ProximalAdam(ProximalOptimizer):
    """Keras's Adam, except that rows under `L21m2` or `L21` become exactly zero.

    >>> model.compile(ProximalAdam(), "sparse_categorical_crossentropy")

    A penalised kernel has one second moment for all its entries, because the proximal step is
    exact only at one step size. Other arguments are those of any Keras optimizer, without
    `use_ema` and `clipvalue`. In a training loop of your own, add `model.losses` to the loss,
    as `fit` does.
    """

    def __init__(
        self,
        learning_rate: Any = 0.003,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1 = _checked_memory("beta_1", beta_1)
        self.beta_2 = _checked_memory("beta_2", beta_2)
        self.epsilon = float(epsilon)

    def _build_slots(self, variables: Sequence[keras.Variable]) -> None:
        self._means = self.add_optimizer_variables(variables, "momentum")
        self._squares = [
            self._add_scalar(variable, "zeros")
            if _row_penalty(variable)
            else self.add_variable_from_reference(variable, "velocity")
            for variable in variables
        ]

    def _direction(self, gradient: tf.Tensor, index: int) -> tuple[tf.Tensor, tf.Tensor | float]:
        rule, count = Adam(self.beta_1, self.beta_2, self.epsilon), self._count(gradient)
        squared = (
            tf.reduce_mean(tf.square(gradient)) if self._penalties[index] else tf.square(gradient)
        )
        mean = rule.direction(tf.convert_to_tensor(self._means[index]), gradient)
        square, gain = rule.gain(tf.convert_to_tensor(self._squares[index]), squared, count)
        self.assign(self._means[index], mean)
        self.assign(self._squares[index], square)
        return mean / total_weight(self.beta_1, count), gain

    def get_config(self) -> dict[str, Any]:
        own = {"beta_1": self.beta_1, "beta_2": self.beta_2, "epsilon": self.epsilon}
        return {**super().get_config(), **own}


def _row_penalty(variable: keras.Variable) -> RowPenalty | None:
    regularizer = getattr(variable, "regularizer", None)
    return regularizer if isinstance(regularizer, RowPenalty) else None


def _check_penalties(optimizer: str, variables: Sequence[keras.Variable]) -> None:
    for variable in variables:
        if variable.name.startswith("lora_") and _row_penalty(variable):
            raise InputError(
                f"{optimizer} can't make zero rows through LoRA ({variable.path}). "
                "Train that layer without LoRA."
            )
        if getattr(variable, "overwrite_with_gradient", False):
            raise InputError(
                f"{optimizer} can't train a quantized layer ({variable.path}). "
                "Train and prune first, then quantize."
            )
    if not any(_row_penalty(variable) for variable in variables):
        warnings.warn(
            f"{optimizer} found no trainable kernel with an L21m2 or L21 penalty, so no row will "
            "become zero. Pass kernel_regularizer when you create the layer: setting it "
            "on a built layer has no effect.",
            stacklevel=2,
        )


def _checked_memory(name: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise InputError(f"{name} must be at least 0 and under 1. Got {value!r}.")
    return float(value)

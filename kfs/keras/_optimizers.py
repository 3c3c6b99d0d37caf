"""These optimizers take a row penalty's proximal step, so that rows become exactly zero."""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kfs._core.errors import InputError
from kfs.keras._kept_rows import KeptRows, penalty_strength
from kfs.keras._regularizers import RowPenalty
from kfs.keras._update_rule import (
    ZERO_ROW_MEMORY,
    Adam,
    Moments,
    Proximal,
    Sgd,
    moving_average,
    reviving_proximal,
    take_step,
    total_weight,
)

Slots = list[keras.Variable | None]  # one for each variable


class ProximalOptimizer(keras.optimizers.Optimizer):
    """Take a gradient step on the loss alone, then the penalty's proximal step of the same size.

    A subclass names the rule, and makes the slots for the moments that it keeps.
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
        self._penalties = [row_penalty(variable) for variable in variables]
        self._slow_gradients: list[Any] = []
        self._clip_factors: list[Any] = []
        for variable, penalty in zip(variables, self._penalties, strict=True):
            slow = self.add_variable_from_reference(variable, "slow") if penalty else None
            self._slow_gradients.append(slow)
            self._clip_factors.append(self._add_scalar(variable, "ones") if penalty else None)
        self._means, self._squares = self._build_slots(variables)

    def apply(self, grads: Sequence[Any], trainable_variables: Any = None) -> None:
        if not self.built and trainable_variables is not None:
            self.build(list(trainable_variables))
        variables = trainable_variables or self._trainable_variables
        self._check_variables_are_known(variables)
        grads = [each if each is None else tf.convert_to_tensor(each) for each in grads]  # dense
        grads = [loss_gradient(self, *pair) for pair in zip(grads, variables, strict=True)]
        if self.clipnorm or self.global_clipnorm:
            self._note_clipping(grads, variables)
        super().apply(grads, trainable_variables)

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        gradient = tf.cast(gradient, variable.dtype)
        mean, square = self._means[index], self._squares[index]
        old = [tf.zeros((), variable.dtype) if slot is None else slot for slot in (mean, square)]
        count = tf.cast(self.iterations, variable.dtype)
        (weight,), moments = take_step(
            self._rule,
            [variable],
            [gradient],
            Moments((tf.convert_to_tensor(old[0]),), tf.expand_dims(old[1], 0), count),
            tf.cast(learning_rate, variable.dtype),
            [self._proximal(index, variable, gradient, count + 1)],
            None if self._penalties[index] else tf.square(gradient)[None],
        )
        self.assign(variable, weight)
        for slot, value in ((mean, moments.means[0]), (square, moments.squares[0])):
            if slot is not None:
                self.assign(slot, value)

    @property
    def _rule(self) -> Adam | Sgd:
        raise NotImplementedError

    def _build_slots(self, variables: Sequence[keras.Variable]) -> tuple[Slots, Slots]:
        """Return those of the mean gradients and of their squares."""
        raise NotImplementedError

    def _proximal(
        self, index: int, kernel: tf.Variable, gradient: tf.Tensor, count: tf.Tensor
    ) -> Proximal | None:
        if (penalty := self._penalties[index]) is None:
            return None
        slot = self._slow_gradients[index]
        slow = moving_average(tf.convert_to_tensor(slot), gradient, ZERO_ROW_MEMORY)
        self.assign(slot, slow)
        strength = penalty_strength(self._trainable_variables[index], kernel.dtype)
        share = self._clip_factors[index] * strength
        slow /= total_weight(ZERO_ROW_MEMORY, count)
        return reviving_proximal(penalty, kernel, slow, share)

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


@keras.saving.register_keras_serializable(package="kfs")
class ProximalSGD(ProximalOptimizer):
    """Train as Keras's SGD does, except that rows under `L21m2` or `L21` become exactly zero.

    A penalised kernel W becomes  prox(W − rate · gradient of the loss).  In a training loop of
    your own, add `model.losses` to the loss, as `fit` does.

    Parameters
    ----------
    learning_rate : float or schedule, default=0.01
        The size of a step.
    momentum : float, default=0.0
        The memory of the earlier steps.
    **kwargs : dict
        The arguments of any Keras optimizer, without `use_ema` and `clipvalue`.

    Examples
    --------
    >>> import numpy as np
    >>> import keras
    >>> from kfs.keras import L21m2, ProximalSGD
    >>> keras.utils.set_random_seed(0)
    >>> X = np.random.default_rng(0).normal(size=(300, 10)).astype("float32")
    >>> y = X[:, 2] - X[:, 7]
    >>> first = keras.layers.Dense(16, "relu", kernel_regularizer=L21m2(0.05))
    >>> model = keras.Sequential([keras.Input((10,)), first, keras.layers.Dense(1)])
    >>> model.compile(ProximalSGD(0.1), "mse")
    >>> history = model.fit(X, y, epochs=30, verbose=0)
    >>> np.flatnonzero(first.kernel.numpy().any(axis=1)).tolist()
    [2, 7]
    """

    def __init__(self, learning_rate: Any = 0.01, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum = _checked_memory("momentum", momentum)

    @property
    def _rule(self) -> Sgd:
        return Sgd(self.momentum)

    def _build_slots(self, variables: Sequence[keras.Variable]) -> tuple[Slots, Slots]:
        none: Slots = [None] * len(variables)
        return self.add_optimizer_variables(variables, "momentum") if self.momentum else none, none

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "momentum": self.momentum}


@keras.saving.register_keras_serializable(package="kfs")
class ProximalAdam(ProximalOptimizer):
    """Train as Keras's Adam does, except that rows under `L21m2` or `L21` become exactly zero.

    A penalised kernel has one second moment for all its entries, because the proximal step is
    exact only at one step size. In a training loop of your own, add `model.losses` to the loss,
    as `fit` does.

    Parameters
    ----------
    learning_rate : float or schedule, default=0.003
        The size of a step.
    beta_1 : float, default=0.9
        The memory of the mean gradient.
    beta_2 : float, default=0.999
        The memory of the mean squared gradient.
    epsilon : float, default=1e-7
        It keeps a division finite.
    **kwargs : dict
        The arguments of any Keras optimizer, without `use_ema` and `clipvalue`.

    Examples
    --------
    >>> import numpy as np
    >>> import keras
    >>> from kfs.keras import L21m2, ProximalAdam
    >>> keras.utils.set_random_seed(0)
    >>> X = np.random.default_rng(0).normal(size=(300, 10)).astype("float32")
    >>> y = X[:, 2] - X[:, 7]
    >>> first = keras.layers.Dense(16, "relu", kernel_regularizer=L21m2(0.05))
    >>> model = keras.Sequential([keras.Input((10,)), first, keras.layers.Dense(1)])
    >>> model.compile(ProximalAdam(0.01), "mse")
    >>> history = model.fit(X, y, epochs=30, verbose=0)
    >>> np.flatnonzero(first.kernel.numpy().any(axis=1)).tolist()
    [2, 7]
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

    @property
    def _rule(self) -> Adam:
        return Adam(self.beta_1, self.beta_2, self.epsilon)

    def _build_slots(self, variables: Sequence[keras.Variable]) -> tuple[Slots, Slots]:
        means = self.add_optimizer_variables(variables, "momentum")
        return means, [
            self._add_scalar(variable, "zeros")
            if row_penalty(variable)
            else self.add_variable_from_reference(variable, "velocity")
            for variable in variables
        ]

    def get_config(self) -> dict[str, Any]:
        own = {"beta_1": self.beta_1, "beta_2": self.beta_2, "epsilon": self.epsilon}
        return {**super().get_config(), **own}


def row_penalty(variable: keras.Variable) -> RowPenalty | None:
    regularizer = getattr(variable, "regularizer", None)
    return regularizer if isinstance(regularizer, RowPenalty) else None


def loss_gradient(
    optimizer: keras.optimizers.Optimizer, gradient: Any, variable: keras.Variable
) -> Any:
    """Take the row penalty's gradient out, or the proximal step would count it twice."""
    if gradient is None or (penalty := row_penalty(variable)) is None:
        return gradient
    gradient = tf.convert_to_tensor(gradient)  # an Embedding's is sparse
    own = penalty.gradient(tf.convert_to_tensor(variable))
    own = optimizer.scale_loss(own * penalty_strength(variable, own.dtype))
    own /= tf.distribute.get_strategy().num_replicas_in_sync
    gradient -= tf.cast(own, gradient.dtype)
    held = variable.constraint
    return gradient * tf.cast(held.rows, gradient.dtype) if isinstance(held, KeptRows) else gradient


def _check_penalties(optimizer: str, variables: Sequence[keras.Variable]) -> None:
    for variable in variables:
        if variable.name.startswith("lora_") and row_penalty(variable):
            raise InputError(
                f"{optimizer} can't make zero rows through LoRA ({variable.path}). "
                "Train that layer without LoRA."
            )
        if getattr(variable, "overwrite_with_gradient", False):
            raise InputError(
                f"{optimizer} can't train a quantized layer ({variable.path}). "
                "Train and prune first, then quantize."
            )
    if not any(row_penalty(variable) for variable in variables):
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

"""`LiveInputs` leaves this constraint on a kernel. Saved `.keras` files name it."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable(package="kfs")
class KeptRows(keras.constraints.Constraint):
    """It holds a kernel's other rows at zero, under any optimizer, and scales its row penalty.

    `rows` is a mask, and `inner` is the constraint that the kernel had before.
    """

    def __init__(
        self, rows: Sequence[bool], strength: float = 1.0, inner: Callable[..., Any] | None = None
    ) -> None:
        self.inner = keras.constraints.get(inner)
        with tf.init_scope():  # variables, so that a traced training step sees a change
            self.rows = tf.Variable(np.array(rows, "f4")[:, None], trainable=False)
            self.strength = tf.Variable(float(strength), trainable=False)

    def __call__(self, kernel: Any) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.inner(kernel) if self.inner else kernel)
        return kernel * tf.cast(self.rows, kernel.dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            "rows": self.rows.numpy()[:, 0].astype(bool).tolist(),
            "strength": float(self.strength),
            "inner": keras.constraints.serialize(self.inner),
        }


def penalty_strength(kernel: Any, dtype: Any) -> tf.Tensor | float:
    """Return what the row penalty of a Keras variable is multiplied by."""
    held = getattr(kernel, "constraint", None)
    return tf.cast(held.strength, dtype) if isinstance(held, KeptRows) else 1.0

"""The layer after the head of the models that kfs trains. Saved `.keras` files name it."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf


@keras.saving.register_keras_serializable(package="kfs")
class Fallback(keras.layers.Layer):
    """Replaces the outputs of a row that has a gap in every one of `columns`.

    What it gets in their place is one dense layer of the encoded `inputs`, which may be none.
    """

    def __init__(
        self,
        columns: list[int],
        inputs: list[int],
        kernel: list[list[float]],
        bias: list[float],
        head: str,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self._config = {"columns": columns, "inputs": inputs, "kernel": kernel, "bias": bias}
        self._config["head"] = self.head = head
        self.columns, self.read = np.array(columns), np.array(inputs, int)
        self.slopes = np.array(kernel, self.dtype).reshape(len(inputs), len(bias))
        self.level = np.array([bias], self.dtype)

    def call(self, raw: tf.Tensor, encoded: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        # In float32, since older versions of onnxruntime have neither operation for float64.
        is_gap = tf.math.is_nan(tf.cast(tf.gather(raw, self.columns, axis=1), tf.float32))
        share = tf.reduce_min(tf.cast(is_gap, tf.float32), axis=1, keepdims=True)
        share, known = tf.cast(share, self.dtype), tf.constant(self.level)
        if len(self.read):
            known += tf.cast(tf.gather(encoded, self.read, axis=1), self.dtype) @ self.slopes
        return (1 - share) * outputs + share * keras.activations.get(self.head)(known)

    def compute_output_spec(self, *parts: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(parts[-1].shape, self.dtype)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config.pop("autocast", None)
        return {**config, **self._config}

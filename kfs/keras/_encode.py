"""These layers surround the network in the models that kfs trains.

Saved `.keras` files name them.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kfs._core.schema import GAP, NUMERIC, Schema


@keras.saving.register_keras_serializable(package="kfs")
class Encode(keras.layers.Layer):
    """It fills gaps, codes categories and scales, as `Schema.encode` does. Its output is
    float32.
    """

    def __init__(
        self,
        source: list[int],
        level: list[int],
        mean: list[float],
        gain: list[float],
        clip: list[list[float]] | float | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._config = {"source": source, "level": level, "mean": mean, "gain": gain, "clip": clip}
        limit = np.array(clip) if isinstance(clip, list) else clip or np.inf
        self.schema = Schema(
            np.array(source), np.array(level), np.array(mean), np.array(gain), limit
        )

    def call(self, raw: tf.Tensor) -> tf.Tensor:
        schema = self.schema
        raw = tf.gather(raw, schema.source, axis=1)
        scaled = tf.cast((raw - schema.mean) * schema.gain, tf.float32)
        # tf2onnx turns a `where` into products, which pass NaN on, unless it reads `is_nan` itself.
        is_gap = tf.math.is_nan(scaled)
        scaled = tf.where(is_gap, 0.0, scaled)
        if (schema.level != NUMERIC).any():
            # In float32, since older versions of onnxruntime can't compare float64.
            is_level = tf.equal(tf.cast(raw, tf.float32), schema.level.astype("f4"))
            flags = tf.cast(is_level & (schema.level >= 0) | is_gap, tf.float32)
            coded = (flags - schema.mean.astype("f4")) * schema.gain.astype("f4")
            is_coded = (schema.level != NUMERIC) & (~is_gap | (schema.level == GAP))
            scaled = tf.where(is_coded, coded, scaled)
        low, high = schema.limits.astype("f4")
        return tf.minimum(tf.maximum(scaled, low), high)

    def compute_output_spec(self, raw: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((raw.shape[0], len(self.schema.level)), "float32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._config}


@keras.saving.register_keras_serializable(package="kfs")
class Fallback(keras.layers.Layer):
    """It replaces the outputs of a row that has a gap in every one of `columns`.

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


@keras.saving.register_keras_serializable(package="kfs")
class Ceiling(keras.layers.Layer):
    """It gives each output an upper limit of its own."""

    def __init__(self, limits: list[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.limits = np.array(limits, self.dtype)

    def call(self, outputs: tf.Tensor) -> tf.Tensor:
        return tf.minimum(outputs, self.limits)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "limits": self.limits.tolist()}

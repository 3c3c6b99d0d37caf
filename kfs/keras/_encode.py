"""The first layer of the models that kfs trains. Saved `.keras` files name it."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kfs._core.schema import GAP, NUMERIC, Schema


@keras.saving.register_keras_serializable(package="kfs")
class Encode(keras.layers.Layer):
    """Fills gaps, codes categories and scales, as `Schema.encode` does. Its output is float32."""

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

"""The first layer of the models that kfs trains. Saved `.keras` files name it."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kfs._core.schema import NUMERIC, Schema


@keras.saving.register_keras_serializable(package="kfs")
class Encode(keras.layers.Layer):
    """Fills gaps, codes categories and scales, as `Schema.encode` does. Its output is float32."""

    def __init__(
        self,
        source: list[int],
        level: list[int],
        mean: list[float],
        gain: list[float],
        clip: float | None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._config = {"source": source, "level": level, "mean": mean, "gain": gain, "clip": clip}
        self.schema = Schema(
            np.array(source), np.array(level), np.array(mean), np.array(gain), clip or np.inf
        )

    def call(self, raw: tf.Tensor) -> tf.Tensor:
        schema = self.schema
        coded = schema.level != NUMERIC
        if coded.any():
            raw = tf.gather(raw, schema.source, axis=1)
            is_level = tf.cast(tf.equal(raw, tf.constant(schema.level, raw.dtype)), raw.dtype)
            raw = tf.where(coded & ~tf.math.is_nan(raw), is_level, raw)
        scaled = tf.cast((raw - schema.mean) * schema.gain, tf.float32)
        scaled = tf.where(tf.math.is_nan(scaled), 0.0, scaled)
        if np.isfinite(schema.clip):
            scaled = tf.clip_by_value(scaled, -schema.clip, schema.clip)
        return scaled

    def compute_output_spec(self, raw: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((raw.shape[0], len(self.schema.level)), "float32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._config}

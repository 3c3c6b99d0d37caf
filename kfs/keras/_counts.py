"""This layer comes before `Encode` in a model of counts. Saved `.keras` files name it."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from kfs._core.counts import EMPTY_ROW, MILLION


@keras.saving.register_keras_serializable(package="kfs")
class LogPerMillion(keras.layers.Layer):
    """It does what `ModelCard.normalised` does. The last input is the row's total."""

    def __init__(self, is_count: list[bool], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.is_count = np.array(is_count)

    def call(self, raw: tf.Tensor) -> tf.Tensor:
        columns, total = raw[:, :-1], raw[:, -1:]
        logs = tf.math.log(1 + columns / (total + EMPTY_ROW) * MILLION)  # ONNX has no log1p
        # Not `where`, which tf2onnx turns into products that pass the other side's NaN on.
        places = np.arange(len(self.is_count)) + len(self.is_count) * self.is_count
        return tf.gather(tf.concat([columns, logs], axis=1), places, axis=1)

    def compute_output_spec(self, raw: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor((raw.shape[0], len(self.is_count)), raw.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "is_count": self.is_count.tolist()}

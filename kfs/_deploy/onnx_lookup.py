"""This lookup table converts to ONNX, whatever its keys."""

import json
from typing import Any

import keras
import numpy as np
import tensorflow as tf


class Lookup(keras.layers.Layer):
    """It takes text or whole numbers, and gives int64 codes.

    It exists to be converted, and can't be run.

    It leaves a mark in TensorFlow's graph, which `convert_lookup` replaces. Without a code for
    `unknown` keys, the converted file fails on one, as Keras does.
    """

    def __init__(self, table: dict[Any, int], unknown: int | None) -> None:
        super().__init__()
        codes, self._codes = list(table.values()), None
        if unknown is None:  # it gets a position past the end of the codes
            codes, unknown, self._codes = list(range(len(table))), len(table), np.array(codes)
        self._mark = json.dumps([list(table), codes, unknown])

    def call(self, keys: tf.Tensor) -> tf.Tensor:
        keys = keys if keys.dtype == tf.string else tf.cast(keys, tf.int64)
        (codes,) = tf.raw_ops.PyFunc(input=[keys], token=self._mark, Tout=[tf.int64])
        codes = tf.reshape(codes, tf.shape(keys))  # or tf2onnx wouldn't know the shape
        return codes if self._codes is None else tf.gather(self._codes, codes)

    def compute_output_spec(self, keys: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(keys.shape, "int64")


def convert_lookup(graph: Any, node: Any, name: str, args: Any) -> None:
    keys, codes, unknown = json.loads(node.get_attr_value("token"))
    node.attr.clear()
    node.type, node.domain = "LabelEncoder", "ai.onnx.ml"
    node.set_attr("keys_strings" if isinstance(keys[0], str) else "keys_int64s", keys)
    node.set_attr("values_int64s", codes)
    node.set_attr("default_int64", unknown)

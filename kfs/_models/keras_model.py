"""Turn a trained panel into a Keras model that takes raw values."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from kfs._core.model import Model
from kfs._core.targets import KINDS
from kfs._core.targets.links import ACTIVATIONS, grade_layer
from kfs._deploy.precision import has_imprecise_outputs, imprecise_columns
from kfs.keras._counts import LogPerMillion
from kfs.keras._encode import Ceiling, Encode, Fallback


def to_keras(model: Model, dtype: str | None = None, is_count: Sequence[bool] = ()) -> keras.Model:
    """By default the input is float32, or float64 if a column needs it. So is the output.

    `is_count` is that of the model's card. With it, the row's total is one more input.
    """
    schema, network = model.schema, model.network
    dtype = dtype or ("float64" if len(imprecise_columns(model)) else "float32")
    x = features = keras.Input((len(model.columns) + bool(is_count),), dtype=dtype, name="features")
    if is_count:
        x = LogPerMillion(list(is_count), dtype=dtype, name="counts")(x)
    raw = x
    lists = {name: getattr(schema, name).tolist() for name in ("source", "level", "mean", "gain")}
    x = encoded = Encode(**lists, clip=schema.limits.tolist(), dtype=dtype, name="encode")(x)
    for depth, weights in enumerate(zip(network.kernels[:-1], network.biases, strict=False), 1):
        x = _dense(x, *weights, "relu", f"hidden{depth}")
    kernel = network.kernels[-1]
    if network.skip is not None:
        x = keras.layers.Concatenate(dtype="float32", name="skip")([x, encoded])
        kernel = np.r_[kernel, network.skip]
    head = ACTIVATIONS.get(model.link, KINDS[model.task].activation)
    precision = "float64" if has_imprecise_outputs(model) else "float32"
    outputs = _dense(x, kernel, network.biases[-1], head, "head", precision)
    if model.ceiling is not None:
        outputs = Ceiling(model.ceiling.tolist(), dtype=precision, name="ceiling")(outputs)
    if model.fallback and model.needs_one_of is not None:
        (slopes,), (bias,) = model.fallback.kernels, model.fallback.biases
        read = np.flatnonzero(slopes.any(axis=1))
        known = (read.tolist(), slopes[read].tolist(), bias.tolist())
        layer = Fallback(
            model.needs_one_of.tolist(), *known, head, dtype=precision, name="fallback"
        )
        outputs = layer(raw, encoded, outputs)
    if model.grades:
        outputs = _dense(outputs, *grade_layer(model.grades), "relu", "grades")
    return keras.Model(features, outputs, name="panel")


def _dense(
    x: Any, kernel: np.ndarray, bias: np.ndarray, activation: str, name: str, dtype: str = "float32"
) -> Any:
    settings = {"kernel_initializer": "zeros", "dtype": dtype, "name": name}
    layer = keras.layers.Dense(len(bias), activation, **settings)
    outputs = layer(x)
    layer.set_weights([kernel, bias])
    return outputs

"""Comparing a model with its copy when there is no data at hand."""

import math

import keras
import numpy as np
from keras import layers

from kfs.keras._rebuild import per_column, rebuild, statistics
from kfs.keras._structure import all_layers, find_links

_PROBE_ROWS = 256


def probe_rows(model: keras.Model) -> np.ndarray:
    """Random inputs that reach the first Dense layer at about mean 0 and variance 1."""
    (features,) = model.inputs
    shape = features.shape[1:]
    rows = np.random.default_rng(0).normal(size=(_PROBE_ROWS, math.prod(shape)))
    for layer in reversed(find_links(model)[0].between):
        if isinstance(layer, layers.Rescaling):
            scale = per_column(layer, layer.scale)
            rows = (rows - per_column(layer, layer.offset)) / np.where(scale == 0, 1, scale)
        elif isinstance(layer, layers.BatchNormalization) or (
            isinstance(layer, layers.Normalization) and not layer.invert
        ):
            mean, variance = statistics(layer)
            rows = rows * np.sqrt(variance) + mean
    dtype = "float64" if features.dtype == "float64" else "float32"
    return rows.reshape(-1, *shape).astype(features.dtype).astype(dtype)


def flat(rows: np.ndarray) -> np.ndarray:
    return rows.reshape(len(rows), -1)


def without_half_precision(model: keras.Model) -> keras.Model:
    """`model`, or a float32 copy where its 16-bit rounding would hide a real difference."""
    is_half = any("16" in str(layer.compute_dtype) for layer in all_layers(model))
    return rebuild(model, {}, in_float32=True) if is_half else model

"""A trained panel as a Keras model that takes raw values, and as an ONNX file."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from kfs._core.card import ModelCard
from kfs._core.counts import MILLION
from kfs._core.errors import InputError, listing
from kfs._core.model import Model, Network
from kfs._core.schema import NUMERIC, Schema
from kfs._core.targets import KINDS
from kfs._deploy.c_header import is_header, write_panel_header
from kfs._deploy.onnx_file import write_onnx
from kfs.keras._counts import LogPerMillion
from kfs.keras._encode import Encode

_PROBE_ROWS = 256
_TOLERATED_ROUNDING = 1e-3  # of a column's standard deviation


def to_keras(model: Model, dtype: str | None = None, is_count: Sequence[bool] = ()) -> keras.Model:
    """By default the input is float32, or float64 if a column needs it.

    `is_count` is that of the model's card. With it, the row's total is one more input.
    """
    schema, network = model.schema, model.network
    dtype = dtype or ("float64" if len(_imprecise_columns(schema)) else "float32")
    x = features = keras.Input((len(model.columns) + bool(is_count),), dtype=dtype, name="features")
    if is_count:
        x = LogPerMillion(list(is_count), dtype=dtype, name="counts")(x)
    lists = {name: getattr(schema, name).tolist() for name in ("source", "level", "mean", "gain")}
    x = encoded = Encode(**lists, clip=schema.limits.tolist(), dtype=dtype, name="encode")(x)
    for depth, weights in enumerate(zip(network.kernels[:-1], network.biases, strict=False), 1):
        x = _dense(x, *weights, "relu", f"hidden{depth}")
    kernel = network.kernels[-1]
    if network.skip is not None:
        x = keras.layers.Concatenate(dtype="float32", name="skip")([x, encoded])
        kernel = np.r_[kernel, network.skip]
    outputs = _dense(x, kernel, network.biases[-1], KINDS[model.task].activation, "head")
    return keras.Model(features, outputs, name="panel")


def _dense(x: Any, kernel: np.ndarray, bias: np.ndarray, activation: str, name: str) -> Any:
    settings = {"kernel_initializer": "zeros", "dtype": "float32", "name": name}
    layer = keras.layers.Dense(len(bias), activation, **settings)
    outputs = layer(x)
    layer.set_weights([kernel, bias])
    return outputs


def from_keras(network: keras.Model, task: str) -> Model:
    """The inverse of `to_keras`. The model's columns count from 0."""
    if not any(isinstance(layer, Encode) for layer in network.layers):
        raise InputError("The run's model.keras isn't one that kfs-train wrote. Train again.")
    weights = network.get_weights()
    schema = network.get_layer("encode").schema
    skip = None
    if any(layer.name == "skip" for layer in network.layers):
        weights[-2], skip = np.split(weights[-2], [-len(schema.column)])
    return Model(task, schema, Network(tuple(weights[::2]), tuple(weights[1::2]), skip))


def drop_small_rows(model: Model, threshold: float) -> tuple[Model, np.ndarray, float]:
    """Return the smaller model, the positions of its columns, and how far the outputs moved."""
    schema, network = model.schema, model.network
    first = np.hstack([part for part in (network.kernels[0], network.skip) if part is not None])
    staying = np.sqrt(np.bincount(schema.source, np.square(first).sum(axis=1))) > threshold
    if not staying.any():
        raise InputError(f"A threshold of {threshold:g} would drop every column. Lower it.")
    inputs = staying[schema.source]
    smaller = Model(model.task, schema.take(inputs), network.narrowed(inputs))
    probe = _probe(schema)
    moved = np.abs(smaller.predict(probe[:, staying]) - model.predict(probe)).max()
    return smaller, np.flatnonzero(staying), float(moved)


def export_panel(
    model: Model,
    card: ModelCard,
    path: Path | str,
    float64: bool = False,
    label_index: bool = False,
    int8: bool = False,
) -> float:
    """Write the ONNX file or the C header, and return its largest difference from the model."""
    if is_header(path):
        if float64 or label_index:
            raise InputError(
                "A C header takes floats and gives no label. Leave out float64 and label_index."
            )
        return write_panel_header(model, card, path, probe_inputs(model, card), int8).difference
    if int8:
        raise InputError(f"int8 is for a C header, and {path} doesn't end in .h.")
    card = replace(card, label_index=True) if label_index and card.classes else card
    imprecise = _imprecise_columns(model.schema)
    if len(imprecise) and not float64:
        warnings.warn(
            f"The file's float32 input loses detail in {listing(np.take(card.features, imprecise))}"
            ", whose values are large beside their spread. Export with --float64 (float64=True).",
            stacklevel=3,
        )
    network = to_keras(model, "float64" if float64 else "float32", card.is_count)
    return write_onnx(network, path, card, probe_inputs(model, card))


def probe_inputs(model: Model, card: ModelCard) -> np.ndarray:
    """Made-up rows of the card's features, on which to check an exported model."""
    rows = _probe(model.schema)
    if not card.counts:
        return rows
    totals = np.geomspace(1e3, 1e8, len(rows))[:, None]
    rows[:, card.is_count] = np.expm1(rows[:, card.is_count].clip(0, 14)) * totals / MILLION
    return np.c_[rows, totals]


def _imprecise_columns(schema: Schema) -> np.ndarray:
    first = np.unique(schema.source, return_index=True)[1]  # the input that is the column's value
    rounding = (np.abs(schema.mean) * np.finfo("f4").eps * schema.gain)[first]
    return np.flatnonzero((rounding > _TOLERATED_ROUNDING) & (schema.level[first] == NUMERIC))


def _probe(schema: Schema) -> np.ndarray:
    """Raw rows with the spread of the training rows, every level, and some gaps."""
    rng = np.random.default_rng(0)
    first = np.unique(schema.source, return_index=True)[1]
    counts = np.maximum.reduceat(schema.level, first).clip(0) + 1
    spread = np.divide(1, schema.gain, out=np.ones_like(schema.gain), where=schema.gain > 0)
    shape = (_PROBE_ROWS, len(first))
    numbers = schema.mean[first] + spread[first] * rng.standard_normal(shape)
    rows = np.where(schema.level[first] == NUMERIC, numbers, rng.integers(counts, size=shape))
    return np.where(rng.random(shape) < 0.05, np.nan, rows)

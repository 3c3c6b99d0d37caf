"""Call a model on NumPy rows, which come as one array for each of `model.inputs`."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf


def outputs_of(model: keras.Model, rows: Sequence[np.ndarray]) -> np.ndarray:
    """Return what `model` predicts. Unlike `predict`, it traces nothing and leaves nothing
    behind.
    """
    return side_by_side(model(as_inputs(model, as_tensors(model, rows)), training=False))


def as_tensors(model: keras.Model, rows: Sequence[np.ndarray]) -> list[tf.Tensor]:
    return [
        tf.constant(part) if given.dtype == "string" else tf.cast(part, given.dtype)
        for part, given in zip(rows, model.inputs, strict=True)
    ]


def as_inputs(model: keras.Model, parts: Sequence[Any]) -> Any:
    """Put these in the list or dictionary that the model may have been built on."""
    if isinstance(model, keras.Sequential):
        return parts[0]
    return keras.tree.pack_sequence_as(model.input, parts)


def as_outputs(model: keras.Model, parts: Sequence[Any]) -> Any:
    """Arrange these as the model returns its outputs."""
    if isinstance(model, keras.Sequential):
        return parts[0] if len(parts) == 1 else list(parts)
    return keras.tree.pack_sequence_as(model.output, parts)


def input_names(model: keras.Model) -> list[str]:
    """List, in the order of `model.inputs`, the keys that the model takes, or the inputs' own
    names.
    """
    return _keys(as_inputs(model, model.inputs), model.inputs, [each.name for each in model.inputs])


def output_names(model: keras.Model) -> list[str]:
    """Return the keys that the model returns, or the names of its last layers."""
    layers = getattr(model, "output_names", None) or [model.layers[-1].name] * len(model.outputs)
    return _keys(as_outputs(model, model.outputs), model.outputs, layers)


def side_by_side(outputs: object) -> np.ndarray:
    """Return every output's values as one float64 matrix, a row an example."""
    parts = [np.asarray(part).astype(np.float64) for part in keras.tree.flatten(outputs)]
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _keys(arranged: Any, tensors: Sequence[Any], defaults: Sequence[str]) -> list[str]:
    pairs = arranged.items() if isinstance(arranged, dict) else []
    keys = {id(tensor): str(key) for key, tensor in pairs}
    return [keys.get(id(each), name) for each, name in zip(tensors, defaults, strict=True)]

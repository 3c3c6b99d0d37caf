"""Calling a model with one input on NumPy rows."""

import keras
import numpy as np


def outputs_of(model: keras.Model, rows: np.ndarray) -> np.ndarray:
    """What `model` predicts. Unlike `predict`, it traces nothing and leaves nothing behind."""
    return side_by_side(model(as_input(model, rows), training=False))


def as_input(model: keras.Model, rows: object) -> object:
    """Put `rows` in the list or dictionary that the model may have been built on."""
    if isinstance(model, keras.Sequential):
        return rows
    return keras.tree.pack_sequence_as(model.input, [rows])


def side_by_side(outputs: object) -> np.ndarray:
    """Every output's values as one float64 matrix, a row an example."""
    parts = [np.asarray(part).astype(np.float64) for part in keras.tree.flatten(outputs)]
    return np.hstack([part.reshape(len(part), -1) for part in parts])

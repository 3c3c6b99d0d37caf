"""Write a Keras model as an ONNX file, once onnxruntime agrees with Keras."""

import logging

import keras
import numpy as np

from kfs._core.card import ModelCard
from kfs._deploy.calling import outputs_of
from kfs._deploy.destination import Destination


def write_onnx(
    model: keras.Model,
    to: Destination,
    card: ModelCard,
    probe: np.ndarray | list[np.ndarray],
    expected: np.ndarray | None = None,
) -> float:
    """Convert `model`, check it on the rows `probe`, write it, and return the largest difference.

    Given an array, the file has the one input `features`. Given a list, it has an input for each
    of the card's features. `card.task` decides its outputs. They are compared with `expected`, by
    default the model's own outputs.
    """
    from kfs._deploy.onnx_graph import to_onnx  # loads tf2onnx and onnx
    from kfs._deploy.verifying import write_verified

    names, parts = (card.features, probe) if isinstance(probe, list) else (["features"], [probe])
    feed = {
        name: part.astype(object if given.dtype == "string" else given.dtype)
        for name, part, given in zip(names, parts, model.inputs, strict=True)
    }
    # tf2onnx tells the root logger of float64 layers, which Python would print.
    logging.root.addHandler(quiet := logging.NullHandler())
    try:
        proto, outputs = to_onnx(model, card, names)
    finally:
        logging.root.removeHandler(quiet)
    if expected is None:
        expected = outputs_of(model, list(feed.values()))
    return write_verified(proto, to, feed, outputs, expected)

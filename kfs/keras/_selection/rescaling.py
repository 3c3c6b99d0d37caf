"""Standardise the inputs of a model that works on them before any kernel does.

A kernel's rows can make up for a column's units, and `Standardized` does that. A gate, a product
or a LayerNormalization in front of the kernel can't, so such a model would select by scale.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import tree

from kfs._deploy.calling import as_inputs
from kfs.keras._selection.rows import Rows
from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Step, Value
from kfs.keras._surgery.rebuild import Copier
from kfs.keras._surgery.structure import Structure

_MORE_EVEN = 0.5  # the fall in the spread of the log slopes that is worth a layer


def rescaled(structure: Structure, rows: Rows) -> keras.Model | None:
    """Return a copy that starts with a Rescaling layer and must be trained afresh, if that makes
    the outputs depend more evenly on the features.

    A model may already scale them in its own way.
    """
    graph, model = structure.graph, structure.model
    merges = [
        s for s in graph.steps if kinds.is_merge(s) and s.outputs[0] in structure.lanes.of_value
    ]
    is_masked = any(kinds.kind(step.op) == "Masking" for step in graph.steps)
    if structure.is_named or is_masked or not (structure.rigid_ports or merges):
        return None
    (features,) = graph.inputs
    if "float" not in features.dtype:
        return None
    (x,) = rows.spread(rows.n_at_once).everything()["x"]
    x = x.reshape(len(x), -1) if x.ndim > len(features.shape) else x
    values = x.reshape(-1, x.shape[-1]).astype(float)
    mean, spread = values.mean(axis=0), values.std(axis=0)
    varies = spread > 0
    scale = 1 / np.where(varies, spread, 1)
    as_given = _unevenness((_slopes(model, x) * spread)[varies])
    if not _unevenness(_slopes(model, (x - mean) * scale)[varies]) < as_given - _MORE_EVEN:
        return None

    dtype = "float64" if features.dtype == "float64" else "float32"
    layer = keras.layers.Rescaling(
        scale.tolist(), (-mean * scale).tolist(), dtype=dtype, name="standardised_inputs"
    )
    copier = Copier({})
    scaled: list[Any] = []

    def call(step: Step, tensors: dict[Value, Any]) -> Any:
        if features in tensors:
            scaled[:] = scaled or [layer(tensors[features])]
            tensors[features] = scaled[0]
        return copier.call(step, tensors)

    return copier.model(graph, call=call)


def _slopes(model: keras.Model, x: np.ndarray) -> np.ndarray:
    """Return, for each feature, the typical slope of a random mix of the outputs."""
    inputs, rng = tf.constant(x, model.inputs[0].dtype), np.random.default_rng(0)
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = tree.flatten(model(as_inputs(model, [inputs]), training=False))
    outputs = [each for each in outputs if each.dtype.is_floating]
    mixes = [tf.constant(rng.standard_normal(each.shape), each.dtype) for each in outputs]
    found = tape.gradient(
        outputs, inputs, mixes, unconnected_gradients=tf.UnconnectedGradients.ZERO
    )
    return (
        np.abs(np.asarray(tf.convert_to_tensor(found), float)).reshape(-1, x.shape[-1]).mean(axis=0)
    )


def _unevenness(slopes: np.ndarray) -> float:
    """Return infinite where the outputs are NaN, or saturated."""
    is_usable = np.isfinite(slopes).all() and slopes.any()
    return float(np.log(slopes + 1e-9 * slopes.max()).std()) if is_usable else np.inf

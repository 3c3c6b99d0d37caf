"""Compare a model with its copy when there is no data at hand."""

import keras
import numpy as np

from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Graph, Value, all_layers, has_graph
from kfs.keras._surgery.rebuild import Copier, statistics
from kfs.keras._surgery.structure import Structure

_PROBE_ROWS, _PROBE_VALUES = 256, 2**20
_ANY_LENGTH = 32  # for an axis whose size is left open


def probe_rows(structure: Structure) -> list[np.ndarray]:
    """Return random rows for each input of `structure.model`, drawn to suit the layers that read
    it.
    """
    graph, rng = structure.graph, np.random.default_rng(0)
    largest = max(np.prod(_shape(value)) for value in graph.inputs)
    n_rows = int(np.clip(_PROBE_VALUES // largest, 4, _PROBE_ROWS))
    rows = [_draw(graph, value, n_rows, rng) for value in graph.inputs]
    return [_typed(part, value.dtype) for part, value in zip(rows, graph.inputs, strict=True)]


def only(structure: Structure, rows: list[np.ndarray], kept: np.ndarray) -> list[np.ndarray]:
    """Return the part of these rows that a compact model reads."""
    return [rows[at] for at in kept] if structure.is_named else [rows[0][..., kept]]


def in_float32(model: keras.Model) -> keras.Model:
    return Copier({}, in_float32=True).model(Graph(model))


def without_half_precision(model: keras.Model) -> keras.Model:
    """Return `model`, or a float32 copy where its 16-bit rounding would hide a real difference."""
    types = [str(layer.compute_dtype) for layer in all_layers(model)]
    types += [each.dtype for layer in all_layers(model) for each in layer.weights]
    types += [each.dtype for each in model.inputs]
    return in_float32(model) if any(name.endswith("float16") for name in types) else model


def _draw(graph: Graph, value: Value, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return known codes, or numbers that reach the first kernel at about mean 0 and variance 1."""
    shape = (n_rows, *_shape(value))
    if not graph.readers[value]:
        return rng.normal(size=shape)
    step = graph.readers[value][0]
    layer, kind = step.op, kinds.kind(step.op)
    if has_graph(layer):
        inner = Graph(layer)
        return _draw(inner, inner.inputs[step.inputs.index(value)], n_rows, rng)
    if hasattr(layer, "get_vocabulary"):
        return rng.choice(np.array(layer.get_vocabulary(), object), shape)
    if kind in ("CategoryEncoding", "Embedding"):
        return rng.integers(getattr(layer, "num_tokens", None) or layer.input_dim, size=shape)
    if kind == "Discretization":
        edges = np.array(layer.bin_boundaries or [0.0])
        return rng.choice(edges, shape) + rng.normal(size=shape) * (np.ptp(edges) or 1) / len(edges)
    if kinds.is_concatenation(step) and len(shape) > 1:
        first = sum(each.shape[-1] for each in step.inputs[: step.inputs.index(value)])
        return _draw(graph, step.outputs[0], n_rows, rng)[..., first : first + shape[-1]]
    if not (kinds.is_elementwise(step) or kind in ("Masking", "Flatten", "Reshape")):
        return rng.normal(size=shape)
    rows = np.resize(_draw(graph, step.outputs[0], n_rows, rng), shape)
    if kind == "Rescaling":
        return (rows - np.array(layer.offset)) / np.where(np.equal(layer.scale, 0), 1, layer.scale)
    if kind == "BatchNormalization" or (kind == "Normalization" and not layer.invert):
        mean, variance = statistics(layer)
        return (rows * np.sqrt(variance) + mean).reshape(shape)
    return rows


def _shape(value: Value) -> list[int]:
    return [size or _ANY_LENGTH for size in value.shape[1:]]


def _typed(rows: np.ndarray, dtype: str) -> np.ndarray:
    if dtype == "string":
        return rows.astype(str).astype(object)
    return (np.abs(rows) if dtype.startswith("uint") else rows).astype(dtype)

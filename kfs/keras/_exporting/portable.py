"""Copy a model in float32, with stand-ins for the layers that tf2onnx can't convert."""

import itertools
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from kfs._core.errors import InputError
from kfs._deploy.onnx_lookup import Lookup
from kfs.keras._surgery.graph import Graph, Step, Value, has_graph
from kfs.keras._surgery.kinds import kind
from kfs.keras._surgery.rebuild import Copier

_LARGEST_CROSS = 2**20  # combinations that a table may hold


def portable(model: keras.Model, is_named: bool) -> keras.Model:
    """Unless the inputs are named, the one input is float32 whatever it was."""
    graph, opened = Graph(model), list[keras.Model]()
    while inner := [op for op in graph.n_calls if has_graph(op)]:
        graph = Graph(model, opened := opened + inner)
    copier = Copier({}, in_float32=True, input_type=None if is_named else "float32")
    n_codes: dict[Value, int] = {}  # where a tensor holds codes from 0

    def call(step: Step, tensors: dict[Value, Any]) -> Any:
        layer, output = step.op, step.outputs[0]
        codes = _codes(step, [tensors[value] for value in step.inputs], n_codes)
        if codes is None:
            return copier.call(step, tensors)
        n_codes[output] = _n_codes(layer)
        if layer.output_mode == "int":
            return codes
        if layer.output_mode == "tf_idf":
            raise _refusal(step, "weighs by tf-idf")
        flags = ops.cast(
            ops.equal(ops.expand_dims(codes, -1), np.arange(n_codes[output])), "float32"
        )
        if len(flags.shape) == len(output.shape):
            return flags
        return (ops.sum if layer.output_mode == "count" else ops.max)(flags, axis=-2)

    return copier.model(graph, call=call)


def _codes(step: Step, inputs: list[Any], n_codes: dict[Value, int]) -> Any:
    """Return the int64 codes that a preprocessing layer would encode, or None for another layer."""
    layer, name = step.op, kind(step.op)
    if name in ("Hashing", "TextVectorization"):
        raise _refusal(step, "has no counterpart")
    if name == "CategoryEncoding":
        return ops.cast(inputs[0], "int64")
    if name == "Discretization":
        edges = np.array(layer.bin_boundaries, "f4")
        is_past = ops.greater_equal(ops.expand_dims(ops.cast(inputs[0], "float32"), -1), edges)
        return ops.cast(ops.sum(ops.cast(is_past, "float32"), axis=-1), "int64")
    if name == "HashedCrossing":
        return _crossed(step, inputs, [n_codes.get(value, math.inf) for value in step.inputs])
    if name not in ("IntegerLookup", "StringLookup"):
        return None
    if layer.invert or layer.num_oov_indices > 1:
        raise _refusal(step, "inverts, or hashes unknown values")
    tokens = [np.asarray(token).item() for token in layer.get_vocabulary()]
    table = {token: code for code, token in enumerate(tokens)}
    unknown = table[layer.oov_token] if layer.num_oov_indices else None
    if layer.mask_token is not None and layer.output_mode != "int":
        table[layer.mask_token] = -1  # it gets no flag
    return Lookup(table, unknown)(inputs[0])


def _crossed(step: Step, inputs: list[Any], sizes: list[Any]) -> Any:
    """ONNX lacks the hash, so every combination is looked up in a table."""
    if math.prod(sizes) > _LARGEST_CROSS:
        raise _refusal(step, "crosses values that aren't a few known codes")
    combinations = np.array(list(itertools.product(*map(range, sizes))))
    hashed = keras.layers.HashedCrossing(step.op.num_bins)(tuple(map(tf.constant, combinations.T)))
    place = inputs[0]
    for codes, size in zip(inputs[1:], sizes[1:], strict=True):
        place = place * size + codes
    return Lookup(dict(enumerate(hashed.numpy().tolist())), -1)(place)


def _n_codes(layer: Any) -> int:
    if hasattr(layer, "vocabulary_size"):
        return layer.max_tokens if layer.pad_to_max_tokens else layer.vocabulary_size()
    if kind(layer) == "Discretization":
        return len(layer.bin_boundaries) + 1
    return getattr(layer, "num_tokens", None) or layer.num_bins


def _refusal(step: Step, cause: str) -> InputError:
    return InputError(
        f"Can't convert {step.label} to ONNX, as it {cause}. "
        "Use a StringLookup or an IntegerLookup, or do that step before the model."
    )

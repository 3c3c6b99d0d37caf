"""Convert a Keras model to an ONNX graph. Importing this module loads tf2onnx and onnx."""

import logging
import threading
from graphlib import TopologicalSorter
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx import helper

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing
from kfs._deploy import onnx_lookup
from kfs._deploy.calling import as_inputs, output_names
from kfs._deploy.onnx_outputs import OPSET, add_outputs, finished, output_name

_converting = threading.Lock()  # tf2onnx keeps its handlers and its counters in globals
# Its failures reach the user as our errors. Without a handler, Python would print them as well.
logging.getLogger("tf2onnx").addHandler(logging.NullHandler())


def to_onnx(
    model: keras.Model, card: ModelCard, inputs: list[str]
) -> tuple[onnx.ModelProto, list[str]]:
    """Return a checked graph with these inputs, the outputs of `card.task` and the metadata; and
    the names of the outputs that are the model's own.
    """
    with _converting:
        graph = _convert(model).graph
    if len(graph.input) != len(inputs):
        raise InputError(
            f"tf2onnx gave the model the inputs {listing(item.name for item in graph.input)}, "
            f"where it has {len(inputs)}. Keep a custom layer's constants in its weights."
        )
    outputs = [output_name(card)] if len(model.outputs) == 1 else output_names(model)
    outputs = _tidy(graph, [*inputs, *outputs])[len(inputs) :]
    add_outputs(graph, card)
    try:
        return finished(graph, card), outputs
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise _unconvertible(error) from error


def _convert(model: keras.Model) -> onnx.ModelProto:
    specs = [
        tf.TensorSpec((None, *given.shape[1:]), given.dtype, f"input{at}")
        for at, given in enumerate(model.inputs)
    ]
    # tf2onnx fails on a Sequential model, so every model goes inside a Functional one.
    inputs = [keras.Input(spec.shape[1:], dtype=spec.dtype.name, name=spec.name) for spec in specs]
    outputs = keras.tree.flatten(model(as_inputs(model, inputs), training=False))
    ends = [_End(dtype=each.dtype, name=f"output{at}")(each) for at, each in enumerate(outputs)]
    handlers = {
        "Erfc": _erfc_as_one_minus_erf,
        "Expm1": _expm1_as_exp_minus_one,
        "Log1p": _log1p_as_log_of_sum,
        "PyFunc": onnx_lookup.convert_lookup,
    }
    try:
        proto, _ = tf2onnx.convert.from_keras(
            keras.Model(inputs if len(inputs) > 1 else inputs[0], ends),
            input_signature=[specs] if len(specs) > 1 else specs,
            opset=OPSET,
            custom_op_handlers={name: (handler, []) for name, handler in handlers.items()},
        )
    except Exception as error:  # tf2onnx raises whatever its handlers ran into
        raise _unconvertible(error) from error
    return proto


class _End(keras.layers.Identity):
    """It keeps the process's lookup tables out of the trace. TensorFlow would warn of them."""

    def call(self, outputs: tf.Tensor) -> tf.Tensor:
        if tf.inside_function():
            outputs.graph.clear_collection("table_initializer")
        return tf.identity(outputs)


def _unconvertible(error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return InputError(
        f"The model can't be converted to ONNX opset {OPSET}, so no file was written: {cause}. "
        "Replace the layer or activation that uses this operation."
    )


def _erfc_as_one_minus_erf(graph: Any, node: Any, name: str, args: Any) -> None:
    """Exact gelu uses Erfc, which ONNX lacks."""
    node.type = "Sub"
    graph.replace_inputs(node, [_one(graph, node), graph.make_node("Erf", node.input).output[0]])


def _expm1_as_exp_minus_one(graph: Any, node: Any, name: str, args: Any) -> None:
    """celu uses Expm1."""
    node.type = "Sub"
    graph.replace_inputs(node, [graph.make_node("Exp", node.input).output[0], _one(graph, node)])


def _log1p_as_log_of_sum(graph: Any, node: Any, name: str, args: Any) -> None:
    node.type = "Log"
    graph.replace_inputs(node, graph.make_node("Add", [*node.input, _one(graph, node)]).output)


def _one(graph: Any, node: Any) -> str:
    dtype = helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.input[0]))
    return graph.make_const(f"{node.name}/one", np.ones((), dtype)).output[0]


def _tidy(graph: onnx.GraphProto, wanted: list[str]) -> list[str]:
    """Order and name everything by structure, since tf2onnx's names come from global counters.

    The inputs and outputs get the `wanted` names, made distinct. Those are returned.
    """
    names = {"": ""}
    for end, name in zip((*graph.input, *graph.output), wanted, strict=True):
        while name in names.values():
            name += "_"
        names[end.name] = name
        sizes = end.type.tensor_type.shape.dim
        for axis, size in enumerate(sizes):
            if not axis or not size.dim_value:
                size.dim_param = f"{name}_{axis}" if axis else "batch"
    given = list(names.values())[1:]
    _rename(graph, names)
    return given


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    def renamed(name: str) -> str:
        return names.setdefault(name, f"kfs/{len(names)}")  # a user's input may be called t1

    nodes = _in_running_order(graph)
    for node in nodes:
        node.input[:] = map(renamed, list(node.input))
        for body in _bodies(node):
            _rename(body, names)
        node.output[:] = map(renamed, list(node.output))
        node.name = f"{node.op_type}_{node.output[0]}"
        node.attribute.sort(key=lambda attribute: attribute.name)
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = renamed(value.name)
    graph.initializer.sort(key=lambda constant: constant.name)
    for field in ("node", "value_info", "doc_string"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    for end in (*graph.input, *graph.output):
        for size in end.type.tensor_type.shape.dim:
            if size.dim_param.startswith("unk__"):  # in a loop's body
                size.ClearField("dim_param")
    graph.name = "kfs"


def _in_running_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    producer = {name: at for at, node in enumerate(graph.node) for name in node.output if name}
    needs: dict[int, list[int]] = {}
    waiting = [producer[output.name] for output in graph.output if output.name in producer]
    while waiting:
        at = waiting.pop()
        if at not in needs:
            needs[at] = [producer[name] for name in _reads(graph.node[at]) if name in producer]
            waiting += needs[at]
    return [graph.node[at] for at in TopologicalSorter(needs).static_order()]


def _reads(node: onnx.NodeProto) -> list[str]:
    inner = [name for body in _bodies(node) for step in body.node for name in _reads(step)]
    return [*node.input, *inner]


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    """Return the graphs inside an If or a Loop."""
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]

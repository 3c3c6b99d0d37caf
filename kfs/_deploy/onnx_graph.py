"""Keras model to ONNX graph. Importing this module loads tf2onnx and onnx."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
from onnx import helper

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing
from kfs._deploy.calling import as_input
from kfs._deploy.onnx_outputs import add_outputs, output_name

OPSET = 15  # with this IR version, it runs in onnxruntime 1.10 and later
IR_VERSION = 8


def to_onnx(model: keras.Model, card: ModelCard) -> onnx.ModelProto:
    """A checked graph with the input `features`, the outputs of `card.task`, and the metadata."""
    graph = _convert(model).graph
    if len(graph.input) != 1:
        raise InputError(
            f"tf2onnx gave the model the inputs {listing(item.name for item in graph.input)}, "
            "where one was expected. Keep a custom layer's constants in its weights."
        )
    _tidy(graph, output_name(card))
    add_outputs(graph, card)
    proto = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="kfs",
    )
    helper.set_model_props(proto, card.to_metadata())
    try:
        onnx.checker.check_model(proto, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise _unconvertible(error) from error
    return proto


def _convert(model: keras.Model) -> onnx.ModelProto:
    shape, dtype = model.inputs[0].shape[1:], model.inputs[0].dtype
    with _silence():
        import tf2onnx

        # tf2onnx fails on a Sequential model, so every model goes inside a Functional one.
        features = keras.Input(shape, dtype=dtype, name="features")
        (output,) = keras.tree.flatten(model(as_input(model, features), training=False))
        try:
            proto, _ = tf2onnx.convert.from_keras(
                keras.Model(features, output),
                input_signature=[tf.TensorSpec((None, *shape), dtype, name="features")],
                opset=OPSET,
                custom_op_handlers={"Erfc": (_erfc_as_one_minus_erf, [])},
            )
        except Exception as error:  # tf2onnx raises whatever its handlers ran into
            raise _unconvertible(error) from error
    return proto


def _unconvertible(error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(
        f"The model can't be converted to ONNX opset {OPSET}, so no file was written: {cause}. "
        "Replace the layer or activation that uses this operation."
    )


def _erfc_as_one_minus_erf(graph: Any, node: Any, name: str, args: Any) -> None:
    """Exact gelu uses Erfc, which ONNX lacks."""
    dtype = helper.tensor_dtype_to_np_dtype(graph.get_dtype(node.input[0]))
    one = graph.make_const(f"{name}/one", np.ones((), dtype))
    erf = graph.make_node("Erf", [node.input[0]])
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


@contextmanager
def _silence() -> Iterator[None]:
    """Hide the converter's chatter. TensorFlow's C++ logs go straight to file descriptor 2."""
    sys.stderr.flush()
    real_stderr, was_disabled = os.dup(2), logging.root.manager.disable
    with Path(os.devnull).open("w") as void, redirect_stdout(void), redirect_stderr(void):
        try:
            os.dup2(void.fileno(), 2)
            logging.disable()
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            logging.disable(was_disabled)
            os.dup2(real_stderr, 2)
            os.close(real_stderr)


def _tidy(graph: onnx.GraphProto, output_name: str) -> None:
    """Order and name everything by structure. tf2onnx's names come from global counters."""
    names = {"": "", graph.input[0].name: "features", graph.output[0].name: output_name}
    _rename(graph, names)
    for end in (*graph.input, *graph.output):
        end.type.tensor_type.shape.dim[0].dim_param = "batch"


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    def renamed(name: str) -> str:
        return names.setdefault(name, f"t{len(names)}")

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
    """The graphs inside an If or a Loop."""
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]

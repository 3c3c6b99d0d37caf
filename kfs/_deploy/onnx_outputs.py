"""The outputs that follow from a model's head, such as the label."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from kfs._core.card import ModelCard
from kfs._core.targets import KINDS, Label


def output_name(card: ModelCard) -> str:
    """That of the network's own output."""
    if card.task is None:
        return "output"
    return "prediction" if KINDS[card.task].activation == "linear" else "probabilities"


def add_outputs(graph: onnx.GraphProto, card: ModelCard) -> None:
    head = KINDS[card.task].activation if card.task else None
    if head == "softmax":
        _add_best_class(graph, card.classes)
    elif head == "sigmoid":
        _add_likely_labels(graph)


def _add_best_class(graph: onnx.GraphProto, classes: list[Label]) -> None:
    values = np.asarray(classes)
    if values.dtype.kind not in "bif":
        values = np.array([str(label) for label in classes], dtype=object)
    table = numpy_helper.from_array(values, "classes")
    graph.initializer.append(table)
    graph.node.append(helper.make_node("ArgMax", ["probabilities"], ["best"], axis=1, keepdims=0))
    graph.node.append(helper.make_node("Gather", ["classes", "best"], ["label"]))
    graph.output.insert(0, helper.make_tensor_value_info("label", table.data_type, ["batch"]))


def _add_likely_labels(graph: onnx.GraphProto) -> None:
    probabilities = graph.output[0].type.tensor_type
    shape: list[str | int] = ["batch", probabilities.shape.dim[1].dim_value]
    graph.initializer.append(helper.make_tensor("half", probabilities.elem_type, [], [0.5]))
    graph.node.append(helper.make_node("Greater", ["probabilities", "half"], ["likely"]))
    graph.node.append(helper.make_node("Cast", ["likely"], ["label"], to=TensorProto.INT64))
    graph.output.insert(0, helper.make_tensor_value_info("label", TensorProto.INT64, shape))

"""The outputs that follow from a model's head, such as the label."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from kfs._core.card import ModelCard
from kfs._core.targets import KINDS


def output_name(card: ModelCard) -> str:
    """That of the network's own output."""
    if card.task is None:
        return "output"
    return "prediction" if KINDS[card.task].activation == "linear" else "probabilities"


def add_outputs(graph: onnx.GraphProto, card: ModelCard) -> None:
    head = KINDS[card.task].activation if card.task else None
    if head == "softmax":
        _add_class(graph, card)
    elif head == "sigmoid":
        _add_likely_labels(graph)
    if card.times:
        _add_survival(graph, card)


def _add_class(graph: onnx.GraphProto, card: ModelCard) -> None:
    values = np.arange(len(card.classes)) if card.label_index else np.asarray(card.classes)
    if values.dtype.kind not in "bif":
        values = np.array([str(label) for label in card.classes], dtype=object)
    if card.cutoff is None or card.positive is None:
        best = helper.make_node("ArgMax", ["probabilities"], ["best"], axis=1, keepdims=0)
        graph.node.append(best)
    else:
        values = values[[card.positive, 1 - card.positive]]
        _add_constants(graph, positive=np.int64(card.positive), cutoff=np.float32(card.cutoff))
        graph.node.extend(
            [
                helper.make_node("Gather", ["probabilities", "positive"], ["chance"], axis=1),
                helper.make_node("Less", ["chance", "cutoff"], ["is_negative"]),
                helper.make_node("Cast", ["is_negative"], ["best"], to=TensorProto.INT64),
            ]
        )
    table = numpy_helper.from_array(values, "classes")
    graph.initializer.append(table)
    graph.node.append(helper.make_node("Gather", ["classes", "best"], ["label"]))
    graph.output.insert(0, helper.make_tensor_value_info("label", table.data_type, ["batch"]))


def _add_likely_labels(graph: onnx.GraphProto) -> None:
    probabilities = graph.output[0].type.tensor_type
    shape: list[str | int] = ["batch", probabilities.shape.dim[1].dim_value]
    graph.initializer.append(helper.make_tensor("half", probabilities.elem_type, [], [0.5]))
    graph.node.append(helper.make_node("Greater", ["probabilities", "half"], ["likely"]))
    graph.node.append(helper.make_node("Cast", ["likely"], ["label"], to=TensorProto.INT64))
    graph.output.insert(0, helper.make_tensor_value_info("label", TensorProto.INT64, shape))


def _add_survival(graph: onnx.GraphProto, card: ModelCard) -> None:
    """It comes last, so that the risk stays the first output."""
    _add_constants(graph, minus_baseline=-np.array([card.baseline_hazard], np.float32))
    graph.node.extend(
        [
            helper.make_node("Exp", ["prediction"], ["hazard_ratio"]),
            helper.make_node("Mul", ["hazard_ratio", "minus_baseline"], ["log_survival"]),
            helper.make_node("Exp", ["log_survival"], ["survival"]),
        ]
    )
    shape: list[str | int] = ["batch", len(card.times)]
    graph.output.append(helper.make_tensor_value_info("survival", TensorProto.FLOAT, shape))


def _add_constants(graph: onnx.GraphProto, **constants: np.ndarray | np.generic) -> None:
    for name, value in constants.items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))

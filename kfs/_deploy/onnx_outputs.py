"""Add the outputs that follow from a model's head, such as the label, and finish the file."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from kfs._core.card import ModelCard
from kfs._core.prediction_intervals import margins
from kfs._core.targets import KINDS

OPSET = 15  # with this IR version, a run's file works in onnxruntime 1.10 and later
IR_VERSION = 8
ML_DOMAIN, ML_VERSION = "ai.onnx.ml", 2


def finished(graph: onnx.GraphProto, card: ModelCard) -> onnx.ModelProto:
    """Wrap the graph with its versions and the card, and check it."""
    opsets = [helper.make_opsetid("", OPSET)]
    if any(node.domain == ML_DOMAIN for node in graph.node):
        opsets.append(helper.make_opsetid(ML_DOMAIN, ML_VERSION))
    proto = helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="kfs"
    )
    helper.set_model_props(proto, card.to_metadata())
    onnx.checker.check_model(proto, full_check=True)
    return proto


def output_name(card: ModelCard) -> str:
    """Name the network's own output."""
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


def add_class_names(graph: onnx.GraphProto, card: ModelCard) -> None:
    """Name the columns of the probabilities, for runtimes that can't read the metadata."""
    names = numpy_helper.from_array(_labels(card))
    graph.node.append(helper.make_node("Constant", [], ["classes"], value=names))
    graph.output.append(helper.make_tensor_value_info("classes", names.data_type, names.dims))


def add_interval(graph: onnx.GraphProto, card: ModelCard, level: float) -> None:
    """Do what `prediction_interval` does."""
    like = graph.output[0].type
    dtype = helper.tensor_dtype_to_np_dtype(like.tensor_type.elem_type)
    for end, margin in zip(("lower", "upper"), margins(card, level), strict=True):
        scale, moved = card.residuals["scale"], f"kfs/{end}_margin"
        _add_constants(
            graph, **{f"{end}_margin": (np.exp(margin) if scale == "log" else margin).astype(dtype)}
        )
        steps = [("Mul" if scale == "log" else "Add", ["prediction", moved], end)]
        if scale == "sqrt":
            root, total, least = (f"kfs/{end}{step}" for step in range(3))
            _add_constants(graph, **{f"{end}_zero": np.zeros((), dtype)})
            steps = [
                ("Sqrt", ["prediction"], root),
                ("Add", [root, moved], total),
                ("Max", [total, f"kfs/{end}_zero"], least),
                ("Mul", [least, least], end),
            ]
        graph.node.extend(helper.make_node(name, inputs, [out]) for name, inputs, out in steps)
        graph.output.append(helper.make_value_info(end, like))


def _labels(card: ModelCard) -> np.ndarray:
    values = np.asarray(card.classes)
    return values if values.dtype.kind in "bif" else np.array([*map(str, card.classes)], object)


def _add_class(graph: onnx.GraphProto, card: ModelCard) -> None:
    values = np.arange(len(card.classes)) if card.label_index else _labels(card)
    if card.cutoff is None or card.positive is None:
        best = helper.make_node("ArgMax", ["probabilities"], ["kfs/best"], axis=1, keepdims=0)
        graph.node.append(best)
    else:
        values = values[[card.positive, 1 - card.positive]]
        _add_constants(graph, positive=np.int64(card.positive), cutoff=np.float32(card.cutoff))
        graph.node.extend(
            [
                helper.make_node(
                    "Gather", ["probabilities", "kfs/positive"], ["kfs/chance"], axis=1
                ),
                helper.make_node("Less", ["kfs/chance", "kfs/cutoff"], ["kfs/is_negative"]),
                helper.make_node("Cast", ["kfs/is_negative"], ["kfs/best"], to=TensorProto.INT64),
            ]
        )
    table = numpy_helper.from_array(values, "kfs/labels")
    graph.initializer.append(table)
    graph.node.append(helper.make_node("Gather", ["kfs/labels", "kfs/best"], ["label"]))
    graph.output.insert(0, helper.make_tensor_value_info("label", table.data_type, ["batch"]))


def _add_likely_labels(graph: onnx.GraphProto) -> None:
    probabilities = graph.output[0].type.tensor_type
    shape: list[str | int] = ["batch", probabilities.shape.dim[1].dim_value]
    graph.initializer.append(helper.make_tensor("kfs/half", probabilities.elem_type, [], [0.5]))
    graph.node.append(helper.make_node("Greater", ["probabilities", "kfs/half"], ["kfs/likely"]))
    graph.node.append(helper.make_node("Cast", ["kfs/likely"], ["label"], to=TensorProto.INT64))
    graph.output.insert(0, helper.make_tensor_value_info("label", TensorProto.INT64, shape))


def _add_survival(graph: onnx.GraphProto, card: ModelCard) -> None:
    """It comes last, so that the risk stays the first output."""
    _add_constants(graph, minus_baseline=-np.array([card.baseline_hazard], np.float32))
    graph.node.extend(
        [
            helper.make_node("Exp", ["prediction"], ["kfs/hazard_ratio"]),
            helper.make_node(
                "Mul", ["kfs/hazard_ratio", "kfs/minus_baseline"], ["kfs/log_survival"]
            ),
            helper.make_node("Exp", ["kfs/log_survival"], ["survival"]),
        ]
    )
    shape: list[str | int] = ["batch", len(card.times)]
    graph.output.append(helper.make_tensor_value_info("survival", TensorProto.FLOAT, shape))


def _add_constants(graph: onnx.GraphProto, **constants: np.ndarray | np.generic) -> None:
    for name, value in constants.items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), f"kfs/{name}"))

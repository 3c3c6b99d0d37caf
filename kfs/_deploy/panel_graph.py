"""Build a trained panel's ONNX graph, whose encoding is one product and one clip.

Each input of the network is a ramp: a line in one column, between two limits. Scaled to run from
-1 to 1, all the ramps are `Clip(Gemm([values, gaps]))`, and the first layer's weights undo that
scaling. So only a few small steps work on the raw columns, and none gathers on the wide side.
"""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.counts import EMPTY_ROW, MILLION
from kfs._core.model import Model
from kfs._core.schema import GAP, NUMERIC, Schema
from kfs._core.targets import KINDS
from kfs._core.targets.links import ACTIVATIONS, grade_layer
from kfs._deploy.onnx_outputs import ML_DOMAIN, output_name
from kfs._deploy.precision import FLOAT32_RANGE, has_imprecise_outputs
from kfs._intake.columns import find_levels

WIDEST = 1e9  # in standard deviations: the limit of an input that has none
MOST_MULTIPLIED = 64  # columns, since that product grows with their square
_HEADS = {"softmax": "Softmax", "sigmoid": "Sigmoid", "exponential": "Exp", "linear": "Identity"}


class _Graph:
    """It collects nodes. An argument that isn't the name of a value becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operation: str, *arguments: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        name = f"kfs/{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, inputs, [name], name, **attributes))
        return name

    def cast(self, value: str, old: str, new: str) -> str:
        return value if old == new else self("Cast", value, to=_onnx_type(new))

    def _constant(self, values: np.ndarray) -> str:
        name = f"kfs/constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def panel_graph(model: Model, card: ModelCard, dtype: str, is_named: bool) -> onnx.GraphProto:
    """Build the graph up to the network's own output. `dtype` is that of the numbers it takes."""
    graph, network = _Graph(), model.network
    if is_named:
        inputs, raw = _named_inputs(graph, card, dtype)
    else:
        inputs, raw = [_described("features", dtype, len(card.features))], "features"
    raw = _log_per_million(graph, raw, card, dtype) if card.counts else raw
    ramps, gaps, decoding, offset = _ramps(graph, raw, model.schema, dtype)

    def on_ramps(kernel: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return decoding @ kernel, bias + offset @ kernel

    def dense(x: str, kernel: np.ndarray, bias: np.ndarray | str, kind: str = "f4") -> str:
        added = bias if isinstance(bias, str) else bias.astype(kind)
        return graph("Gemm", x, kernel.astype(kind), added)

    layers = [on_ramps(network.kernels[0], network.biases[0])]
    layers += zip(network.kernels[1:], network.biases[1:], strict=True)
    x, (kernel, bias) = ramps, layers.pop()
    for layer in layers:
        x = graph("Relu", dense(x, *layer))
    is_wide = has_imprecise_outputs(model) or np.abs(kernel).max() > FLOAT32_RANGE
    kind = "f8" if is_wide else "f4"
    ramps, x = graph.cast(ramps, "f4", kind), graph.cast(x, "f4", kind)
    around = bias if network.skip is None else dense(ramps, *on_ramps(network.skip, bias), kind)
    outputs = dense(x, kernel, around, kind)
    if model.fallback and model.needs_one_of is not None:
        is_needed = np.isin(np.arange(len(model.columns)), model.needs_one_of)[:, None]
        n_known = dense(gaps, -1.0 * is_needed, is_needed.sum(axis=0))
        share = graph.cast(graph("Min", n_known, np.float32(1)), "f4", kind)
        slopes, level = on_ramps(model.fallback.kernels[0], model.fallback.biases[0])
        known = dense(ramps, slopes, level, kind) if slopes.any() else level.astype(kind)
        rest = graph("Mul", graph("Sub", np.ones((), kind), share), known)
        outputs = graph("Add", graph("Mul", share, outputs), rest)
    outputs = graph(_HEADS[ACTIVATIONS.get(model.link, KINDS[model.task].activation)], outputs)
    if model.ceiling is not None:
        outputs = graph("Min", outputs, model.ceiling.astype(kind))
    if model.grades:
        graph("Relu", dense(outputs, *grade_layer(model.grades)))
    graph.nodes[-1].output[0] = name = output_name(card)
    output = _described(name, kind, len(model.grades) or len(bias))
    needed = {each for node in graph.nodes for each in node.input} | {name}
    nodes = [node for node in graph.nodes if node.output[0] in needed]
    return helper.make_graph(nodes, "kfs", inputs, [output], graph.constants)


def _named_inputs(graph: _Graph, card: ModelCard, dtype: str) -> tuple[list[Any], str]:
    inputs, columns = [], []
    for name, feature in zip(card.input_names, card.features, strict=True):
        if feature not in card.categories:
            inputs.append(_described(name, dtype, 1))
            columns.append(name)
            continue
        codes = _codes_by_spelling(card, feature)
        table = {"keys_strings": list(codes), "values_floats": list(map(float, codes.values()))}
        coded = graph("LabelEncoder", name, domain=ML_DOMAIN, default_float=np.nan, **table)
        inputs.append(helper.make_tensor_value_info(name, TensorProto.STRING, ["batch", 1]))
        columns.append(graph.cast(coded, "f4", dtype))
    return inputs, graph("Concat", *columns, axis=1)


def _codes_by_spelling(card: ModelCard, name: str) -> dict[str, int]:
    """List the spellings that training saw, and the commonest others that `Predictor` takes."""
    levels = card.categories[name]
    cased = [form for level in levels for form in (level.lower(), level.upper())]
    pairs = zip(cased, find_levels(cased, levels), strict=True)
    codes = {text: code for text, code in pairs if code is not None}
    codes |= card.reader.get("spellings", {}).get(name, {})
    codes |= {level: code for code, level in enumerate(levels)}
    indents = [1, *card.reader.get("indents", ())]
    return {" " * width + text: code for width in indents for text, code in codes.items()} | codes


def _log_per_million(graph: _Graph, raw: str, card: ModelCard, dtype: str) -> str:
    width = len(card.is_count)
    columns, total = (graph("Gather", raw, at, axis=1) for at in (np.arange(width), [width]))
    shares = graph("Div", columns, graph("Add", total, np.array(EMPTY_ROW, dtype)))
    per_million = graph("Mul", shares, np.array(MILLION, dtype))
    logs = graph("Log", graph("Add", per_million, np.ones((), dtype)))
    places = np.arange(width) + width * np.array(card.is_count)
    return graph("Gather", graph("Concat", columns, logs, axis=1), places, axis=1)


def _ramps(
    graph: _Graph, raw: str, schema: Schema, dtype: str
) -> tuple[str, str, sparse.csr_array, np.ndarray]:
    """Return the ramps, the columns' gaps, and the kernel and bias from ramps to inputs."""
    width, first = len(schema.columns), np.unique(schema.source, return_index=True)[1]
    low, high = schema.limits.clip(-WIDEST, WIDEST)
    is_scaled = (schema.level[first] == NUMERIC) & (schema.gain[first] > 0)
    scale = np.where(is_scaled, schema.gain[first], 1)
    # Near a zero that lies in the range, float32 is finer than it would be around the mean.
    ends = schema.mean[first] + schema.limits[:, first].clip(-4, 4) / scale
    centre = (is_scaled * np.clip(0, *ends)).astype(dtype)

    # A ramp is a column, a slope, an intercept, and its value for a gap.
    ramps: dict[tuple[int, float, float, float], int] = {}
    terms, offset = [], np.zeros(len(schema.level))
    for at, (column, level) in enumerate(zip(schema.source, schema.level, strict=True)):
        mean, gain = float(schema.mean[at]), float(schema.gain[at])
        off, on = np.clip([-mean * gain, (1 - mean) * gain], low[at], high[at])
        if level == NUMERIC:
            middle, half = (high[at] + low[at]) / 2, (high[at] - low[at]) / 2 or 1e-30
            intercept = ((float(centre[column]) - mean) * gain - middle) / half
            ramp = column, gain / scale[column] / half, intercept, -middle / half
            parts, offset[at] = [(ramp, half)], middle
        elif level == GAP:
            parts, offset[at] = [((column, 0, 0, 1), on - off)], off
        else:  # a level is a step up at its code, and a step down at the next
            up, down = ((column, 2, 1 - 2 * code, -1) for code in (level, level + 1))
            parts = [(up, (on - off) / 2), (down, (off - on) / 2), ((column, 0, 0, 1), -off)]
            offset[at] = off
        terms += [(ramps.setdefault(ramp, len(ramps)), at, weight) for ramp, weight in parts]
    places, inputs, weights = zip(*terms, strict=True)
    decoding = sparse.csr_array((weights, (places, inputs)), (len(ramps), len(offset)))

    centred = graph("Sub", raw, centre) if centre.any() else raw
    values = graph.cast(graph("Mul", centred, scale.astype(dtype)), dtype, "f4")
    is_gap = graph("IsNaN", values)
    values = graph(
        "Clip", graph("Where", is_gap, np.float32(0), values), *np.array([-1e18, 1e18], "f4")
    )
    gaps = graph("Cast", is_gap, to=TensorProto.FLOAT)
    lines = _lines(graph, values, gaps, np.array([*ramps]), width)
    return graph("Clip", lines, *np.array([-1, 1], "f4")), gaps, decoding, offset


def _lines(graph: _Graph, values: str, gaps: str, ramps: np.ndarray, width: int) -> str:
    """Compute the ramps before their limits. One product is quickest, unless columns are many."""
    columns, (slopes, intercepts) = ramps[:, 0].astype(int), ramps[:, 1:3].T.astype("f4")
    jumps = (ramps[:, 3] - ramps[:, 2]).astype("f4")
    if width <= MOST_MULTIPLIED:
        kernel = np.zeros((2, width, len(ramps)), "f4")
        kernel[:, columns, np.arange(len(ramps))] = slopes, jumps
        both = graph("Concat", values, gaps, axis=1)
        return graph("Gemm", both, kernel.reshape(2 * width, -1), intercepts)
    if not np.array_equal(columns, np.arange(width)):
        values, gaps = (graph("Gather", each, columns, axis=1) for each in (values, gaps))
    moves = graph("Add", graph("Mul", values, slopes), graph("Mul", gaps, jumps))
    return graph("Add", moves, intercepts)


def _described(name: str, dtype: str, width: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _onnx_type(dtype), ["batch", width])


def _onnx_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

"""Find what a model's features are, and where it can lose them."""

import math
from itertools import takewhile
from typing import Any

import keras
import numpy as np

from kfs._core.errors import InputError
from kfs._deploy.calling import input_names
from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Graph, all_layers, has_graph
from kfs.keras._surgery.lanes import NO_LANE, Lanes, Port
from kfs.keras._surgery.origin import Origin
from kfs.keras._surgery.rebuild import Copier, flattened


class Structure:
    """The features are named inputs if there are several, and else the input's last axis.

    A model that starts by flattening its input is first rewritten to take it flat.
    """

    def __init__(self, model: keras.Model) -> None:
        _check_model(model)
        self.original, remembered = model, Origin.of(model)
        first = model.inputs[0]
        self.is_named = (
            len(model.inputs) > 1
            or first.dtype == "string"
            or len(first.shape) < 2
            or first.shape[-1] is None
            or bool(remembered and remembered.is_named)
        )
        self.model, self._originals = (model, {}) if self.is_named else _on_flat_input(model)
        self.graph, self.lanes = _traced(self.model, self.is_named)
        self.n_features, self.ports = self.lanes.n_features, self.lanes.ports
        if remembered and len(remembered.positions) == self.n_features:
            self.origin = remembered
        else:
            names = input_names(model) if self.is_named else None
            self.origin = Origin(self.n_features, [*range(self.n_features)], names, self.is_named)

    @property
    def is_table(self) -> bool:
        """Tell whether every lane has one value an example, and not a sequence or an image."""
        return all(len(port.value.shape) == 2 for port in self.ports)

    @property
    def rigid_ports(self) -> list[Port]:
        """Return those of layers that can't do with fewer lanes."""
        return [port for port in self.ports if not port.has_rows]

    @property
    def readers(self) -> list[tuple[keras.Layer, Port]]:
        """Return the user's own layers, or recurrent cells, whose `kernel` has rows for lanes."""
        ops = ((self._originals.get(p.step.op, p.step.op), p) for p in self.ports if p.has_rows)
        return [(layer, port) for op, port in ops for layer in kinds.kernel_owners(op)]

    @property
    def kernels(self) -> list[tuple[keras.Variable, Port]]:
        return [(layer.kernel, port) for layer, port in self.readers]

    def norms(self) -> np.ndarray:
        """Return the norm of each feature's rows in all kernels.

        It is infinite for a feature that also reaches the outputs in another way.
        """
        squares = np.zeros(len(self.lanes.owner))
        for kernel, port in self.kernels:
            rows = np.square(kinds.as_rows(kernel.numpy().astype(float))).sum(axis=1)
            is_lane = port.lanes != NO_LANE
            np.add.at(squares, port.lanes[is_lane], rows[is_lane])
        norms = np.sqrt(self.lanes.needs.T @ squares)
        whole = [port.value for port in self.rigid_ports] + self.graph.outputs
        norms[self.lanes.features_in(whole)] = np.inf
        return norms

    def obstacle(self) -> str:
        """Say why some features have an infinite norm."""
        for step in (port.step for port in self.rigid_ports):
            if self.graph.n_calls[step.op] > 1:
                return f"layer {step.op.name!r} is used more than once"
            return f"{step.label} may mix them, and has no kernel with a row for each"
        return self.passed_through()

    def passed_through(self) -> str:
        steps = [step for step in self.graph.steps if set(step.outputs) & set(self.graph.outputs)]
        last = [step.label for step in steps if step.outputs[0] in self.lanes.of_value]
        return (
            f"they reach the output{f' of {last[0]}' if last else ''} with no Dense layer, "
            "convolution or recurrent layer that mixes them"
        )


def _traced(model: keras.Model, is_named: bool) -> tuple[Graph, Lanes]:
    """Inner models stay whole, unless lanes run into them."""
    opened: list[keras.Model] = []
    while True:
        graph = Graph(model, opened)
        lanes = Lanes(graph, is_named, merging=True)
        if not lanes.is_sound:
            lanes = Lanes(graph, is_named, merging=False)
        if not (inner := [port.step.op for port in lanes.ports if has_graph(port.step.op)]):
            return graph, lanes
        opened += inner


def _on_flat_input(model: keras.Model) -> tuple[keras.Model, dict[Any, Any]]:
    """Return the model, or a copy that takes flat rows; and the layer that each copied one stands
    for.
    """
    graph = Graph(model, [layer for layer in model.layers[:2] if has_graph(layer)])
    (features,) = graph.inputs
    chain = list(graph.chain(features))
    before = list(takewhile(kinds.is_elementwise, chain))
    is_flattened = any(map(kinds.is_flatten, chain[len(before) :][:1]))
    if len(features.shape) == 2 or None in features.shape[1:] or not is_flattened:
        return model, {}
    edits = {step.op: flattened(step.op, features.shape) for step in before}
    copier = Copier(edits)
    flat = copier.model(graph, {features: (math.prod(features.shape[1:]),)})
    return flat, {copy: op for op, copy in copier.copies.items()}


def _check_model(model: keras.Model) -> None:
    if not isinstance(model, keras.Sequential | keras.Function) or not hasattr(model, "layers"):
        raise InputError(
            f"Expected a Sequential or Functional Keras model, and got {type(model).__name__}. "
            "A subclassed model has no graph of layers to cut. "
            "Build it as keras.Sequential([...]) or keras.Model(inputs, outputs)."
        )
    if not has_graph(model):
        raise InputError(f"{model.name!r} is not built. Start it with keras.Input, and train it.")
    for layer in all_layers(model):
        if getattr(layer, "lora_enabled", False):
            raise InputError(
                f"Layer {layer.name!r} uses LoRA, which fills zero rows in. Train it without LoRA."
            )
        if getattr(layer, "stateful", False):
            raise InputError(
                f"Layer {layer.name!r} is stateful, so its rows aren't independent. "
                "Copy its weights into a model with stateful=False."
            )
        if layer.quantization_mode:
            raise InputError(
                f"Layer {layer.name!r} is quantized, so its zero rows can't be trusted. "
                "Prune first, then quantize."
            )
        if not all(np.isfinite(weight).all() for weight in layer.get_weights()):
            raise InputError(
                f"Layer {layer.name!r} has NaN or infinite weights. Check the training data for "
                "gaps, or lower the learning rate, and train again."
            )

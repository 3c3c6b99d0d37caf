"""Build the model that takes only some of another's features."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers

from kfs._core.errors import InputError
from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Step, Value
from kfs.keras._surgery.lanes import Port
from kfs.keras._surgery.origin import Origin
from kfs.keras._surgery.rebuild import Copier, Edit, default_initializers, narrowed
from kfs.keras._surgery.structure import Structure


def cut(
    structure: Structure,
    kept: np.ndarray,
    origin: Origin,
    weights: Mapping[Any, list[np.ndarray]] | None = None,
    centres: Mapping[Port, np.ndarray] | None = None,
) -> keras.Model:
    """Return a copy on the features `kept`, which remembers its `origin`.

    Layers take their `weights` from there if they are listed. A port that can't do with fewer
    lanes gets its `centres` in place of those that went. Any other has them subtracted.
    """
    return _Cutter(structure, kept, weights or {}, centres or {}).build(origin)


class _Cutter:
    def __init__(
        self,
        structure: Structure,
        kept: np.ndarray,
        weights: Mapping[Any, list[np.ndarray]],
        centres: Mapping[Port, np.ndarray],
    ) -> None:
        self._structure, self._centres = structure, centres
        lanes, kept_set = structure.lanes, set(kept.tolist())
        staying = lanes.staying(kept)
        self._masks = {value: staying[each] for value, each in lanes.of_value.items()}
        self._gone = {value for value, mask in self._masks.items() if not mask.any()}
        self._gone |= {v for v, needs in lanes.branches.items() if not kept_set.issuperset(needs)}
        self._refilled = [
            port
            for port in structure.ports
            if port.value in self._gone or not (port.has_rows or self._masks[port.value].all())
        ]
        edits = {layer: Edit(weights=values) for layer, values in weights.items()}
        for step in structure.graph.steps:
            if edit := self._edit(step, weights.get(step.op)):
                edits[step.op] = edit
        self._copier = Copier(edits)

    def build(self, origin: Origin) -> keras.Model:
        structure = self._structure
        shapes = {v: v.shape[1:] for v in structure.graph.inputs if v not in self._gone}
        if not structure.is_named:
            (features,) = shapes
            shapes[features] = (*features.shape[1:-1], int(self._masks[features].sum()))
        name = origin.name_for(structure.model)
        return self._copier.model(structure.graph, shapes, self._call, name)

    def _edit(self, step: Step, weights: list[np.ndarray] | None) -> Edit | None:
        op, output = step.op, step.outputs[0]
        ports = [port for port in self._structure.ports if port.step is step]
        rows = next(
            (self._masks[p.value] for p in ports if p.has_rows and p not in self._refilled), None
        )
        units = None if output in self._structure.lanes.branches else self._masks.get(output)
        if not kinds.input_kernels(op):
            return None if units is None else narrowed(op, units, weights)
        if rows is None and units is None:
            return None
        kernels = {id(kernel) for kernel, _ in kinds.input_kernels(op)}
        weights = [
            values[..., rows, :] if rows is not None and id(variable) in kernels else values
            for variable, values in zip(op.weights, weights or op.get_weights(), strict=True)
        ]
        config = default_initializers(op)
        if units is not None:  # its output is added to, or multiplied with, the features
            config["units" if kinds.kind(op) == "Dense" else "filters"] = int(units.sum())
            weights = [values[..., units] for values in weights]
        return Edit(config, weights)

    def _call(self, step: Step, tensors: dict[Value, Any]) -> Any:
        if step.outputs[0] in self._gone:
            return None
        for port in (port for port in self._structure.ports if port.step is step):
            if port in self._refilled:
                tensors[port.value] = self._refill(port, tensors[port.value])
            elif port.has_rows and np.any(self._centres.get(port, 0)):
                offset = (-self._centres[port][self._masks[port.value]]).tolist()
                centring = layers.Rescaling(
                    1.0, offset, dtype=_float_type(port.value), name=f"{step.op.name}_centring"
                )
                tensors[port.value] = centring(tensors[port.value])
        if any(tensor is None for tensor in tensors.values()):  # only a concatenation lacks some
            parts = [value for value in step.inputs if tensors[value] is not None]
            step = Step(step.op, (parts,), {}, step.outputs)
        return self._copier.call(step, tensors)

    def _refill(self, port: Port, tensor: Any) -> Any:
        """Return the port's tensor at its old width, by way of a frozen Dense layer of zeros and
        ones.
        """
        mask, shape = self._masks[port.value], port.value.shape[1:]
        bias = np.where(mask | port.has_rows, 0, self._centres.get(port, 0))
        if tensor is not None:
            return _frozen_dense(tensor, np.eye(len(mask))[mask], bias)
        if None in shape:
            raise InputError(
                f"Nothing is left for {port.step.label} to read, and its input has no fixed "
                "length to fill with constants. Give that input a fixed shape, or keep it."
            )
        # A constant must take its number of rows from some tensor that stays.
        built = self._copier.built.items()
        anchor = next(each for v, each in built if v in self._masks and len(v.shape) > 1)
        if len(anchor.shape) > 2:
            anchor = keras.ops.mean(anchor, tuple(range(1, len(anchor.shape) - 1)))
        kernel = np.zeros((anchor.shape[-1], math.prod(shape)))
        flat = _frozen_dense(anchor, kernel, np.broadcast_to(bias, shape).ravel())
        return flat if len(shape) == 1 else layers.Reshape(shape)(flat)


def _frozen_dense(tensor: Any, kernel: np.ndarray, bias: np.ndarray) -> Any:
    name = f"constants_{keras.backend.get_uid('constants')}"
    layer = layers.Dense(len(bias), trainable=False, dtype=_float_type(tensor), name=name)
    outputs = layer(tensor)
    layer.set_weights([kernel, bias])
    return outputs


def _float_type(tensor: Any) -> str:
    return "float64" if tensor.dtype == "float64" else "float32"

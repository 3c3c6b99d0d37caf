"""Read a plain stack of Dense layers as a program for the C header."""

import keras
import numpy as np

from kfs._core.errors import InputError
from kfs._core.schema import NUMERIC, Schema
from kfs._deploy.c_program import ACTIVATIONS, Dense, Program
from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Graph, Step, has_graph
from kfs.keras._surgery.rebuild import statistics

_IDLE = kinds.RANDOM | {"Flatten", "Identity"}  # when predicting from rows of columns


def as_program(model: keras.Model) -> Program:
    """Scaling before the first Dense layer stays apart, in floats. Later scaling is folded in."""
    graph = Graph(model, [layer for layer in model.layers if has_graph(layer)])
    (features, *others), layers = graph.inputs, list[Dense]()
    chain = list(graph.chain(features))
    stray = [step for step in graph.steps if step not in chain or len(step.inputs[0].shape) != 2]
    if stray or others or len(graph.outputs) > 1:
        raise _refusal(stray[0] if stray else graph.steps[-1])
    # What stands between the last layer and the next is  (x − mean) · gain.
    mean, gain = np.zeros(features.shape[1]), np.ones(features.shape[1])
    schema = None

    def add(kernel: np.ndarray, bias: np.ndarray, activation: str, slope: float = 0.0) -> None:
        nonlocal schema, mean, gain
        if schema is None:
            columns = np.arange(len(mean))
            schema = Schema(columns, np.full(len(mean), NUMERIC), mean, gain, np.inf)
        else:
            kernel, bias = gain[:, None] * kernel, bias - (mean * gain) @ kernel
        if layers and layers[-1].activation == "linear" and np.array_equal(kernel, np.diag(gain)):
            last = layers.pop()
            kernel, bias = last.kernel * gain, last.bias * gain + bias
        layers.append(Dense(kernel, bias, activation, slope))
        mean, gain = np.zeros(len(bias)), np.ones(len(bias))

    for step in (step for step in chain if kinds.kind(step.op) not in _IDLE):
        if kinds.kind(step.op) == "Dense":
            kernel, *bias = step.op.get_weights()
            add(kernel.astype(float), sum(bias, np.zeros(step.op.units)), *_activation(step))
        elif (scaling := _scaling(step)) is not None:
            mean = mean + np.divide(scaling[0], gain, out=np.zeros(len(gain)), where=gain != 0)
            gain = gain * scaling[1]
        else:
            add(np.eye(len(mean)), np.zeros(len(mean)), *_activation(step))
    if not layers or mean.any() or (gain != 1).any():
        add(np.eye(len(mean)), np.zeros(len(mean)), "linear")
    assert schema is not None
    return Program(schema, tuple(layers), fills_gaps=False)


def _scaling(step: Step) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the mean and gain of a layer that computes (x − mean) · gain."""
    layer, kind = step.op, kinds.kind(step.op)
    if kind == "Rescaling":
        return _from_line(np.ravel(layer.scale), np.ravel(layer.offset))
    if kind not in ("BatchNormalization", "Normalization"):
        return None
    mean, variance = (np.ravel(each).astype(float) for each in statistics(layer))
    if kind == "Normalization":
        spread = np.maximum(np.sqrt(variance), keras.config.epsilon())
        return _from_line(spread, mean) if layer.invert else (mean, 1 / spread)
    gain = (layer.gamma.numpy() if layer.scale else 1) / np.sqrt(variance + layer.epsilon)
    shift, gain = _from_line(gain, layer.beta.numpy() if layer.center else np.zeros(1))
    return mean + shift, gain


def _from_line(slope: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    slope = np.where(slope == 0, 1e-20, slope.astype(float))  # so that the offset survives
    return -offset / slope, slope


def _activation(step: Step) -> tuple[str, float]:
    """Return its name, and the slope below zero of a leaky one."""
    layer, kind = step.op, kinds.kind(step.op)
    if kind in ("Activation", "Dense"):
        for name in ACTIVATIONS:
            if layer.activation is keras.activations.get(name):
                return name, 0.2 if name == "leaky_relu" else 0.0
    elif kind == "LeakyReLU" or (
        kind == "ReLU" and layer.max_value is None and not layer.threshold
    ):
        return ("leaky_relu", float(layer.negative_slope)) if layer.negative_slope else ("relu", 0)
    elif kind == "Softmax" or (kind == "ELU" and layer.alpha == 1):
        return kind.lower(), 0.0
    raise _refusal(step)


def _refusal(step: Step) -> InputError:
    return InputError(
        f"Can't write {step.label} in C. A header holds one stack of Dense layers on one row of "
        "columns, with scaling, dropout and common activations. Export to ONNX, or use LiteRT."
    )

"""Hold what a C header computes, as NumPy values that can be run for comparison."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from kfs._core.counts import log_per_million
from kfs._core.model import Model
from kfs._core.schema import Schema
from kfs._core.targets import KINDS, links


class Activation(NamedTuple):
    c: str  # an expression of `v` and `{slope}`
    numpy: Callable[..., np.ndarray]


_ELU = Activation(
    "v > 0.0f ? v : expm1f(v)", lambda v, _: np.where(v > 0, v, np.expm1(v.clip(None, 0)))
)
# By Keras's names. The C of softmax isn't elementwise, and is written elsewhere.
ACTIVATIONS = {
    "linear": Activation("v", lambda v, _: v),
    "relu": Activation("v < 0.0f ? 0.0f : v", lambda v, _: np.maximum(v, 0)),
    "relu6": Activation("v < 0.0f ? 0.0f : v > 6.0f ? 6.0f : v", lambda v, _: v.clip(0, 6)),
    "leaky_relu": Activation("v < 0.0f ? {slope} * v : v", lambda v, a: np.where(v < 0, a * v, v)),
    "elu": _ELU,
    "celu": _ELU,
    "selu": Activation(
        "1.050701f * (v > 0.0f ? v : 1.6732632f * expm1f(v))",
        lambda v, _: 1.05070098 * np.where(v > 0, v, 1.67326324 * np.expm1(v.clip(None, 0))),
    ),
    "gelu": Activation("0.5f * v * erfcf(-0.70710678f * v)", lambda v, _: v * special.ndtr(v)),
    "silu": Activation("v / (1.0f + expf(-v))", lambda v, _: v * special.expit(v)),
    "sigmoid": Activation("1.0f / (1.0f + expf(-v))", lambda v, _: special.expit(v)),
    "tanh": Activation("tanhf(v)", lambda v, _: np.tanh(v)),
    "softplus": Activation("v > 20.0f ? v : log1pf(expf(v))", lambda v, _: np.logaddexp(0, v)),
    "softsign": Activation("v / (1.0f + fabsf(v))", lambda v, _: v / (1 + np.abs(v))),
    "exponential": Activation("expf(v)", lambda v, _: np.exp(v)),
    "softmax": Activation("v", lambda v, _: special.softmax(v, axis=1)),
}


class Quantized(NamedTuple):
    """The kernel is rows[:, None] · values · columns, with values of 8 bits."""

    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, kernel: np.ndarray) -> "Quantized":
        """Inputs and outputs may each be in units of their own, so both get a scale."""
        rows = np.abs(kernel).max(axis=1).astype("f4")
        even = kernel / np.where(rows > 0, rows, 1)[:, None]
        columns = (np.abs(even).max(axis=0) / 127).astype("f4")
        values = np.round(even / np.where(columns > 0, columns, 1)).clip(-127, 127)
        return cls(values.astype("i1"), rows, columns)

    def restored(self) -> np.ndarray:
        return self.rows[:, None] * self.values.astype(float) * self.columns


@dataclass(frozen=True)
class Dense:
    kernel: np.ndarray
    bias: np.ndarray
    activation: str
    slope: float = 0.0
    # Its kernel has further rows, for the encoded inputs. They come first.
    reads_inputs: bool = False

    def __call__(self, x: np.ndarray, int8: bool = False) -> np.ndarray:
        kernel = Quantized.of(self.kernel).restored() if int8 else self.kernel
        return ACTIVATIONS[self.activation].numpy(x @ kernel + self.bias, self.slope)


@dataclass(frozen=True)
class Program:
    """Raw columns are encoded by `schema`, and pass through the layers in turn."""

    schema: Schema
    layers: tuple[Dense, ...]
    fills_gaps: bool = True
    is_count: tuple[bool, ...] = ()  # as in `ModelCard`, with the row's total as the last input
    fallback: Dense | None = None  # stands in for the layers, as in `Model`
    needs_one_of: np.ndarray | None = None
    grades: Dense | None = None  # follows both
    ceiling: np.ndarray | None = None

    @classmethod
    def of(cls, model: Model, is_count: list[bool]) -> "Program":
        network = model.network
        *hidden, head = (
            Dense(*pair, "relu") for pair in zip(network.kernels, network.biases, strict=True)
        )
        activation = links.ACTIVATIONS.get(model.link, KINDS[model.task].activation)
        head, fallback, grades = replace(head, activation=activation), None, None
        if network.skip is not None and hidden:
            head = replace(head, kernel=np.r_[network.skip, head.kernel], reads_inputs=True)
        elif network.skip is not None:
            head = replace(head, kernel=network.skip + head.kernel)
        if model.fallback:
            (kernel,), (bias,) = model.fallback.kernels, model.fallback.biases
            fallback = Dense(kernel if kernel.any() else kernel[:0], bias, activation)
        if model.grades:
            grades = Dense(*links.grade_layer(model.grades), "relu")
        layers, needed = (*hidden, head), model.needs_one_of
        return cls(
            model.schema, layers, True, tuple(is_count), fallback, needed, grades, model.ceiling
        )

    def __call__(self, raw: np.ndarray, int8: bool = False) -> np.ndarray:
        raw = raw.astype("f4")
        if self.is_count:
            raw = np.where(self.is_count, log_per_million(raw[:, :-1], raw[:, -1:]), raw[:, :-1])
        x = inputs = self.schema.encode(raw).astype(float)
        for layer in self.layers:
            x = layer(np.c_[inputs, x] if layer.reads_inputs else x, int8)
        if self.fallback:
            is_unmeasured = np.isnan(raw[:, self.needs_one_of]).all(axis=1)
            x[is_unmeasured] = self.fallback(inputs[is_unmeasured, : len(self.fallback.kernel)])
        x = self.grades(x) if self.grades else x
        return x if self.ceiling is None else np.minimum(x, self.ceiling)

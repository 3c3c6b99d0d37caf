"""Tell what each of Keras's layers does to the entries of its input's last axis."""

from typing import Any

import keras
import numpy as np
from keras import layers

from kfs.keras._surgery.graph import Step, Value


def _each_rank(*stems: str) -> set[str]:
    return {f"{stem}{rank}D" for stem in stems for rank in (1, 2, 3)}


RANDOM = {"AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise"}
RANDOM |= _each_rank("SpatialDropout")
# These read codes, which can't be faded out or replaced by an average.
DISCRETE = {"CategoryEncoding", "Discretization", "Embedding", "HashedCrossing", "Hashing"}
DISCRETE |= {"IntegerLookup", "StringLookup", "TextVectorization"}
ROW_NORMALIZERS = {f"{stem}Normalization" for stem in ("Group", "Layer", "RMS", "Unit")}
_CONVOLUTIONS = _each_rank("Conv")
_ELEMENTWISE = RANDOM | {"ELU", "Identity", "LeakyReLU", "Normalization", "ReLU", "Rescaling"}
_ELEMENTWISE |= {"Cast", "Relu", "Sigmoid", "Tanh"}  # from keras.ops
_WITHIN_A_CHANNEL = {"Masking"} | _each_rank(
    *("AveragePooling", "MaxPooling", "GlobalAveragePooling", "GlobalMaxPooling"),
    *("Cropping", "UpSampling", "ZeroPadding"),
)
_MERGES = {"Add", "Average", "Divide", "Maximum", "Minimum", "Multiply", "Subtract", "TrueDivide"}
_ELEMENTWISE_ACTIVATIONS = [
    keras.activations.get(name)
    for name in (
        *("celu", "elu", "exponential", "gelu", "hard_sigmoid", "hard_silu", "hard_tanh"),
        *("leaky_relu", "linear", "log_sigmoid", "mish", "relu", "relu6", "selu", "sigmoid"),
        *("silu", "softplus", "softsign", "tanh"),
    )
]


def kind(op: object) -> str | None:
    """Return the name of one of Keras's own classes.

    A user's subclass may do anything, and has none.
    """
    return type(op).__name__ if type(op).__module__.startswith("keras.") else None


def is_elementwise(step: Step) -> bool:
    op = step.op
    if kind(op) == "Activation":
        return op.activation in _ELEMENTWISE_ACTIVATIONS
    if kind(op) == "BatchNormalization":
        return _is_last(op.axis, step.inputs[0])
    return kind(op) in _ELEMENTWISE and _has_channels_last(op)


def is_common_activation(function: object) -> bool:
    return function in _ELEMENTWISE_ACTIVATIONS or function is keras.activations.softmax


def is_flatten(step: Step) -> bool:
    return kind(step.op) == "Flatten" and _has_channels_last(step.op)


def keeps_channels(step: Step) -> bool:
    """Tell whether each channel of the output comes from the same channel of the input alone."""
    op = step.op
    if kind(op) in ("Normalization", "Rescaling"):
        settings = (op.mean, op.variance) if kind(op) == "Normalization" else (op.scale, op.offset)
        return all(np.size(each) == (np.shape(each) or (1,))[-1] for each in settings)
    return is_elementwise(step) or (kind(op) in _WITHIN_A_CHANNEL and _has_channels_last(op))


def is_concatenation(step: Step) -> bool:
    is_one = kind(step.op) in ("Concatenate", "TFDConcat")  # FeatureSpace has its own
    is_one |= kind(step.op) == "Stack" and len(step.outputs[0].shape) == 2  # of single values
    return is_one and _is_last(step.op.axis, step.outputs[0])


def is_merge(step: Step) -> bool:
    """Tell whether it combines tensors, and perhaps single numbers, entry by entry."""
    operands = keras.tree.flatten(step.args)
    return kind(step.op) in _MERGES and all(
        isinstance(operand, Value) or np.ndim(operand) == 0 for operand in operands
    )


def has_units(op: Any) -> bool:
    """Tell whether each output channel is a column of the kernel, and can go without the others."""
    is_plain = kind(op) == "Dense" or (kind(op) in _CONVOLUTIONS and bool(input_kernels(op)))
    return is_plain and op.activation in _ELEMENTWISE_ACTIVATIONS


def input_kernels(op: Any) -> list[tuple[keras.Variable, keras.Variable | None]]:
    """Return the kernels through which alone a layer reads its input, each with its bias.

    In all of them, the last axis but one runs over the input's channels.
    """
    return [(layer.kernel, layer.bias) for layer in kernel_owners(op)]


def kernel_owners(op: Any) -> list[keras.Layer]:
    """Return the layers, or recurrent cells, that hold the `input_kernels`."""
    if kind(op) == "Bidirectional":
        return kernel_owners(op.forward_layer) + kernel_owners(op.backward_layer)
    if kind(op) == "TimeDistributed":
        return kernel_owners(op.layer)
    if kind(op) in ("GRU", "LSTM", "SimpleRNN"):
        return [op.cell]
    is_convolution = kind(op) in _CONVOLUTIONS and op.groups == 1 and _has_channels_last(op)
    return [op] if is_convolution or kind(op) == "Dense" else []


def has_bias(op: Any) -> bool:
    return all(bias is not None for _, bias in input_kernels(op))


def is_padded(op: Any) -> bool:
    inner = op.layer if isinstance(op, layers.TimeDistributed) else op
    return getattr(inner, "padding", "valid") != "valid"


def as_rows(kernel: np.ndarray) -> np.ndarray:
    """Return a kernel as a matrix with one row for each input channel."""
    return np.moveaxis(kernel, -2, 0).reshape(kernel.shape[-2], -1)


def from_rows(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.moveaxis(rows.reshape(shape[-2], *shape[:-2], shape[-1]), 0, -2)


def _is_last(axis: int, value: Value) -> bool:
    return len(value.shape) > 1 and axis in (-1, len(value.shape) - 1)


def _has_channels_last(op: object) -> bool:
    return getattr(op, "data_format", "channels_last") == "channels_last"

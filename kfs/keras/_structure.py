"""Finding where a model can lose columns without changing its outputs."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers

from kfs._core.errors import InputError, listing

# Exact types: a subclass may mix columns.
_COLUMNWISE_LAYERS = (
    layers.AlphaDropout,
    layers.Dropout,
    layers.ELU,
    layers.GaussianDropout,
    layers.GaussianNoise,
    layers.Identity,
    layers.LeakyReLU,
    layers.Normalization,
    layers.ReLU,
    layers.Rescaling,
)
_COLUMNWISE_ACTIVATIONS = [
    keras.activations.get(name)
    for name in (
        *("celu", "elu", "exponential", "gelu", "hard_sigmoid", "hard_silu", "hard_tanh"),
        *("leaky_relu", "linear", "log_sigmoid", "mish", "relu", "relu6", "selu", "sigmoid"),
        *("silu", "softplus", "softsign", "tanh"),
    )
]
_OUTPUT = "the model's output"


@dataclass(frozen=True)
class Link:
    """Columns that pass, each on its own, from `source` through `between` into `dense` alone."""

    source: Any  # a Dense layer, or None for the model's input
    between: tuple[keras.Layer, ...]
    dense: layers.Dense


def find_links(model: keras.Model) -> list[Link]:
    """The link from the model's input, which must exist, then those between Dense layers."""
    _check_model(model)
    graph = _Graph(model)
    between, end = graph.follow(graph.input)
    if not graph.is_plain_dense(end):
        raise InputError(f"Can't prune the inputs of {model.name!r}: {graph.obstacle(end)}")
    links = [Link(None, between, graph.layers[end[0]])]
    for name, source in graph.layers.items():
        if graph.is_plain_dense([name]) and source.activation in _COLUMNWISE_ACTIVATIONS:
            between, end = graph.follow(name)
            if graph.is_plain_dense(end):
                links.append(Link(source, between, graph.layers[end[0]]))
    return links


def all_layers(model: keras.Model) -> Iterator[keras.Layer]:
    """The layers of `model` and of the models inside it."""
    for layer in model.layers:
        yield from all_layers(layer) if isinstance(layer, keras.Model) else [layer]


def _check_model(model: keras.Model) -> None:
    if not isinstance(model, keras.Sequential | keras.Function) or not hasattr(model, "layers"):
        raise InputError(
            f"Expected a Sequential or Functional Keras model, and got {type(model).__name__}. "
            "Build it as keras.Sequential([...]) or keras.Model(inputs, outputs)."
        )
    if not getattr(model, "inputs", None):
        raise InputError(f"{model.name!r} is not built. Start it with keras.Input, and train it.")
    if len(model.inputs) != 1:
        raise InputError(
            f"{model.name!r} has the inputs {listing(item.name for item in model.inputs)}. "
            "Give it one input that holds all the columns."
        )
    for layer in all_layers(model):
        if getattr(layer, "lora_enabled", False):
            raise InputError(
                f"Layer {layer.name!r} uses LoRA, which fills zero rows in. Train it without LoRA."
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


class _Graph:
    """Which layers read which, by name."""

    def __init__(self, model: keras.Model) -> None:
        self.layers = {layer.name: layer for layer in model.layers}
        self.readers: dict[str, list[str]] = defaultdict(list)
        self.shared: set[str] = set()
        if isinstance(model, keras.Sequential):
            self.input = ""
            names = [layer.name for layer in model.layers]
            for source, reader in zip([self.input, *names], [*names, _OUTPUT], strict=True):
                self.readers[source].append(reader)
            self.shared = {name for name in names if names.count(name) > 1}
            return
        config = _config_of(model)
        self.input = keras.tree.flatten(config["input_layers"])[0]
        for name in keras.tree.flatten(config["output_layers"])[::3]:  # name, call, tensor
            self.readers[name].append(_OUTPUT)
        for entry in config["layers"]:
            if len(entry["inbound_nodes"]) > 1:
                self.shared.add(entry["name"])
            for source in _sources(entry["inbound_nodes"]):
                self.readers[source].append(entry["name"])

    def follow(self, name: str) -> tuple[tuple[keras.Layer, ...], list[str]]:
        """The columnwise layers behind `name`, and the names of whatever reads the last of them."""
        between = []
        readers = self.readers[name]
        while (layer := self._only(readers)) is not None and _is_columnwise(layer):
            between.append(layer)
            readers = self.readers[layer.name]
        return tuple(between), readers

    def is_plain_dense(self, names: list[str]) -> bool:
        layer = self._only(names)
        return layer is not None and type(layer) is layers.Dense and len(layer.input.shape) == 2

    def obstacle(self, names: list[str]) -> str:
        if len(names) > 1:
            return f"{listing(names)} all read them. Let only one Dense layer read the inputs."
        (name,) = names
        if name == _OUTPUT:
            return "it has no Dense layer. Pruning removes rows of the first Dense kernel."
        if name in self.shared:
            return f"layer {name!r} is used more than once. Give the inputs a layer of their own."
        if type(self.layers.get(name)) is layers.Dense:
            return f"layer {name!r} gets more than a row of columns. Put Flatten before it."
        kind = type(self.layers[name]).__name__ if name in self.layers else "an operation"
        return (
            f"layer {name!r} ({kind}) comes before the first Dense layer and may mix columns. "
            "Only Normalization, BatchNormalization, Rescaling, Flatten, dropout, noise and "
            "elementwise activations can go there."
        )

    def _only(self, names: list[str]) -> keras.Layer | None:
        is_alone = len(names) == 1 and names[0] not in self.shared
        return self.layers.get(names[0]) if is_alone else None


def _config_of(model: keras.Model) -> dict[str, Any]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Keras warns when it serializes a lambda
            # A plain view, because a subclass's own config may leave the graph out.
            return keras.Model(model.input, model.output).get_config()
    except NotImplementedError as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"Can't copy {model.name!r}: {cause} Give it a get_config.") from error


def _sources(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        if "keras_history" in config:
            yield config["keras_history"][0]
        config = list(config.values())
    if isinstance(config, list | tuple):
        for item in config:
            yield from _sources(item)


def _is_columnwise(layer: keras.Layer) -> bool:
    kind = type(layer)
    if kind is layers.Activation:
        return layer.activation in _COLUMNWISE_ACTIVATIONS
    if kind is layers.BatchNormalization:
        return layer.axis in (-1, len(layer.input.shape) - 1)
    if kind is layers.Flatten:
        return layer.data_format == "channels_last"
    return kind in _COLUMNWISE_LAYERS

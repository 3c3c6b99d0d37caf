"""Copy a model with some layers changed, as plain Keras."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras import layers, tree

from kfs._core.errors import InputError
from kfs._deploy.calling import as_outputs
from kfs.keras._kept_rows import KeptRows
from kfs.keras._regularizers import Frobenius, RowPenalty
from kfs.keras._surgery.graph import Call, Graph, Step, Value, has_graph
from kfs.keras._surgery.kinds import kind

_OBJECT_SETTINGS = ("activation", "_constraint", "_initializer", "_regularizer")
Pick = Callable[[Any], np.ndarray]


@dataclass(frozen=True)
class Edit:
    """This says how a layer's copy differs from it."""

    config: dict[str, Any] = field(default_factory=dict)
    weights: list[np.ndarray] | None = None  # None keeps the layer's own
    skip: bool = False  # an Identity takes its place


class Copier:
    """It makes an uncompiled copy that shares nothing with a model and needs nothing from kfs."""

    def __init__(
        self, edits: Mapping[Any, Edit], *, in_float32: bool = False, input_type: str | None = None
    ) -> None:
        self.copies: dict[Any, Any] = {}  # of the layers and operations
        self.built: dict[Value, keras.KerasTensor] = {}
        self._edits, self._in_float32, self._forced_type = edits, in_float32, input_type

    def model(
        self,
        graph: Graph,
        shapes: Mapping[Value, tuple[Any, ...]] | None = None,
        call: Call | None = None,
        name: str | None = None,
    ) -> keras.Model:
        """The copy has only the inputs in `shapes`. `call` may do more than `self.call` does."""
        inputs = {
            value: keras.Input(shape, dtype=self._input_type(value), name=value.name)
            for value, shape in (shapes or {v: v.shape[1:] for v in graph.inputs}).items()
        }
        self.built |= inputs
        self._name_apart(graph)
        outputs = as_outputs(graph.model, graph.run(inputs, call or self.call))
        name = name or graph.model.name
        copy = keras.Model(_arranged(graph, inputs), outputs, name=name)
        if isinstance(graph.model, keras.Sequential) and graph.is_chain:
            stack = copy.operations[1:]
            if all(isinstance(op, keras.Layer) for op in stack):
                return keras.Sequential([*inputs.values(), *stack], name=name)
        return copy

    def call(self, step: Step, tensors: Mapping[Value, Any]) -> Any:
        op, edit = step.op, self._edits.get(step.op, Edit())
        is_new = op not in self.copies
        if is_new:
            is_model = has_graph(op)
            self.copies[op] = self.model(Graph(op)) if is_model else self._layer(step, edit)
        outputs = step.apply(self.copies[op], tensors)
        if is_new and isinstance(op, keras.Layer) and not has_graph(op) and not edit.skip:
            _set_weights(
                self.copies[op], op.get_weights() if edit.weights is None else edit.weights
            )
        self.built.update(zip(step.outputs, tree.flatten(outputs), strict=False))
        return outputs

    def _input_type(self, value: Value) -> str:
        is_float = self._in_float32 and "float" in value.dtype
        return self._forced_type or ("float32" if is_float else value.dtype)

    def _name_apart(self, graph: Graph) -> None:
        """Layers from two inner models may have one name."""
        taken, self._edits = {value.name for value in graph.inputs}, dict(self._edits)
        for op in graph.n_calls:
            name = op.name
            while name in taken:
                name += "_"
            taken.add(name)
            if name != op.name:
                edit = self._edits.get(op, Edit())
                self._edits[op] = Edit(edit.config | {"name": name}, edit.weights, edit.skip)

    def _layer(self, step: Step, edit: Edit) -> Any:
        is_float = self._in_float32 and computes_in_floats(step.op)
        changes = ({"dtype": "float32"} if is_float else {}) | edit.config
        if edit.skip:
            return layers.Identity(**{"name": step.op.name, **changes})
        try:
            return _copy_layer(step, changes)
        except (NotImplementedError, TypeError) as error:
            raise InputError(
                f"Can't copy {step.label}. Give its class a get_config that from_config can read."
            ) from error


def computes_in_floats(op: object) -> bool:
    return isinstance(op, keras.Layer) and "float" in str(op.compute_dtype)


def narrowed(layer: Any, kept: np.ndarray, weights: list[np.ndarray] | None = None) -> Edit:
    """Return the edit that leaves a layer which keeps channels apart only those in the mask
    `kept`.
    """
    return _picked(layer, lambda each: np.broadcast_to(np.ravel(each), kept.shape)[kept], weights)


def flattened(layer: Any, shape: tuple[Any, ...]) -> Edit:
    """Return the edit that makes an elementwise layer take flat rows in place of this shape."""
    return _picked(layer, lambda values: np.broadcast_to(values, (1, *shape[1:])).ravel())


def _picked(layer: Any, pick: Pick, weights: list[np.ndarray] | None = None) -> Edit:
    if kind(layer) == "Normalization":
        mean, variance = map(pick, statistics(layer))
        if layer.weights:
            return Edit({"axis": -1}, [mean, variance, layer.count.numpy()])
        return Edit({"axis": -1, "mean": mean.tolist(), "variance": variance.tolist()})
    if kind(layer) == "BatchNormalization":
        config = {"axis": -1, **default_initializers(layer)}
        return Edit(config, [pick(weight) for weight in weights or layer.get_weights()])
    if kind(layer) == "Rescaling":
        settings = {"scale": layer.scale, "offset": layer.offset}
        return Edit({key: pick(item).tolist() for key, item in settings.items() if np.ndim(item)})
    return Edit({"noise_shape": None} if kind(layer) == "Dropout" else {}, weights)


def default_initializers(layer: keras.Layer) -> dict[str, Any]:
    """Return a resized layer can't use an initializer that holds an array of the old shape."""
    if kind(layer) == "BatchNormalization":
        defaults = layers.BatchNormalization().get_config()
        return {key: value for key, value in defaults.items() if key.endswith("_initializer")}
    defaults = {"kernel_initializer": "glorot_uniform", "bias_initializer": "zeros"}
    return defaults if hasattr(layer, "kernel_initializer") else {}


def statistics(layer: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and variance of a Normalization or BatchNormalization layer, as they
    broadcast.
    """
    if isinstance(layer, layers.BatchNormalization):
        return layer.moving_mean.numpy(), layer.moving_variance.numpy()
    # `mean` and `variance` have the right shape, but may be rounded to 16 bits.
    exact = layer.get_weights()[:2] or (layer.input_mean, layer.input_variance)
    shape, dtype = tuple(layer.mean.shape), layer.variable_dtype
    mean, variance = (np.resize(np.asarray(values, dtype), shape) for values in exact)
    return mean, variance


def _set_weights(layer: keras.Layer, weights: list[np.ndarray]) -> None:
    layer.set_weights(weights)
    if isinstance(layer, layers.Normalization):
        layer.finalize_state()  # it computes with copies of its weights


def _arranged(graph: Graph, inputs: Mapping[Value, Any]) -> Any:
    """Return the inputs that are left, in the dictionary or list that the model was built on."""
    given = None if isinstance(graph.model, keras.Sequential) else graph.model.input
    if not tree.is_nested(given):
        return next(iter(inputs.values()))
    arranged = tree.pack_sequence_as(given, [inputs.get(value) for value in graph.inputs])
    if len(inputs) == len(graph.inputs):
        return arranged
    if isinstance(given, dict) and not any(map(tree.is_nested, given.values())):
        return {key: tensor for key, tensor in arranged.items() if tensor is not None}
    return list(inputs.values())


def _copy_layer(step: Step, changes: dict[str, Any]) -> Any:
    layer = step.op
    if isinstance(layer, layers.Lambda):  # its config holds code, which safe mode won't load
        settings = {"dtype": layer.dtype_policy, "name": layer.name, **changes}
        shapes = tree.map_structure(lambda value: value.shape, step.args[0])
        shape = tree.map_shape_structure(lambda full: full[1:], layer.compute_output_shape(shapes))
        return layers.Lambda(layer.function, shape, layer.mask, layer.arguments, **settings)
    if kind(layer) == "TFDConcat":  # FeatureSpace's own, which isn't public
        return layers.Concatenate(layer.axis, **{"name": layer.name, **changes})
    with warnings.catch_warnings(action="ignore"):  # Keras warns when it serializes a lambda
        config = _without_kfs(layer.get_config())
    for key in config:
        # The user's own functions and classes can't be found again by name.
        setting = getattr(layer, key, None) if key.endswith(_OBJECT_SETTINGS) else None
        setting = setting.inner if isinstance(setting, KeptRows) else setting
        if callable(setting) and not isinstance(setting, RowPenalty | Frobenius):
            config[key] = setting
    if kind(layer) in ("Bidirectional", "TimeDistributed"):  # or they would keep their old width
        for key in config.keys() & {"layer", "backward_layer"}:
            config[key].pop("build_config", None)
            config[key]["config"] |= {"dtype": changes["dtype"]} if "dtype" in changes else {}
    if "vocabulary" in config:  # one that was adapted is in no config
        config["vocabulary"] = [np.asarray(token).item() for token in layer.get_vocabulary()]
        if config["output_mode"] == "tf_idf":
            config["idf_weights"] = np.array(getattr(layer, "_lookup_layer", layer).idf_weights)
    if config.get("bin_boundaries") is not None:
        config["num_bins"] = None
    return type(layer).from_config(config | changes)


def _without_kfs(config: Any) -> Any:
    """Drop the row penalties and what `LiveInputs` left, and write Frobenius as Keras's L2."""
    if isinstance(config, list):
        return [_without_kfs(item) for item in config]
    if not isinstance(config, dict):
        return config
    if config.get("registered_name") in ("kfs>L21", "kfs>L21m2"):
        return None
    if config.get("registered_name") == "kfs>KeptRows":
        return config["config"]["inner"]
    if config.get("registered_name") == "kfs>Frobenius":
        return keras.regularizers.serialize(keras.regularizers.L2(config["config"]["alpha"] / 2))
    return {key: _without_kfs(value) for key, value in config.items()}

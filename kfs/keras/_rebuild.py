"""Copying a model with some layers changed, as plain Keras."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from keras import layers

from kfs._core.errors import InputError
from kfs._deploy.calling import as_input
from kfs.keras._regularizers import Frobenius, RowPenalty

_OBJECT_SETTINGS = ("activation", "_constraint", "_initializer", "_regularizer")


@dataclass(frozen=True)
class Edit:
    """How a layer's copy differs from it."""

    config: dict[str, Any] = field(default_factory=dict)
    weights: list[np.ndarray] | None = None  # None keeps the layer's own
    skip: bool = False  # an Identity takes its place


def rebuild(
    model: keras.Model,
    edits: Mapping[keras.Layer, Edit],
    *,
    width: int | None = None,
    in_float32: bool = False,
) -> keras.Model:
    """An uncompiled copy that shares nothing with `model` and needs nothing from kfs.

    With a `width`, its input is a row of that many columns.
    """
    copies: dict[Any, Any] = {}

    def copy(layer: Any) -> Any:
        if layer not in copies:
            if isinstance(layer, keras.Model):
                copies[layer] = _copy_model(layer, copy, None)
            else:
                copies[layer] = _copy_layer(layer, edits.get(layer, Edit()), in_float32)
        return copies[layer]

    (original,) = model.inputs
    features = keras.Input(
        original.shape[1:] if width is None else (width,),
        dtype="float32" if in_float32 else original.dtype,
        name=original.name,
    )
    rebuilt = _copy_model(model, copy, features)
    for layer, new in copies.items():
        edit = edits.get(layer, Edit())
        if isinstance(layer, keras.Layer) and not isinstance(layer, keras.Model) and not edit.skip:
            _set_weights(new, layer.get_weights() if edit.weights is None else edit.weights)
    return rebuilt


def narrowed(layer: keras.Layer, kept: np.ndarray) -> Edit:
    """The edit that leaves a columnwise layer only the columns `kept`, counted after flattening."""

    def pick(values: Any) -> np.ndarray:
        return per_column(layer, values)[kept]

    if isinstance(layer, layers.Normalization):
        mean, variance = (values[kept] for values in statistics(layer))
        if layer.weights:
            return Edit({"axis": -1}, [mean, variance, layer.count.numpy()])
        return Edit({"axis": -1, "mean": mean.tolist(), "variance": variance.tolist()})
    if isinstance(layer, layers.BatchNormalization):
        config = {"axis": -1, **default_initializers(layer)}
        return Edit(config, [pick(weight) for weight in layer.get_weights()])
    if isinstance(layer, layers.Rescaling):
        settings = {"scale": layer.scale, "offset": layer.offset}
        return Edit({key: pick(item).tolist() for key, item in settings.items() if np.ndim(item)})
    if isinstance(layer, layers.Dropout):
        return Edit({"noise_shape": None})
    return Edit()


def default_initializers(layer: keras.Layer) -> dict[str, Any]:
    """A resized layer can't use an initializer that holds an array of the old shape."""
    defaults = (layers.Dense(1) if isinstance(layer, layers.Dense) else type(layer)()).get_config()
    return {key: value for key, value in defaults.items() if key.endswith("_initializer")}


def per_column(layer: keras.Layer, values: Any) -> np.ndarray:
    """Spread what `layer` broadcasts over its input into one value for each flattened column."""
    return np.broadcast_to(np.asarray(values), (1, *layer.input.shape[1:])).ravel()


def statistics(layer: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance, as a Normalization or BatchNormalization layer has them."""
    if isinstance(layer, layers.BatchNormalization):
        return per_column(layer, layer.moving_mean), per_column(layer, layer.moving_variance)
    layer = full_precision(layer)
    return per_column(layer, layer.mean), per_column(layer, layer.variance)


def full_precision(layer: keras.Layer) -> keras.Layer:
    """`layer`, or a float32 copy if it computes in 16 bits."""
    if layer.compute_dtype in ("float32", "float64"):
        return layer
    twin = _copy_layer(layer, Edit(), in_float32=True)
    twin(keras.Input(layer.input.shape[1:]))
    _set_weights(twin, layer.get_weights())
    return twin


def _set_weights(layer: keras.Layer, weights: list[np.ndarray]) -> None:
    layer.set_weights(weights)
    if isinstance(layer, layers.Normalization):
        layer.finalize_state()  # it computes with copies of its weights


def _copy_model(model: keras.Model, copy: Any, features: Any) -> keras.Model:
    if isinstance(model, keras.Sequential):
        first = [] if features is None else [features]
        return keras.Sequential([*first, *map(copy, model.layers)], name=model.name)
    if not isinstance(model, keras.Function):
        raise InputError(
            f"Can't copy {model.name!r} ({type(model).__name__}), a subclassed model. "
            "Build it as keras.Sequential([...]) or keras.Model(inputs, outputs)."
        )
    # `clone_model` would copy the optimizer of a compiled model, so it gets an uncompiled view.
    return keras.models.clone_model(
        keras.Model(model.input, model.output, name=model.name),
        input_tensors=None if features is None else as_input(model, features),
        clone_function=copy,
    )


def _copy_layer(layer: Any, edit: Edit, in_float32: bool) -> Any:
    dtype = {"dtype": "float32"} if in_float32 and isinstance(layer, keras.Layer) else {}
    if edit.skip:
        return layers.Identity(name=layer.name, **dtype)
    if isinstance(layer, layers.Lambda):  # its config holds code, which safe mode won't load
        settings = {"dtype": layer.dtype_policy, "name": layer.name, **dtype}
        shape = layer.compute_output_shape(keras.tree.map_structure(_shape, layer.input))
        shape = keras.tree.map_shape_structure(lambda full: full[1:], shape)
        return layers.Lambda(layer.function, shape, layer.mask, layer.arguments, **settings)
    try:
        with warnings.catch_warnings(action="ignore"):  # Keras warns when it serializes a lambda
            config = _without_kfs(layer.get_config())
        for key in config:
            # The user's own functions and classes can't be found again by name.
            setting = getattr(layer, key, None) if key.endswith(_OBJECT_SETTINGS) else None
            if callable(setting) and not isinstance(setting, RowPenalty | Frobenius):
                config[key] = setting
        return type(layer).from_config({**config, **dtype, **edit.config})
    except (NotImplementedError, TypeError) as error:
        raise InputError(
            f"Can't copy layer {layer.name!r} ({type(layer).__name__}). "
            "Give its class a get_config that from_config can read."
        ) from error


def _shape(tensor: keras.KerasTensor) -> tuple[int | None, ...]:
    return tensor.shape


def _without_kfs(config: Any) -> Any:
    """Drop the row penalties, and write Frobenius as Keras's L2."""
    if isinstance(config, list):
        return [_without_kfs(item) for item in config]
    if not isinstance(config, dict):
        return config
    if config.get("registered_name") in ("kfs>L21", "kfs>L21m2"):
        return None
    if config.get("registered_name") == "kfs>Frobenius":
        return keras.regularizers.serialize(keras.regularizers.L2(config["config"]["alpha"] / 2))
    return {key: _without_kfs(value) for key, value in config.items()}

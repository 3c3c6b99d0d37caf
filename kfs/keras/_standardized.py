"""Moving a model onto standardised inputs for fine-tuning, and back to the user's units."""

import warnings
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from kfs.keras._rebuild import Edit, default_initializers, full_precision, narrowed, rebuild
from kfs.keras._structure import Link, all_layers


@dataclass(frozen=True)
class Standardized:
    """What reaches the first Dense layer, as (value − centre) / scale.

    Only on such inputs does a row's norm say how much its column matters.
    """

    values: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    varies: np.ndarray

    @classmethod
    def reaching(cls, entry: Link, X: np.ndarray) -> "Standardized":
        for layer in entry.between:
            X = full_precision(layer)(X, training=False)
        X = np.array(X, np.float64)
        varies = np.ptp(X, axis=0) > 0
        centre = X.mean(axis=0) * entry.dense.use_bias  # only a bias can undo the centring
        X -= centre
        scale = np.where(varies, np.sqrt(np.einsum("ij,ij->j", X, X) / len(X)), 1)
        X /= scale
        return cls(X.astype(np.float32), centre, scale, varies)


def trainable_copy(
    model: keras.Model, entry: Link, inputs: Standardized, rng: np.random.Generator
) -> keras.Model:
    """The same function of the standardised inputs, compiled with the same loss."""
    kernel, *bias = entry.dense.get_weights()
    scale = inputs.scale[:, None].astype(np.float32)
    weights = [kernel * scale * inputs.varies[:, None], *(b + inputs.centre @ kernel for b in bias)]
    config = {"trainable": True, "kernel_regularizer": None, "bias_constraint": None}
    edits = {layer: Edit(skip=True) for layer in entry.between}
    edits[entry.dense] = Edit(config, weights)
    copy = rebuild(model, edits, width=len(kernel), in_float32=True)
    if constraint := entry.dense.kernel_constraint:
        first = copy.get_layer(entry.dense.name).kernel
        first.constraint = _Rescaled(constraint, scale)
    for variable in copy.non_trainable_variables:
        if variable.name == "seed_generator_state":  # dropout and noise
            variable.assign([rng.integers(2**31), 0])
    with warnings.catch_warnings(action="ignore"):  # Keras warns when it serializes a lambda
        loss_weights = model.get_compile_config()["loss_weights"]
    copy.compile(optimizer=None, loss=model.loss, loss_weights=loss_weights)
    return copy


class _Rescaled(keras.constraints.Constraint):
    """A constraint on a kernel, applied to its counterpart for standardised inputs."""

    def __init__(self, constraint: keras.constraints.Constraint, scale: np.ndarray) -> None:
        self.constraint, self.scale = constraint, scale

    def __call__(self, kernel: Any) -> Any:
        return self.constraint(kernel / self.scale) * self.scale


def compact_from(
    model: keras.Model, entry: Link, copy: keras.Model, inputs: Standardized, kept: np.ndarray
) -> keras.Model:
    """The user's own layers, narrowed, with the copy's weights back in their units."""
    pairs = zip(all_layers(model), all_layers(copy), strict=True)
    edits = {layer: Edit(weights=tuned.get_weights()) for layer, tuned in pairs}
    edits |= {layer: narrowed(layer, kept) for layer in entry.between}
    kernel, *bias = copy.get_layer(entry.dense.name).get_weights()
    kernel = kernel[kept] / inputs.scale[kept, None]
    weights = [kernel, *(b - inputs.centre[kept] @ kernel for b in bias)]
    edits[entry.dense] = Edit(default_initializers(entry.dense), weights)
    return rebuild(model, edits, width=len(kept))

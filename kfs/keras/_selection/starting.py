"""Find other weights to start from than the user's own."""

import math

import keras
import numpy as np
from keras import tree

from kfs.keras._selection import recipe
from kfs.keras._selection.standardized import Standardized
from kfs.keras._selection.tuner import Tuner
from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import all_layers, has_graph
from kfs.keras._surgery.structure import Structure


def can_start_afresh(structure: Structure) -> bool:
    """A frozen layer needs the layers before it to stay as they were trained."""
    steps = structure.graph.downstream({port.step for port in structure.ports})
    layers = (step.op for step in steps if isinstance(step.op, keras.Layer))
    inner = (each for op in layers for each in (all_layers(op) if has_graph(op) else [op]))
    return all(layer.trainable_weights for layer in inner if any(w.ndim > 1 for w in layer.weights))


def initialise(tuner: Tuner, net: Standardized, rng: np.random.Generator) -> None:
    """Draw new weights behind the ports, by Glorot's rule."""
    last = net.last_dense_layers
    small = {id(kernel) for kernel, _ in net.kernels} | {id(each.kernel) for each in last.values()}
    for variable in net.mixing_variables:
        if variable.ndim > 1:
            fans = sum(variable.shape[-2:]) * math.prod(variable.shape[:-2])
            size = math.sqrt(2 / fans) * (recipe.FIRST_GAIN if id(variable) in small else 1)
            variable.assign(size * rng.standard_normal(variable.shape, "f4"))
        elif variable.name in ("bias", "beta"):
            variable.assign(np.zeros(variable.shape))
    tuner.mask()
    tuner.calibrate()
    targets = tree.flatten(tuner.rows.spread(recipe.MOST_HELD_OUT).y)
    if len(targets) == len(net.model.outputs):
        for at, layer in last.items():
            _match_units(tuner, layer, targets[at])


def cut_back(net: Standardized) -> bool:
    """Shorten the rows that are over thrice as long as new ones. Returns whether any was."""
    was_cut = False
    for kernel, bias in net.kernels:
        norms = np.linalg.norm(kinds.as_rows(kernel.numpy()).astype(float), axis=1, keepdims=True)
        limit = 3 * math.sqrt(2 * kernel.shape[-1] / sum(kernel.shape[-2:]))
        if norms.max() > limit:
            kernel.assign(kernel.numpy() * limit / np.maximum(norms, limit))
            if bias is not None:
                bias.assign(np.clip(bias.numpy(), -1, 1))
            was_cut = True
    return was_cut


def _match_units(tuner: Tuner, layer: keras.layers.Dense, y: np.ndarray) -> None:
    """Give a last layer y's mean and spread, where the loss shows that it is in y's units."""
    y = y.reshape(len(y), -1)
    if y.shape[1] != layer.units or np.isin(y, (0, 1)).all():
        return
    weights, loss = layer.get_weights(), tuner.loss()
    spread = np.where(y.std(axis=0) > 0, y.std(axis=0), 1)
    bias = [y.mean(axis=0)][: layer.use_bias]
    layer.set_weights([0 * weights[0], *bias])  # a random kernel would only add noise to the test
    layer.set_weights([weights[0] * spread, *bias] if tuner.loss() <= 1.1 * loss else weights)

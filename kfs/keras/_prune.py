"""Removing zero input rows and dead hidden units."""

import warnings
from functools import partial
from numbers import Real

import keras
import numpy as np
from keras import layers

from kfs._core.errors import InputError
from kfs._deploy.calling import outputs_of
from kfs._elimination.pruning import Connection, Pruned, drop_dead_units
from kfs.keras._probe import flat, probe_rows, without_half_precision
from kfs.keras._rebuild import Edit, default_initializers, full_precision, narrowed, rebuild
from kfs.keras._structure import Link, find_links


def prune(model: keras.Model, *, threshold: float = 0.0) -> tuple[keras.Model, np.ndarray]:
    """Return a smaller copy of `model` with the same outputs, and the inputs that it kept.

    >>> compact, kept = prune(model)
    >>> compact.predict(X[:, kept])  # equals model.predict(X)

    An input goes when its row of the first Dense kernel is zero. A hidden unit goes when
    nothing reaches it or nothing reads it. `compact` is uncompiled, plain Keras, and loads
    without kfs. `kept` holds ascending positions.

    With a `threshold`, input rows up to that Euclidean norm go too. That changes the outputs,
    and a warning says by how much.
    """
    compact, kept = compact_copy(model, threshold)
    warn_about(model, compact, kept, threshold)
    return compact, kept


def compact_copy(
    model: keras.Model, threshold: float, *, in_float32: bool = False
) -> tuple[keras.Model, np.ndarray]:
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not threshold >= 0:
        raise InputError(f"threshold must be a number, 0 or more. Got {threshold!r}.")
    entry, *hidden = find_links(model)
    ends = {entry.dense, *(dense for link in hidden for dense in (link.source, link.dense))}
    pruned = {dense: Pruned(*dense.get_weights()) for dense in ends}
    first = pruned[entry.dense]
    norms = np.linalg.norm(first.kernel, axis=1)
    first.rows = norms > threshold
    if not first.rows.any():
        raise InputError(_nothing_left(entry.dense.name, float(threshold), norms.max()))
    drop_dead_units(
        [
            Connection(pruned[link.source], partial(_passed_on, link), pruned[link.dense])
            for link in hidden
        ]
    )
    for link in hidden:
        if not (pruned[link.source].live_kernel.any() and pruned[link.dense].live_kernel.any()):
            raise InputError(
                f"Every unit between layers {link.source.name!r} and {link.dense.name!r} is dead, "
                "so the model ignores its inputs. Train with a smaller alpha."
            )
    first.rows &= first.live_kernel.any(axis=1)
    edits = {dense: _resized(dense, *each.weights) for dense, each in pruned.items()}
    for link in (entry, *hidden):
        columns = np.flatnonzero(pruned[link.dense].rows)
        edits |= {layer: narrowed(layer, columns) for layer in link.between}
    kept = np.flatnonzero(first.rows)
    return rebuild(model, edits, width=len(kept), in_float32=in_float32), kept


def warn_about(
    model: keras.Model, compact: keras.Model, kept: np.ndarray, threshold: float
) -> float:
    """Say what the user must know about a pruning, and return how far it moved the outputs."""
    dense = find_links(model)[0].dense
    norms = np.linalg.norm(dense.get_weights()[0].astype(np.float64), axis=1)
    moved = 0.0
    if n_small := np.count_nonzero((norms > 0) & (norms <= threshold)):
        probe = probe_rows(model)
        before = outputs_of(without_half_precision(model), probe)
        after = outputs_of(without_half_precision(compact), flat(probe)[:, kept])
        moved = float(np.nanmax(np.abs(after - before)))
        warnings.warn(
            f"The threshold {threshold:g} dropped {n_small:,} inputs whose rows were not zero. "
            f"On random rows the outputs moved by up to {moved:.3g}. Score the compact model on "
            "your own data.",
            stacklevel=3,
        )
    if len(kept) == len(norms):
        warnings.warn(
            f"No input can be dropped: layer {dense.name!r} has no zero rows (the smallest has "
            f"norm {norms.min():.3g}). To get them, train with kernel_regularizer=L21m2(alpha) "
            "and ProximalAdam or ProximalSGD, with a larger alpha if you did; or use "
            "kfs.keras.select; or give a threshold.",
            stacklevel=3,
        )
    return moved


def _resized(dense: layers.Dense, kernel: np.ndarray, bias: np.ndarray) -> Edit:
    use_bias = dense.use_bias or bool(bias.any())
    config = {"units": len(bias), "use_bias": use_bias, **default_initializers(dense)}
    return Edit(config, [kernel, bias] if use_bias else [kernel])


def _passed_on(link: Link, sums: np.ndarray) -> np.ndarray:
    """What reaches the link's Dense layer when the units of its source have these sums."""
    values = link.source.activation(
        keras.ops.convert_to_tensor(sums[None], link.source.variable_dtype)
    )
    for layer in link.between:
        values = full_precision(layer)(values, training=False)
    return np.asarray(values, np.float64)[0]


def _nothing_left(name: str, threshold: float, largest_norm: float) -> str:
    if 0 < largest_norm <= threshold:
        return (
            f"The threshold {threshold:g} would drop every input: the largest row of layer "
            f"{name!r} has norm {largest_norm:.3g}. Lower it."
        )
    return (
        f"Every row of layer {name!r} is zero, so the model ignores its inputs. "
        "Train with a smaller alpha."
    )

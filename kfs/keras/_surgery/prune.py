"""Removing the inputs whose rows are zero, and dead hidden units."""

import warnings
from numbers import Real

import keras
import numpy as np

from kfs._core.errors import InputError, listing
from kfs._deploy.calling import outputs_of
from kfs.keras._regularizers import RowPenalty
from kfs.keras._surgery.cut import cut
from kfs.keras._surgery.origin import Origin
from kfs.keras._surgery.probe import only, probe_rows, without_half_precision
from kfs.keras._surgery.structure import Structure
from kfs.keras._surgery.units import TOO_STRONG, without_dead_units

# Outputs count as flat when they vary by less than this share of their size. The second is for a
# model with one input left, which is where ℓ2,1-2 ends.
_FLAT, _FLAT_ON_ONE_INPUT = 1e-6, 0.05


def prune(model: keras.Model, *, threshold: float = 0.0) -> tuple[keras.Model, np.ndarray]:
    """Return a smaller copy of `model` with the same outputs, and the features that it kept.

    >>> compact, kept = prune(model)
    >>> compact.predict(X[..., kept])  # equals model.predict(X)

    A column, channel or named input goes when its rows are zero in every kernel that reads it. A
    hidden unit between Dense layers goes when nothing reaches it or nothing reads it. `compact`
    is uncompiled, plain Keras, and loads without kfs. `kept` holds ascending positions.

    With a `threshold`, features whose rows have up to that Euclidean norm go too. That changes
    the outputs, and a warning says by how much.
    """
    structure = Structure(model)
    if np.isinf(structure.norms()).all():
        raise InputError(
            f"Can't prune the inputs of {model.name!r}: {structure.obstacle()}. "
            "Start with a layer that has a kernel, or use kfs.keras.select."
        )
    compact, kept = compact_copy(structure, threshold)
    warn_about(structure, compact, kept, threshold)
    return compact, kept


def compact_copy(structure: Structure, threshold: float) -> tuple[keras.Model, np.ndarray]:
    if isinstance(threshold, bool) or not isinstance(threshold, Real) or not threshold >= 0:
        raise InputError(f"threshold must be a number, 0 or more. Got {threshold!r}.")
    norms = structure.norms()
    kept = np.flatnonzero(norms > threshold)
    if not len(kept):
        raise InputError(_nothing_left(structure, float(threshold), norms.max()))
    compact = cut(structure, kept, structure.origin.narrowed(kept))
    if (thinner := without_dead_units(compact)) is compact:
        return compact, kept
    compact, still_read = compact_copy(Structure(thinner), 0.0)
    return compact, kept[still_read]


def warn_about(
    structure: Structure, compact: keras.Model, kept: np.ndarray, threshold: float
) -> float:
    """Say what the user must know about a pruning, and return how far it moved the outputs."""
    norms, probe, moved = structure.norms(), probe_rows(structure), 0.0
    after = outputs_of(without_half_precision(compact), only(structure, probe, kept))
    if n_small := np.count_nonzero((norms > 0) & (norms <= threshold)):
        before = outputs_of(without_half_precision(structure.model), probe)
        moved = float(np.nanmax(np.abs(after - before)))
        warnings.warn(
            f"The threshold {threshold:g} dropped {n_small:,} inputs whose rows were not zero. "
            f"On random rows the outputs moved by up to {moved:.3g}. Score the compact model on "
            "your own data.",
            stacklevel=3,
        )
    is_penalised = any(isinstance(each.regularizer, RowPenalty) for each, _ in structure.kernels)
    spread, flat = after.std(axis=0), _FLAT_ON_ONE_INPUT if len(kept) == 1 else _FLAT
    if is_penalised and (spread <= flat * np.abs(after).max(axis=0)).all():
        warnings.warn(
            f"The model has collapsed: it reads {len(kept):,} of {len(norms):,} inputs, and on "
            f"random rows its outputs vary by only {spread.max():.1g}. {TOO_STRONG}",
            stacklevel=3,
        )
    elif len(kept) == len(norms) and not Origin.of(structure.original):
        warnings.warn(f"No input can be dropped: {_why_all_stay(structure)}.", stacklevel=3)
    return moved


def _why_all_stay(structure: Structure) -> str:
    if np.isinf(smallest := structure.norms().min()):
        return f"{structure.obstacle()}. Use kfs.keras.select"
    return (
        f"{_first_layers(structure)} has no zero rows (the smallest has norm {smallest:.3g}). To "
        "get them, train with kernel_regularizer=L21m2(alpha) on every layer that reads the "
        "inputs, and ProximalAdam or ProximalSGD, with a larger alpha if you did; or use "
        "kfs.keras.select; or give a threshold"
    )


def _nothing_left(structure: Structure, threshold: float, largest_norm: float) -> str:
    if 0 < largest_norm <= threshold:
        return (
            f"The threshold {threshold:g} would drop every input: the largest row of "
            f"{_first_layers(structure)} has norm {largest_norm:.3g}. Lower it."
        )
    return (
        f"Every row of {_first_layers(structure)} is zero, so the model ignores its inputs. "
        f"{TOO_STRONG}"
    )


def _first_layers(structure: Structure) -> str:
    names = [port.step.op.name for port in structure.ports if port.has_rows]
    return f"layer {names[0]!r}" if len(names) == 1 else f"the set of layers {listing(names)}"

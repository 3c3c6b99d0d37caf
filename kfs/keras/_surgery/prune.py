"""Remove the inputs whose rows are zero, and dead hidden units."""

import warnings
from numbers import Real

import keras
import numpy as np
from scipy.special import logit

from kfs._core.errors import InputError, listing
from kfs._deploy.calling import outputs_of
from kfs.keras._kept_rows import KeptRows
from kfs.keras._optimizers import row_penalty
from kfs.keras._stock_optimizers import stock_optimizers
from kfs.keras._surgery.cut import cut
from kfs.keras._surgery.origin import Origin
from kfs.keras._surgery.probe import only, probe_rows, without_half_precision
from kfs.keras._surgery.structure import Structure
from kfs.keras._surgery.units import TOO_STRONG, without_dead_units

# Outputs count as flat when they vary by less than this share of their size, and logits when they
# vary by less than the next two. The last is for one input, which is where ℓ2,1-2 ends.
_FLAT, _FLAT_LOGITS, _FLAT_LOGITS_OF_ONE_INPUT = 1e-6, 0.01, 0.1
_THE_LINE = "callbacks=[kfs.keras.LiveInputs(n_features_to_select=k)]"


def prune(model: keras.Model, *, threshold: float = 0.0) -> tuple[keras.Model, np.ndarray]:
    """Make a smaller copy of `model` with the same outputs.

    A column, channel or named input goes when its rows are zero in every kernel that reads it. A
    hidden unit between Dense layers goes when nothing reaches it or nothing reads it.

    Parameters
    ----------
    model : keras.Model
        A Sequential or Functional model, which is left as it was.
    threshold : float, default=0.0
        Features whose rows have up to this Euclidean norm go too. That changes the outputs,
        and a warning says by how much.

    Returns
    -------
    compact : keras.Model
        The smaller model. It is uncompiled, plain Keras, and loads without kfs.
    kept : ndarray
        The ascending positions of its features.

    Examples
    --------
    >>> import numpy as np
    >>> import keras
    >>> from kfs.keras import prune
    >>> model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    >>> model.layers[0].set_weights([np.array([[2.0], [0.0], [-1.0]]), np.zeros(1)])
    >>> compact, kept = prune(model)
    >>> kept.tolist(), compact.input_shape
    ([0, 2], (None, 2))
    """
    structure = Structure(model)
    if np.isinf(structure.norms()).all():
        raise InputError(
            f"Can't prune the inputs of {model.name!r}: {structure.obstacle()}. "
            "Start with a layer that has a kernel, or use kfs.keras.select."
        )
    compact, kept = compact_copy(structure, threshold)
    if message := collapse(structure, compact, kept):
        warnings.warn(message, stacklevel=2)
    else:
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
    if n_small := np.count_nonzero((norms > 0) & (norms <= threshold)):
        after = outputs_of(without_half_precision(compact), only(structure, probe, kept))
        before = outputs_of(without_half_precision(structure.model), probe)
        moved = float(np.nanmax(np.abs(after - before)))
        warnings.warn(
            f"The threshold {threshold:g} dropped {n_small:,} inputs whose rows were not zero. "
            f"On random rows the outputs moved by up to {moved:.3g}. Score the compact model on "
            "your own data.",
            stacklevel=3,
        )
    if len(kept) == len(norms) and not Origin.of(structure.original):
        warnings.warn(f"No input can be dropped: {_why_all_stay(structure)}.", stacklevel=3)
    return moved


def collapse(structure: Structure, compact: keras.Model, kept: np.ndarray) -> str | None:
    """Return what to say if the penalty has left a model that ignores its inputs."""
    if not any(row_penalty(kernel) for kernel, _ in structure.kernels):
        return None  # its outputs may be flat only because the random rows don't suit it
    rows, exact = only(structure, probe_rows(structure), kept), without_half_precision(compact)
    outputs = outputs_of(exact, rows)
    if _is_flat(outputs):  # a model of unscaled inputs may wake up only at larger values
        far = [part * 1000 if part.dtype.kind == "f" else part for part in rows]
        has_collapsed = _is_flat(np.vstack([outputs, outputs_of(exact, far)]))
    elif (logits := _logits(structure.original, compact, outputs)) is not None:
        was_asked = any(isinstance(each.constraint, KeptRows) for each, _ in structure.kernels)
        norms = structure.norms()
        is_last = np.count_nonzero(norms > 0.02 * norms.max()) == 1 and not was_asked
        most = _FLAT_LOGITS_OF_ONE_INPUT if is_last else _FLAT_LOGITS
        has_collapsed = bool((logits.std(axis=0) <= most).all())
    else:
        has_collapsed = False
    if not has_collapsed:
        return None
    return (
        f"The model has collapsed, and ignores its inputs: it reads {len(kept):,} of "
        f"{structure.n_features:,}, and on random rows its outputs vary by only "
        f"{outputs.std(axis=0).max():.1g}. {TOO_STRONG}"
    )


def _is_flat(outputs: np.ndarray) -> bool:
    return bool((outputs.std(axis=0) <= _FLAT * np.abs(outputs).max(axis=0)).all())


def _logits(original: keras.Model, compact: keras.Model, outputs: np.ndarray) -> np.ndarray | None:
    """Return those of a classifier. Other outputs have units, so no size of theirs counts
    as small.
    """
    if getattr(getattr(original, "loss", None), "from_logits", False):
        return outputs
    last = compact.layers[-1]
    squashing = (keras.activations.sigmoid, keras.activations.softmax)
    if isinstance(last, keras.layers.Softmax) or getattr(last, "activation", None) in squashing:
        return logit(outputs.clip(1e-30, 1 - 1e-12))
    return None


def _why_all_stay(structure: Structure) -> str:
    if np.isinf(smallest := structure.norms().min()):
        return f"{structure.obstacle()}. Use kfs.keras.select"
    optimizer = getattr(structure.original, "optimizer", None)
    fix = f"add {_THE_LINE} to model.fit, where k is how many inputs you want"
    if not all(row_penalty(kernel) for kernel, _ in structure.kernels):
        fix = (
            "create every layer that reads the inputs with kernel_regularizer=L21m2(1e-2), and "
            f"{fix} (or compile with ProximalAdam); or use kfs.keras.select on this model"
        )
    elif stock := next(stock_optimizers(optimizer), None):
        fix += f". Without that, {type(stock).__name__} makes rows small and never zero"
    else:
        fix += "; or train with a larger alpha under ProximalAdam"
    return (
        f"{_first_layers(structure)} has no zero rows (the smallest has norm {smallest:.3g}). "
        f"To get them, {fix}"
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

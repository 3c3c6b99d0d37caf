"""Fine-tuning a user's own model down to exactly k inputs."""

import math
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import keras
import numpy as np
import tensorflow as tf

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._core.groups import Column, FeatureGroups
from kfs._elimination.candidates import Candidates
from kfs._elimination.path import eliminate
from kfs.keras._arguments import checked_names, is_count
from kfs.keras._selection.rows import Rows
from kfs.keras._selection.standardized import Standardized
from kfs.keras._selection.tuner import Tuner
from kfs.keras._surgery.cut import cut
from kfs.keras._surgery.kinds import as_rows
from kfs.keras._surgery.structure import Structure


def select(
    model: keras.Model,
    X: Any,
    y: Any = None,
    n_features_to_select: int | None = None,
    *,
    sample_weight: Any = None,
    feature_names: Iterable[str] | None = None,
    feature_groups: Mapping[str, Iterable[Column]] | None = None,
    keep: Iterable[Column] | Column | None = None,
    feature_costs: Mapping[Column, float] | None = None,
    max_cost: float | None = None,
    random_state: int | None = 0,
    verbose: int | Literal["auto"] = "auto",
) -> tuple[keras.Model, np.ndarray]:
    """Fine-tune a copy of a trained, compiled model down to exactly that many features.

    >>> compact, kept = select(model, X, y, 10)
    >>> compact.predict(X[..., kept])

    The features are the model's inputs if it has several, and else the columns or channels of its
    input's last axis. The copy trains on the model's own loss under the ℓ2,1-2 penalty, loses
    its least useful features a few at a time, and is refitted. `model` is left as it was.

    Args:
        X: an array, a DataFrame, a dict or list with a part for each input, or a
            `tf.data.Dataset` of batches, with `y=None`.
        n_features_to_select: a group counts as one. Under `max_cost` it may be left out.
        feature_names: by default those of X's columns, or of the model's inputs.
        feature_groups: names mapped to the features that stay or go together.
        keep: features or groups that must stay.
        feature_costs: the cost of every feature or group.
        max_cost: the most that the kept ones may cost.
        verbose: whether to print progress. "auto" does so in a terminal or a notebook.

    Returns:
        The compact model, which is uncompiled, plain Keras and loads without kfs; and the
        ascending positions of its features.
    """
    structure = Structure(model)
    if not model.compiled or model.loss is None:
        raise InputError(f"{model.name!r} has no loss. Call model.compile(optimizer, loss) first.")
    unavoidable = structure.lanes.features_in(structure.graph.outputs).tolist()
    if len(unavoidable) == structure.n_features:
        raise InputError(f"Can't drop inputs of {model.name!r}: {structure.passed_through()}.")
    rng = np.random.default_rng(random_state)
    rows = Rows(model, X, y, sample_weight, rng)
    origin = structure.origin
    if (names := rows.names if feature_names is None else feature_names) is not None:
        origin = replace(origin, names=checked_names(names, structure.n_features))
    groups = FeatureGroups.resolve(origin.features, keep, feature_groups, feature_costs, max_cost)
    groups.required[groups.of_column[unavoidable]] = True

    net = Standardized(structure, rows, rng)
    varying = np.unique(structure.lanes.owner[net.varies])
    k = _checked_count(n_features_to_select, groups, varying, structure.is_named)
    candidates = Candidates(groups, structure.lanes.owner, varying, k)
    kept = _tune(net, _tuner_for(net, rows, rng, _is_shown(verbose)), candidates, k)
    _warn_of_constants(structure, kept)
    return cut(structure, kept, origin.narrowed(kept), net.weights(), net.centres), kept


def _tune(net: Standardized, tuner: Tuner, candidates: Candidates, k: int | None) -> np.ndarray:
    candidates.drop_copies(net.sample[:, candidates.inputs])
    tuner.keep_only(candidates.inputs)
    start = _warm_up(net, tuner, candidates)
    for selection in eliminate(candidates, tuner):
        if selection.size <= (k or math.inf):
            break
    # The penalty has worn the weights down, so the refit begins again from the start.
    tuner.restart(start)
    tuner.keep_only(candidates.inputs)
    tuner.refit()
    return selection.columns


def _warm_up(net: Standardized, tuner: Tuner, candidates: Candidates) -> list[np.ndarray]:
    """Train from the user's weights, and again with outsized rows cut back. Go on from the
    better result, and return the state that it started from.

    In a model trained on unscaled columns, the rows of the large ones are mostly leftover
    initial noise, which would take thousands of steps to unlearn.
    """
    tuner.calibrate()
    starts = [tuner.state()]
    if [kernel for kernel, bias in net.kernels if _cut_back(kernel, bias)]:
        tuner.calibrate()
        starts.append(tuner.state())
    results = []
    for state in starts:
        tuner.restart(state)
        tuner.run(recipe.TUNING_WARM_UP, candidates)
        results.append((tuner.loss(), state, tuner.state()))
    _, start, trained = min(results, key=lambda result: result[0])
    tuner.restart(trained)
    return start


def _cut_back(kernel: keras.Variable, bias: keras.Variable | None) -> bool:
    norms = np.linalg.norm(as_rows(kernel.numpy()).astype(float), axis=1, keepdims=True)
    limit = 3 * math.sqrt(2 * kernel.shape[-1] / sum(kernel.shape[-2:]))  # thrice a new Glorot row
    if norms.max() <= limit:
        return False
    kernel.assign(kernel.numpy() * limit / np.maximum(norms, limit))
    if bias is not None:
        bias.assign(np.clip(bias.numpy(), -1, 1))
    return True


def _tuner_for(net: Standardized, rows: Rows, rng: np.random.Generator, verbose: bool) -> Tuner:
    try:
        return Tuner(net, rows, rng, verbose)
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        cause = str(error).strip().splitlines()[-1].strip()
        raise InputError(
            f"The model's loss can't take this y: {cause} Pass the y that you gave to model.fit."
        ) from error


def _checked_count(
    k: int | None, groups: FeatureGroups, varying: np.ndarray, is_named: bool
) -> int | None:
    n_usable = len(np.union1d(groups.of_column[varying], np.flatnonzero(groups.required)))
    if not is_count(k, n_usable) and (k is not None or groups.max_cost is None):
        is_grouped = len(groups.names) < len(groups.of_column)
        noun = "groups" if is_grouped else "inputs" if is_named else "columns"
        raise InputError(
            f"n_features_to_select is {k!r}, and X has {n_usable:,} {noun} that vary. "
            f"Give a whole number from 1 to {n_usable:,}."
        )
    groups.check_size(k and int(k), varying)
    return k and int(k)


def _warn_of_constants(structure: Structure, kept: np.ndarray) -> None:
    staying = structure.lanes.staying(kept)
    for port in structure.rigid_ports:
        if not staying[port.lanes].all():
            warnings.warn(
                f"Can't cut {port.step.label}, so the compact model feeds it constants for the "
                "dropped inputs. There it saves measurements, and not compute.",
                stacklevel=3,
            )
            return


def _is_shown(verbose: int | str) -> bool:
    if verbose == "auto":
        return "ipykernel" in sys.modules or bool(sys.stdout and sys.stdout.isatty())
    return bool(verbose)

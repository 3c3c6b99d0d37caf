"""Check the arguments of `select` and `selection_path`, and make them ready for the search."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from kfs._core.errors import InputError, listing
from kfs._core.groups import FeatureGroups
from kfs.keras._arguments import checked_names, is_count
from kfs.keras._exporting.convertible import onnx_obstacle
from kfs.keras._selection import recipe
from kfs.keras._selection.rescaling import rescaled
from kfs.keras._selection.rows import Rows
from kfs.keras._selection.scores import HeldOutScore, called, data_loss, given_score
from kfs.keras._selection.search import SizeSearch
from kfs.keras._selection.starting import can_start_afresh
from kfs.keras._selection.targets import class_weights, strata, weighted
from kfs.keras._selection.workbench import Split, Workbench
from kfs.keras._surgery.structure import Structure


class Task(NamedTuple):
    model: keras.Model
    structure: Structure
    search: SizeSearch
    k: int | None
    held_out: Rows
    given: HeldOutScore
    class_weights: dict[int, float]
    has_validation_data: bool  # so the given model hasn't seen the held-out rows
    ends_on_everything: bool  # the rows are too few to leave the held-out ones unused


def prepared(
    model: keras.Model,
    data: tuple[Any, Any, Any],
    k: Any,
    *,
    needs_k: bool,
    validation_data: Any,
    class_weight: Any,
    feature_names: Iterable[str] | None,
    constraints: tuple[Any, Any, Any, Any],
    random_state: int | None,
) -> Task:
    """`data` is X, y and the sample weights, and `constraints` go to `FeatureGroups.resolve`."""
    structure, rng = Structure(model), np.random.default_rng(random_state)
    if not model.compiled or model.loss is None:
        raise InputError(f"{model.name!r} has no loss. Call model.compile(optimizer, loss) first.")
    unavoidable = structure.lanes.features_in(structure.graph.outputs).tolist()
    if len(unavoidable) == structure.n_features:
        raise InputError(f"Can't drop inputs of {model.name!r}: {structure.passed_through()}.")
    rows = Rows(model, *data, rng)
    origin = structure.origin
    if (names := rows.names if feature_names is None else feature_names) is not None:
        origin = replace(origin, names=checked_names(names, structure.n_features))
    groups = FeatureGroups.resolve(origin.features, *constraints)
    groups.required[groups.of_column[unavoidable]] = True
    validation = None if validation_data is None else _validation(model, validation_data, rows, rng)

    split = _held_out(model, rows, rng) if validation is None else Split(rows, validation, rows)

    scaled = rescaled(structure, rows) if can_start_afresh(structure) else None
    structure = Structure(scaled) if scaled else structure
    bench = Workbench(structure, origin, model, split, rng)
    varying = np.unique(bench.feature_of_lane[bench.net.varies])
    if k is not None or (needs_k and groups.max_cost is None):
        k = _checked_count(k, groups, varying, structure.is_named)
    groups.check_size(k, varying)
    _check_loss(model, rows, "this y")
    weights = class_weights(model, class_weight, rows)
    if validation is not None:
        _check_loss(model, validation, "the y of validation_data")
    for each in filter(None, (rows, validation) if weights else ()):
        each.transform(partial(weighted, weights))
    if obstacle := onnx_obstacle(structure):
        message = f"The compact model will work in Keras, but export may refuse it: {obstacle}"
        warnings.warn(message, stacklevel=3)

    # The given model may have memorised the held-out rows, and then they couldn't stop it.
    # Among many rows that is slight, but it still flatters the large sizes when k is chosen.
    is_misled = rows.are_few or (validation is None and not needs_k)
    afresh = bool(scaled) or (is_misled and structure.is_table and can_start_afresh(structure))
    warm = not scaled and (validation is not None or not afresh)
    return Task(
        model,
        structure,
        SizeSearch(bench, groups, rng, afresh=afresh, warm=warm),
        k,
        split.held_out,
        given_score(model, split.held_out),
        weights,
        has_validation_data=validation is not None,
        ends_on_everything=afresh and rows.are_few and validation is None,
    )


def _validation(model: keras.Model, given: Any, rows: Rows, rng: np.random.Generator) -> Rows:
    if isinstance(given, tf.data.Dataset):
        given = given, None
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise InputError(
            "validation_data must be (X, y), (X, y, sample_weight) or a tf.data.Dataset."
        )
    X, y, weights = keras.utils.unpack_x_y_sample_weight(tuple(given))
    try:
        validation = Rows(model, X, y, weights, rng)
    except InputError as error:
        raise InputError(f"In validation_data: {error}") from error
    if rows.names and validation.names and rows.names != validation.names:
        raise InputError(
            f"validation_data has the columns {listing(validation.names)}, and X has "
            f"{listing(rows.names)}. Give both the same, in the same order."
        )
    return validation


def _held_out(model: keras.Model, rows: Rows, rng: np.random.Generator) -> Split:
    count = int(np.clip(recipe.HELD_OUT_SHARE * len(rows), 1, recipe.MOST_HELD_OUT))
    order = np.lexsort((rng.random(len(rows)), strata(model, rows.y)))
    places = ((np.arange(count) + 0.5) * len(rows) / count).astype(int)
    training, held_out = rows.split(rng.permutation(order[places]))
    return Split(training, held_out, training if rows.is_streamed else rows)


def _check_loss(model: keras.Model, rows: Rows, name: str) -> None:
    """It fails more clearly here than inside a trace."""
    batch = rows.spread(rows.n_at_once).everything()
    outputs = called(model, batch["x"])
    try:
        data_loss(model, batch, outputs)
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        cause = str(error).strip().splitlines()[-1].strip()
        raise InputError(
            f"The model's loss can't take {name}: {cause} Pass the y that you gave to model.fit."
        ) from error


def _checked_count(k: Any, groups: FeatureGroups, varying: np.ndarray, is_named: bool) -> int:
    n_usable = len(np.union1d(groups.of_column[varying], np.flatnonzero(groups.required)))
    if not is_count(k, n_usable):
        is_grouped = len(groups.names) < len(groups.of_column)
        noun = "groups" if is_grouped else "inputs" if is_named else "columns"
        raise InputError(
            f"n_features_to_select is {k!r}, and X has {n_usable:,} {noun} that vary. "
            f"Give a whole number from 1 to {n_usable:,}, or 'auto'."
        )
    return int(k)

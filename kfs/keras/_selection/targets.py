"""Tell what y holds, and weigh its classes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import tree

from kfs._core.errors import InputError
from kfs._deploy.calling import as_outputs
from kfs.keras._selection.rows import Batch, Rows
from kfs.keras._selection.scores import called

_MOST_ROWS = 20_000  # on which a model's operating point is measured
# A class counts as weighted when its predicted share is off by both of these.
_STANDARD_ERRORS, _SHARE = 3.0, 0.1
_FLOOR = 1e-7  # of a probability, as in Keras's losses


def as_matrix(model: keras.Model, y: Any) -> np.ndarray | None:
    """Return y as a row of numbers an example, with classes one-hot, or None if y is
    anything else.
    """
    if (columns := _columns(model, y)) is None:
        return None
    width = model.outputs[0].shape[-1]
    if columns.shape[1] == 1 and np.isin(columns, np.arange(max(width, 2))).all():
        return (columns == np.arange(max(width, 2))).astype(float)
    return columns.astype(float) if columns.shape[1] == width else None


def strata(model: keras.Model, y: Any) -> np.ndarray:
    """Return values by which to sort the rows, so that a sample at even steps is typical of y."""
    first = tree.flatten(y)[0]
    return _classes(y) if are_classes(as_matrix(model, y)) else first.reshape(len(first), -1)[:, 0]


def class_weights(model: keras.Model, given: Any, rows: Rows) -> dict[int, float]:
    """Return those that were given, or else those that the model was trained with.

    They are scaled to a mean of 1 over the rows.
    """
    if given is None:
        weights = _trained_with(model, rows.spread(_MOST_ROWS))
    else:
        weights = _checked(model, given, rows.y)
    if not weights:
        return {}
    classes, counts = np.unique(_classes(rows.y), return_counts=True)
    weights = dict.fromkeys(classes.tolist(), 1.0) | weights
    mean = np.average([weights[each] for each in classes.tolist()], weights=counts)
    if not mean:
        raise InputError("class_weight is 0 for every class in y.")
    return {label: float(weight / mean) for label, weight in weights.items()}


def weighted(weights: Mapping[int, float], batch: Batch) -> Batch:
    """Return the batch with its rows' weights multiplied by those of their classes."""
    classes, places = np.unique(_classes(batch["y"]), return_inverse=True)
    factors = np.array([weights.get(each, 1.0) for each in classes.tolist()], "f4")[places]
    return batch | {"weights": factors * row_weights(batch)}


def row_weights(batch: Batch) -> np.ndarray:
    """Return those of a model with one output."""
    (weights,) = tree.flatten(batch.get("weights", np.ones(len(batch["x"][0]))))
    return weights.ravel().astype("f4")


def _columns(model: keras.Model, y: Any) -> np.ndarray | None:
    first, *others = tree.flatten(y)
    is_plain = not others and [len(each.shape) for each in model.outputs] == [2]
    return first.reshape(len(first), -1) if is_plain else None


def _classes(y: Any) -> np.ndarray:
    """Read the classes as `fit` reads them for `class_weight`."""
    (values,) = tree.flatten(y)
    columns = values.reshape(len(values), -1)
    return columns.argmax(axis=1) if columns.shape[1] > 1 else columns[:, 0].round().astype(int)


def are_classes(matrix: np.ndarray | None) -> bool:
    if matrix is None or matrix.shape[1] < 2:
        return False
    return bool(np.isin(matrix, (0, 1)).all() and (matrix.sum(axis=1) == 1).all())


def _checked(model: keras.Model, given: Any, y: Any) -> dict[int, float]:
    if _columns(model, y) is None:
        raise InputError(
            "class_weight needs a model with one output, and one class a row. Use sample_weight."
        )
    classes, counts = np.unique(_classes(y), return_counts=True)
    if isinstance(given, str) and given == "balanced":
        return dict(zip(classes.tolist(), (1 / counts).tolist(), strict=True))
    if not isinstance(given, Mapping) or not all(
        isinstance(label, Real | np.bool_)
        and isinstance(weight, Real)
        and 0 <= float(weight) < np.inf
        for label, weight in given.items()
    ):
        raise InputError(
            "class_weight must be 'balanced', or map class numbers to weights of 0 or more, such "
            f"as {{0: 1, 1: 9}}. Got {given!r}."
        )
    n_classes = max(model.outputs[0].shape[-1], 2, classes.max() + 1)
    if unknown := [label for label in given if not min(classes.min(), 0) <= label < n_classes]:
        raise InputError(f"class_weight names the class {unknown[0]}, which y doesn't have.")
    return {int(label): float(weight) for label, weight in given.items()}


def _trained_with(model: keras.Model, rows: Rows) -> dict[int, float]:
    """Return the class weights under which no shift of a logit would lower the model's loss.

    Training leaves the output's bias where the classes' weighted gradients cancel. So a model
    that predicts a rare class more often than it occurs tells by how much that class counted.
    """
    matrix = as_matrix(model, rows.y)
    if matrix is None or not are_classes(matrix):
        return {}
    parts = [_logit_gradients(model, batch) for batch in rows.batches()]
    logits, gradients = (np.concatenate(each).astype(float) for each in zip(*parts, strict=True))
    present = np.flatnonzero(matrix.any(axis=0))
    if logits.shape[1] > 1:
        logits, gradients = logits[:, present], gradients[:, present]
    members = matrix[:, present]
    if len(present) < 2 or not (np.isfinite(gradients).all() and _tells_apart(logits, members)):
        return {}
    # Under cross-entropy, a logit's gradients sum to its class's predicted count less its count.
    excess, counts = np.abs(gradients.sum(axis=0)), members.sum(axis=0)
    is_off = excess > _STANDARD_ERRORS * np.linalg.norm(gradients, axis=0)
    if not (is_off & (excess > _SHARE * (counts if len(excess) > 1 else counts.min()))).any():
        return {}
    weights = np.linalg.svd(gradients.T @ members)[2][-1]
    weights /= weights[np.abs(weights).argmax()]
    return dict(zip(present.tolist(), weights.tolist(), strict=True)) if weights.min() > 0 else {}


def _logit_gradients(model: keras.Model, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's logits, and its own loss's gradient with respect to them."""
    outputs = np.asarray(tree.flatten(called(model, batch["x"]))[0], "f4")
    logits, activation = outputs, tf.identity
    if ((outputs >= 0) & (outputs <= 1)).all():
        logits, activation = np.log(outputs.clip(_FLOOR)), tf.nn.softmax
        if outputs.shape[1] == 1 or not np.allclose(outputs.sum(axis=1), 1, atol=0.02):
            logits, activation = logits - np.log((1 - outputs).clip(_FLOOR)), tf.sigmoid
    watched = tf.constant(logits)
    with tf.GradientTape() as tape:
        tape.watch(watched)
        predicted = as_outputs(model, [activation(watched)])
        loss = model.compute_loss(None, batch["y"], predicted, batch.get("weights")) * len(logits)
    zero = tf.UnconnectedGradients.ZERO
    return logits, tape.gradient(loss, watched, unconnected_gradients=zero).numpy()


def _tells_apart(logits: np.ndarray, members: np.ndarray) -> bool:
    """Tell whether the model beats chance. An untrained one has no operating point to keep."""
    scores = (
        logits - logits.mean(axis=1, keepdims=True) if logits.shape[1] > 1 else logits * [-1, 1]
    )
    scores, members = scores - scores.mean(axis=0), members - members.mean(axis=0)
    by_row = (scores * members).sum(axis=1)
    return bool(by_row.sum() > _STANDARD_ERRORS * np.linalg.norm(by_row))

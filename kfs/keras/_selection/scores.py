"""Score a model on held-out rows, and find the smallest size that scores well enough."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import tree

from kfs._deploy.calling import as_inputs, as_tensors, output_names
from kfs.keras._selection import recipe
from kfs.keras._selection.rows import Batch, Rows

_PARTS = 20  # of the held-out rows, for a standard error
Evaluate = Callable[[Batch], tuple[tf.Tensor, Any]]  # gives the loss and the outputs


class HeldOutScore(NamedTuple):
    loss: float
    metrics: dict[str, Any]
    by_part: np.ndarray  # the loss on each of the same few parts of the rows

    @property
    def row(self) -> dict[str, Any]:
        return {"loss": self.loss, **self.metrics}


def called(model: keras.Model, x: list[np.ndarray]) -> Any:
    return model(as_inputs(model, as_tensors(model, x)), training=False)


def data_loss(model: keras.Model, batch: Batch, outputs: Any) -> tf.Tensor:
    """Return the compiled loss of outputs that were just computed, without the regularizers."""
    loss = model.compute_loss(None, batch["y"], outputs, batch.get("weights"))
    return loss - sum(tf.cast(tf.reduce_sum(each), loss.dtype) for each in model.losses)


def mean_loss(evaluate: Evaluate, rows: Rows) -> float:
    """Infinity stands for NaN."""
    total = sum(float(evaluate(batch)[0]) * len(batch["x"][0]) for batch in rows.batches())
    return total / len(rows) if np.isfinite(total) else np.inf


def score(evaluate: Evaluate, rows: Rows, compiled: keras.Model) -> HeldOutScore:
    """The metrics are those of `compiled`, whose counters are reset, as by `evaluate`."""
    compiled.reset_metrics()
    total, results = 0.0, {}
    for batch in rows.batches():
        loss, outputs = evaluate(batch)
        total += float(loss) * len(batch["x"][0])
        y, weights = (_as_tensors(batch.get(key)) for key in ("y", "weights"))
        results = compiled.compute_metrics(None, y, outputs, weights)
    compiled.reset_metrics()
    counters = {"loss", *(f"{name}_loss" for name in _output_keys(compiled))}
    metrics = {name: _plain(value) for name, value in results.items() if name not in counters}
    parts = [np.arange(first, len(rows), _PARTS) for first in range(min(_PARTS, len(rows)))]
    return HeldOutScore(
        total / len(rows), metrics, np.array([mean_loss(evaluate, rows.part(p)) for p in parts])
    )


def given_score(model: keras.Model, rows: Rows) -> HeldOutScore:
    def evaluate(batch: Batch) -> tuple[tf.Tensor, Any]:
        outputs = called(model, batch["x"])
        return data_loss(model, batch, outputs), outputs

    return score(evaluate, rows, model)


def constant_loss(model: keras.Model, rows: Rows) -> float:
    """Return the loss of always giving the model's mean output."""

    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.broadcast_to(tf.reduce_mean(values, axis=0), values.shape)

    def evaluate(batch: Batch) -> tuple[tf.Tensor, Any]:
        outputs = tree.map_structure(mean, called(model, batch["x"]))
        return data_loss(model, batch, outputs), outputs

    return mean_loss(evaluate, rows)


def smallest_as_good(
    scores: Mapping[int, HeldOutScore], full: HeldOutScore, constant: float
) -> int:
    """Return the smallest size within one standard error of the full model, or else the best size.

    The error is bounded, or with few rows any size would pass, and with many none.
    """
    best = min(scores, key=lambda size: scores[size].loss)
    removed = max(constant - scores[best].loss, 0) if np.isfinite(constant) else 0
    least, most = np.multiply(recipe.TOLERANCE, removed)
    # A full model that overfits would set too low a bar.
    bar = full if full.loss <= scores[best].loss + most else scores[best]
    for size in sorted(scores):
        differences = scores[size].by_part - bar.by_part
        error = differences.std() / np.sqrt(max(len(differences) - 1, 1))
        if scores[size].loss <= bar.loss + np.clip(error, least, most):
            return size
    return best


def _as_tensors(values: Any) -> Any:
    return None if values is None else tree.map_structure(tf.constant, values)


def _output_keys(model: keras.Model) -> list[str]:
    return [*output_names(model), *getattr(model, "output_names", [])]


def _plain(value: Any) -> Any:
    return float(value) if np.ndim(value) == 0 else np.asarray(value)

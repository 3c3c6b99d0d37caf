"""Fine-tuning a user's own model down to exactly k inputs."""

import math
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike
from sklearn.linear_model import Ridge

from kfs._core.errors import InputError
from kfs._elimination.saliency import Saliency
from kfs.keras._select_checks import checked_count, checked_data
from kfs.keras._standardized import Standardized, compact_from, trainable_copy
from kfs.keras._structure import find_links
from kfs.keras._tuner import BATCH_SIZE, Tuner

_COPY = 0.9999  # columns this correlated are one column
_WEIGHTS_SHARE = 0.02  # of a price, beside the slopes
_MOST_CORRELATED = 300  # above this, inverting the correlations costs more than it gives
_FIRST_STEPS, _STAGE_STEPS = 300, 60
_REFIT_EPOCHS, _REFIT_STEPS = 10, (1500, 6000)


def select(
    model: keras.Model,
    X: ArrayLike,
    y: Any,
    n_features_to_select: int,
    *,
    sample_weight: ArrayLike | None = None,
    random_state: int | None = 0,
) -> tuple[keras.Model, np.ndarray]:
    """Fine-tune a copy of a trained, compiled model down to exactly that many inputs.

    >>> compact, kept = select(model, X, y, 10)
    >>> compact.predict(X[:, kept])

    The copy trains on the model's own loss under the ℓ2,1-2 penalty, loses its least useful
    inputs a few at a time, and is refitted. `compact` is uncompiled, plain Keras, and loads
    without kfs. `kept` holds ascending positions. `model` is left as it was.
    """
    entry = find_links(model)[0]
    if not model.compiled or model.loss is None:
        raise InputError(f"{model.name!r} has no loss. Call model.compile(optimizer, loss) first.")
    X, y, sample_weight = checked_data(model, X, y, sample_weight)
    inputs = Standardized.reaching(entry, X)
    live = inputs.varies.copy()
    k = checked_count(n_features_to_select, int(live.sum()))
    rng = np.random.default_rng(random_state)
    copy = trainable_copy(model, entry, inputs, rng)
    dense = copy.get_layer(entry.dense.name)
    kernel = dense.kernel
    tuner = _tuner_for(copy, kernel, (inputs.values, y, sample_weight), rng)

    start = _warm_up(tuner, copy, dense, live)
    while (n_live := int(live.sum())) > k:
        tuner.train(_STAGE_STEPS, live)
        _check_finite(kernel)
        n_gone = min(n_live - k, math.ceil(n_live * (0.25 if n_live > 1000 else 0.1)))
        kernel.assign(_remove(n_gone, kernel.numpy(), live, inputs.values, tuner))
    # The penalty has worn the weights down, so the refit begins again from the start.
    tuner.restart(start)
    kernel.assign(_carried_over(kernel.numpy(), live, inputs.values))
    tuner.train(int(np.clip(_REFIT_EPOCHS * len(X) // BATCH_SIZE, *_REFIT_STEPS)), live, refit=True)
    _check_finite(kernel)
    kept = np.flatnonzero(live)
    return compact_from(model, entry, copy, inputs, kept), kept


def _tuner_for(
    copy: keras.Model, kernel: keras.Variable, data: Any, rng: np.random.Generator
) -> Tuner:
    try:
        return Tuner(copy, kernel, data, rng)
    except ValueError as error:
        cause = str(error).strip().splitlines()[-1].strip()
        raise InputError(
            f"The model's loss can't take this y: {cause} Pass the y that you gave to model.fit."
        ) from error


def _warm_up(
    tuner: Tuner, copy: keras.Model, dense: keras.layers.Dense, live: np.ndarray
) -> list[np.ndarray]:
    """Train from the user's weights, and again with outsized rows cut back. Go on from the
    better result, and return the weights that it started from.

    In a model trained on unscaled columns, the rows of the large ones are mostly leftover
    initial noise, which would take thousands of steps to unlearn.
    """
    starts = [copy.get_weights()]
    kernel, *bias = dense.get_weights()
    norms = np.linalg.norm(kernel.astype(float), axis=1, keepdims=True)
    limit = 3 * math.sqrt(2 * dense.units / sum(kernel.shape))  # thrice a new Glorot row's norm
    if norms.max() > limit:
        dense.set_weights([kernel * limit / np.maximum(norms, limit), *np.clip(bias, -1, 1)])
        starts.append(copy.get_weights())
    results = []
    for weights in starts:
        tuner.restart(weights)
        tuner.train(_FIRST_STEPS, live)
        results.append((tuner.loss(), weights, copy.get_weights()))
    _, start, trained = min(results, key=lambda result: result[0])
    tuner.restart(trained)
    return start


def _remove(
    count: int, kernel: np.ndarray, live: np.ndarray, inputs: np.ndarray, tuner: Tuner
) -> np.ndarray:
    """Strike the `count` cheapest rows from `live`, and return the kernel that makes up for it."""
    rows = np.flatnonzero(live)
    covariance = None
    if len(rows) <= _MOST_CORRELATED:
        columns = inputs[:, rows]
        covariance = (columns.T @ columns / len(columns)).astype(float)
    # Memorised noise takes large weights that mostly cancel, so the outputs' slopes count most.
    # They ride along as further columns of the kernel, since a removal moves both alike.
    pull, parts = tuner.pull(), (kernel[rows], np.nan_to_num(tuner.slopes()[rows]))
    weights = [
        np.full(part.shape[1], share / (np.square(part, dtype=float).sum() + 1e-300))
        for part, share in zip(parts, (_WEIGHTS_SHARE, 1.0), strict=True)
    ]
    sensitivity = np.diag(np.concatenate(weights))
    saliency = Saliency(np.hstack(parts), np.arange(len(rows)), covariance, sensitivity)
    at_once = count if covariance is None else 1  # with correlations, a removal moves the prices
    for _ in range(count // at_once):
        prices = saliency.prices()
        if covariance is not None:  # by price alone, two strong copies could outlast a weak column
            prices[np.tril(np.abs(covariance) > _COPY, -1)[:, live[rows]].any(axis=1)] = -1
        prices[~live[rows]] = np.inf
        # Zero rows tie. The one that the loss wants back least goes first.
        for cheapest in np.lexsort((pull[rows], prices))[:at_once]:
            saliency.remove(cheapest)
            live[rows[cheapest]] = False
    kernel[rows] = saliency.kernel[:, : kernel.shape[1]]
    return kernel * live[:, None]


def _carried_over(kernel: np.ndarray, live: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Move the other rows' weights onto the `live` rows, as far as their columns predict them."""
    ridge = Ridge(alpha=0.01 * len(inputs), fit_intercept=False)
    ridge.fit(inputs[:, live], inputs @ (kernel * ~live[:, None]))
    kernel[live] += ridge.coef_.reshape(kernel.shape[1], -1).T
    return kernel * live[:, None]


def _check_finite(kernel: keras.Variable) -> None:
    if not np.isfinite(kernel.numpy()).all():
        raise InputError(
            "The loss's gradient became NaN or infinite while fine-tuning. "
            "Check that y suits the loss, and that the loss is finite for any prediction."
        )

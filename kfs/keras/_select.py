"""Fine-tuning a user's own model down to exactly k inputs."""

import math
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._core.groups import FeatureGroups
from kfs._elimination.candidates import Candidates
from kfs._elimination.path import eliminate
from kfs.keras._select_checks import checked_count, checked_data
from kfs.keras._standardized import Standardized, compact_from, trainable_copy
from kfs.keras._structure import find_links
from kfs.keras._tuner import Tuner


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
    varying, columns = np.flatnonzero(inputs.varies), np.arange(len(inputs.varies))
    k = checked_count(n_features_to_select, len(varying))
    candidates = Candidates(FeatureGroups.resolve(list(map(str, columns))), columns, varying, k)
    rng = np.random.default_rng(random_state)
    copy = trainable_copy(model, entry, inputs, rng)
    dense = copy.get_layer(entry.dense.name)
    tuner = _tuner_for(copy, dense.kernel, (inputs.values, y, sample_weight), rng)

    candidates.drop_copies(tuner.sample[:, varying])
    tuner.keep_only(candidates.inputs)
    start = _warm_up(tuner, copy, dense)
    kept = next(each.columns for each in eliminate(candidates, tuner) if each.size <= k)
    # The penalty has worn the weights down, so the refit begins again from the start.
    tuner.restart(start)
    tuner.keep_only(kept)
    tuner.refit()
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


def _warm_up(tuner: Tuner, copy: keras.Model, dense: keras.layers.Dense) -> list[np.ndarray]:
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
        tuner.run(recipe.TUNING_WARM_UP)
        results.append((tuner.loss(), weights, copy.get_weights()))
    _, start, trained = min(results, key=lambda result: result[0])
    tuner.restart(trained)
    return start

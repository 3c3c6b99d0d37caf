"""The model that ships: a linear path and a few small networks, stacked and calibrated.

The networks each leave out some rows, which then say how far each part can be believed. Side by
side, with the linear path around them, they are one network.
"""

from dataclasses import replace

import numpy as np

from kfs._core import recipe
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Model
from kfs._core.settings import Settings
from kfs._core.targets.base import Encoded
from kfs._encoding.training_set import TrainingSet
from kfs._network.calibration import correlation, intercept, selection_optimism, shrinkage, stack
from kfs._network.ensemble import train_ensemble
from kfs._network.linear_model import fit_linear, with_fallback
from kfs._network.linear_path import RidgeTask, inputs_and_ridge, with_trends


def fit_model(
    training: TrainingSet, columns: np.ndarray, settings: Settings, seed: int, brief: bool = False
) -> Model:
    if settings.model == "linear":
        return fit_linear(training, columns, settings, seed, brief)
    rng, target = np.random.default_rng(seed), training.data.target
    plain = training.schema_of(columns)
    folds = training.deal(int(np.clip(len(training.rows) // recipe.HELD_ROWS, *recipe.FOLDS)), rng)
    # All but the networks learn from a sample of the rows.
    most = np.clip(recipe.SAMPLED_CELLS // len(plain.column), *recipe.SAMPLED_ROWS)
    sampled = sample_rows(len(training.rows), most, rng)
    sample = training.take(sampled)
    raw = read(training.data.X, sample.rows, columns).astype(float)
    task = RidgeTask.of(sample, folds[sampled])

    n_bins = min(recipe.BINS, recipe.MOST_BINS // len(plain.columns))
    schema, straight, task = inputs_and_ridge(raw, plain, task, target, n_bins)
    base = target.constant_output(training.targets.y, training.weights)
    x, linear, scale, goals = schema.encode(raw), straight, 1.0, training.targets
    if target.is_least_squares:  # the networks learn what the linear path misses
        if len(schema.column) > len(plain.column):
            linear = task.blend(straight, task.ridge(x))
        scale = float(np.sqrt(task.error(linear.held_out)))
        blocks = schema.encoded_blocks(training.data.X, training.rows)
        line = np.concatenate([block @ linear.kernel + linear.bias for block in blocks])
        goals = Encoded(((training.targets.y - base - line) / scale).astype("f4"))

    optimism = selection_optimism(training, columns, settings.feature_groups)
    taught = replace(training, schema=schema, targets=goals)
    network, held_out = train_ensemble(
        taught, folds, x.astype("f4"), folds[sampled], optimism, settings, rng, brief
    )
    is_held = ~np.isnan(held_out[:, 0])
    held = sample.take(np.flatnonzero(is_held))
    prior = target.stacking(task.error(0))
    unit = prior.unit
    parts = np.array([scale * held_out, unit * linear.held_out])[:, is_held]
    shares = stack(held, parts, base, scale, prior)
    fit = correlation(sample.signal[is_held], np.tensordot(shares, parts, 1), held.weights)
    shares *= (factor := shrinkage(training, columns, fit, optimism, rng))
    outputs = np.tensordot(shares, parts, 1)
    base = intercept(held, outputs, base)
    network = network.rescaled(shares[0] * scale, base + shares[1] * unit * linear.bias)
    network = replace(network, skip=shares[1] * unit * linear.kernel)

    if target.is_least_squares and not target.link:  # a link would magnify a wild value
        # The cleaner the trend, the farther it is followed.
        signal_to_noise = max(task.error(0) / task.error(straight.held_out) - 1, 0)
        distance = min(recipe.EXTRAPOLATION * np.sqrt(signal_to_noise), recipe.MOST_EXTRAPOLATION)
        schema, network = with_trends(schema, network, shares[1] * straight.kernel, raw, distance)
    model = training.joined(schema, network.rescaled(*held.to_link(base + outputs, factor)))
    return with_fallback(model, sample, raw, settings)

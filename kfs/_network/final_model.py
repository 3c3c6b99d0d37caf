"""The model that ships: a linear path and a few small networks, stacked and calibrated.

The networks each leave out some rows, which then say how far each part can be believed. Side by
side, with the linear path around them, they are one network.
"""

from dataclasses import replace

import numpy as np

from kfs._core import recipe
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Model, Network
from kfs._core.schema import Schema
from kfs._core.settings import Settings
from kfs._core.targets.base import Encoded
from kfs._encoding.bins import learn_inputs
from kfs._encoding.training_set import TrainingSet
from kfs._network.calibration import correlation, intercept, selection_luck, stack, trust
from kfs._network.ensemble import train_ensemble
from kfs._network.linear_path import Ridge, RidgeTask, with_trends


def fit_model(
    training: TrainingSet, columns: np.ndarray, settings: Settings, seed: int, brief: bool = False
) -> Model:
    rng, target = np.random.default_rng(seed), training.data.target
    plain = training.schema_of(columns)
    folds = training.deal(int(np.clip(len(training.rows) // recipe.HELD_ROWS, *recipe.FOLDS)), rng)
    # All but the networks learn from a sample of the rows.
    most = np.clip(recipe.SAMPLED_CELLS // len(plain.column), *recipe.SAMPLED_ROWS)
    sampled = sample_rows(len(training.rows), most, rng)
    sample = training.take(sampled)
    raw = read(training.data.X, sample.rows, columns).astype(float)
    subjects_folds = None if training.data.groups is None else folds[sampled]
    task = RidgeTask(sample.signal, sample.weights.astype(float), subjects_folds)

    schema, straight = _inputs_and_ridge(raw, plain, task, target.is_least_squares)
    x, linear, scale, goals = schema.encode(raw), straight, 1.0, training.targets
    if target.is_least_squares:  # the networks learn what the linear path misses
        if len(schema.column) > len(plain.column):
            linear = task.blend(straight, task.ridge(x))
        scale = np.sqrt(task.error(linear.held_out))
        line = Model(target.task, schema, Network((linear.kernel,), (linear.bias,)))
        missed = training.signal - line.predict_rows(training.data.X, training.rows)
        goals = Encoded((missed / scale).astype("f4"))

    luck = selection_luck(training, columns, settings.feature_groups)
    taught = replace(training, schema=schema, targets=goals)
    network, held_out = train_ensemble(
        taught, folds, x.astype("f4"), folds[sampled], luck, settings, rng, brief
    )
    is_held = ~np.isnan(held_out[:, 0])
    held = sample.take(np.flatnonzero(is_held))
    # A least-squares fit to 0s and 1s is about twice a logit times their variance.
    unit = 1.0 if target.is_least_squares else 0.5 / task.error(0)
    parts = np.array([scale * held_out, unit * linear.held_out])[:, is_held]
    base = target.constant_output(training.targets.y, training.weights)
    shares = stack(held, parts, base, scale)
    fit = correlation(task.y[is_held], np.tensordot(shares, parts, 1), held.weights)
    shares *= trust(training, columns, fit, luck, rng)
    bias = intercept(held, np.tensordot(shares, parts, 1), base) + shares[1] * unit * linear.bias
    network = replace(
        network.rescaled(shares[0] * scale, bias), skip=shares[1] * unit * linear.kernel
    )

    if target.is_least_squares:  # the cleaner the trend, the farther it is followed
        signal_to_noise = max(task.error(0) / task.error(straight.held_out) - 1, 0)
        reach = min(recipe.REACH * np.sqrt(signal_to_noise), recipe.MOST_REACH)
        schema, network = with_trends(schema, network, shares[1] * straight.kernel, raw, reach)
    return training.model(schema, network)


def _inputs_and_ridge(
    raw: np.ndarray, plain: Schema, task: RidgeTask, may_have_long_tails: bool
) -> tuple[Schema, Ridge]:
    """Far values count as outliers, unless a straight line plainly goes on through them."""
    n_bins = min(recipe.BINS, recipe.MOST_BINS // len(plain.columns))
    fenced = learn_inputs(raw, plain, n_bins)
    fitted = task.straight_ridge(fenced, raw)
    if may_have_long_tails:
        unfenced = learn_inputs(raw, plain, n_bins, fence=np.inf)
        if not np.array_equal(unfenced.mean, fenced.mean):
            rival = task.straight_ridge(unfenced, raw)
            if task.error(rival.held_out) < recipe.LONG_TAIL * task.error(fitted.held_out):
                return unfenced, rival
    return fenced, fitted

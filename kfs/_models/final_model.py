"""The model that ships is a linear path and a few small networks, stacked and calibrated.

The networks each leave out some rows, which then say how far each part can be believed. Side by
side, with the linear path around them, they are one network.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from kfs._core import recipe
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Model, Network
from kfs._core.schema import Schema
from kfs._core.settings import Settings
from kfs._core.targets import Regression
from kfs._encoding.bins import value_inputs
from kfs._encoding.training_set import TrainingSet
from kfs._models.calibration import correlation, intercept, selection_optimism, shrinkages, stack
from kfs._models.ensemble import Lesson, train_ensembles
from kfs._models.linear_model import fit_linear, with_fallback
from kfs._models.ridge import Ridge, RidgeTask, inputs_and_ridge, with_trends

QUICK_BINS = (recipe.BINS, 3, 2, 0)  # few choices, so that panels share an encoding


class _Sample(NamedTuple):
    """All but the networks learn from these rows, which have the inputs of several panels."""

    training: TrainingSet
    schema: Schema
    raw: np.ndarray
    x: np.ndarray
    task: RidgeTask
    base: np.ndarray  # the best constant output


class _LinearPath(NamedTuple):
    inputs: np.ndarray  # of the sample's schema
    straight: Ridge  # on the columns' values alone
    ridge: Ridge
    scale: float  # of what it leaves to the networks


class _Stacked(NamedTuple):
    sample: _Sample
    path: _LinearPath
    optimism: float
    network: Network
    held: TrainingSet  # the rows that a network left out
    signal: np.ndarray  # their targets, as centred numbers
    outputs: np.ndarray  # centred too
    shares: np.ndarray  # of the networks and of the linear path


def fit_models(
    training: TrainingSet,
    panels: Sequence[np.ndarray],
    settings: Settings,
    seed: int,
    quick: bool = False,
) -> list[Model]:
    """Return a model for each set of columns.

    List them from the largest down, so that they share work.

    A `quick` model, which is for the curve, has one narrower network that takes fewer steps.
    """
    if settings.model == "linear":
        return [fit_linear(training, columns, settings, seed, quick) for columns in panels]

    def n_bins(columns: np.ndarray) -> int:
        most = min(recipe.BINS, recipe.MOST_BINS // len(columns))
        return next(n for n in QUICK_BINS if n <= most) if quick else most

    rng, stacked = np.random.default_rng(seed), list[_Stacked]()
    folds = training.deal(int(np.clip(training.n_groups // recipe.HELD_ROWS, *recipe.FOLDS)), rng)
    for bins, alike in groupby(panels, n_bins):
        stacked += _stacked(training, list(alike), bins, folds, settings, rng, quick)
    fits = [correlation(each.signal, each.outputs, each.held.weights) for each in stacked]
    factors = shrinkages(training, panels, fits, [each.optimism for each in stacked], rng)
    return [_model(*pair, settings) for pair in zip(stacked, factors, strict=True)]


def _stacked(
    training: TrainingSet,
    panels: list[np.ndarray],
    n_bins: int,
    folds: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    quick: bool,
) -> Iterator[_Stacked]:
    """These panels share one encoding, and their networks train together."""
    target, plain = training.data.target, training.schema_of(np.concatenate(panels))
    cells = recipe.QUICK_CELLS if quick else recipe.SAMPLED_CELLS
    most = np.clip(cells // len(plain.column), *recipe.SAMPLED_ROWS)
    sampled = sample_rows(len(training.rows), most, rng)
    some, folds_of_x = training.take(sampled), folds[sampled]
    raw = read(training.data.X, some.rows, plain.columns).astype(float)
    task = RidgeTask.of(some, folds_of_x)
    schema, widest, task = inputs_and_ridge(raw, plain, task, target, n_bins)
    base = target.constant_output(training.targets.y, training.weights)
    sample = _Sample(some, schema, raw, schema.encode(raw), task, base)

    paths = [_linear_path(sample, columns, widest) for columns in panels]
    lessons = [
        Lesson(path.inputs, y, selection_optimism(training, columns, settings.feature_groups))
        for path, y, columns in zip(paths, _goals(training, sample, paths), panels, strict=True)
    ]
    taught, x = replace(training, schema=schema), sample.x.astype("f4")
    ensembles = train_ensembles(taught, lessons, folds, x, folds_of_x, settings, rng, quick)
    is_held = ~np.isnan(ensembles[0][1][:, 0])
    held, signal = some.take(np.flatnonzero(is_held)), some.signal[is_held]
    prior = target.stacking(task.error(0))
    for path, lesson, (network, held_out) in zip(paths, lessons, ensembles, strict=True):
        parts = np.array([path.scale * held_out, prior.unit * path.ridge.held_out])[:, is_held]
        shares = stack(held, parts, base, path.scale, prior)
        outputs, shares = np.tensordot(shares, parts, 1), shares * [path.scale, prior.unit]
        yield _Stacked(sample, path, lesson.optimism, network, held, signal, outputs, shares)


def _linear_path(sample: _Sample, columns: np.ndarray, widest: Ridge) -> _LinearPath:
    """`widest` is the straight ridge on all the sample's columns."""
    task, inputs = sample.task, np.flatnonzero(np.isin(sample.schema.column, columns))
    x, is_value = sample.x[:, inputs], value_inputs(sample.schema)[inputs]
    is_widest = len(inputs) == sample.x.shape[1]
    straight = widest if is_widest else task.ridge(x[:, is_value]).among(is_value)
    if not sample.training.data.target.is_least_squares:
        return _LinearPath(inputs, straight, straight, 1.0)
    ridge = straight if is_value.all() else task.blend(straight, task.ridge(x))
    return _LinearPath(inputs, straight, ridge, float(np.sqrt(task.error(ridge.held_out))))


def _goals(training: TrainingSet, sample: _Sample, paths: list[_LinearPath]) -> list[np.ndarray]:
    """Return what the networks are trained toward.

    For numbers, that is what the linear path misses.
    """
    y = training.targets.y
    if not training.data.target.is_least_squares:
        return [y] * len(paths)
    is_whole = len(sample.x) == len(y)
    blocks = (
        [sample.x] if is_whole else sample.schema.encoded_blocks(training.data.X, training.rows)
    )
    lines = np.hstack([[x[:, path.inputs] @ path.ridge.kernel for path in paths] for x in blocks])
    return [
        ((y - sample.base - line - path.ridge.bias) / path.scale).astype("f4")
        for path, line in zip(paths, lines, strict=True)
    ]


def _model(stacked: _Stacked, shrinkage: float, settings: Settings) -> Model:
    sample, (inputs, straight, ridge, _), held = stacked.sample, stacked.path, stacked.held
    target, task, schema = held.data.target, sample.task, sample.schema.take(inputs)
    outputs, (of_network, of_ridge) = shrinkage * stacked.outputs, shrinkage * stacked.shares
    base = intercept(held, outputs, sample.base)
    network = stacked.network.rescaled(of_network, base + of_ridge * ridge.bias)
    network = replace(network, skip=of_ridge * ridge.kernel)

    raw = sample.raw[:, np.isin(sample.schema.columns, schema.columns)]
    if isinstance(target, Regression):
        # The cleaner the trend, the farther it is followed.
        signal_to_noise = max(task.error(0) / task.error(straight.held_out) - 1, 0)
        distance = min(recipe.EXTRAPOLATION * np.sqrt(signal_to_noise), recipe.MOST_EXTRAPOLATION)
        schema, network = with_trends(schema, network, of_ridge * straight.kernel, raw, distance)
    model = held.joined(schema, network.rescaled(*held.to_link(base + outputs, shrinkage)))
    return with_fallback(model, sample.training, raw, settings)

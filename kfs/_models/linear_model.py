"""Fit the linear model of a panel, with its target's link. It does without TensorFlow."""

import warnings
from dataclasses import replace
from functools import singledispatch

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from kfs._core import recipe
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Model, Network
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Count, Multilabel, Ordered, Survival, Target
from kfs._core.targets.ordered import proportional_odds
from kfs._core.targets.survival import cox_loss
from kfs._encoding.bins import value_inputs
from kfs._encoding.training_set import HELD_CELLS, TrainingSet
from kfs._models.calibration import correlation, selection_optimism, shrinkages
from kfs._models.ridge import Ridge, RidgeTask, inputs_and_ridge

# A prior with a spread of 2.5, on standardised inputs, keeps separated classes' slopes finite.
LEAST_PENALTY = 2.5**-2
LARGEST_RISK = 20.0  # a Cox model has no intercept, unless its hazards would leave float32's range


def fit_linear(
    training: TrainingSet,
    columns: np.ndarray,
    settings: Settings,
    seed: int = 0,
    quick: bool = False,
) -> Model:
    """A ridge penalty steadies it. Unless `quick`, it is shrunk for the choice of its columns."""
    rng, plain = np.random.default_rng(seed), training.schema_of(columns)
    most = max(HELD_CELLS // 4 // len(plain.column), recipe.SAMPLED_ROWS[0])
    sample = training.take(sample_rows(len(training.rows), most, rng))
    raw, task = read(training.data.X, sample.rows, columns).astype(float), RidgeTask.of(sample)
    schema, ridge, _ = inputs_and_ridge(raw, plain, task, training.data.target, n_bins=0)
    values = np.flatnonzero(value_inputs(schema))
    schema, ridge = schema.take(values), ridge._replace(kernel=ridge.kernel[values])
    factor = 1.0
    if not quick:
        optimism = selection_optimism(training, columns, settings.feature_groups)
        fit = correlation(sample.signal, ridge.held_out, sample.weights)
        (factor,) = shrinkages(training, [columns], [fit], [optimism], rng)
    # Outliers were pulled in for the fit. An equation has no limits, so none ship.
    network = linear_network(sample, schema.encode(raw), ridge, factor)
    model = replace(training.joined(replace(schema, clip=np.inf), network), ceiling=None)
    model = with_fallback(model, sample, raw, settings)
    return _without_intercept(model) if isinstance(training.data.target, Survival) else model


def linear_network(
    training: TrainingSet, x: np.ndarray, ridge: Ridge | None = None, factor: float = 1.0
) -> Network:
    """Return one layer from `x` to what the target's head takes, with its slopes times `factor`.

    `x` has every training row. `ridge` is the least-squares fit, which sets the penalty.
    """
    x, task = x.astype(float), RidgeTask.of(training)
    if ridge is None:
        ridge = task.robustly(training.data.target, lambda task: task.ridge(x))[1]
    # A coefficient on the link's scale is about that of least squares over the error's variance.
    penalty = max(ridge.strength * task.error(ridge.held_out), LEAST_PENALTY)
    mean = np.average(x, axis=0, weights=training.weights) if x.size else np.zeros(0)
    ridge = ridge._replace(bias=ridge.bias + mean @ ridge.kernel)
    kernel, bias = _fit(training.data.target, training, x - mean, ridge, penalty, factor)
    return Network((kernel,), (bias - mean @ kernel,))


def with_fallback(model: Model, sample: TrainingSet, raw: np.ndarray, settings: Settings) -> Model:
    """Give the model an answer for a row without any of its columns, unless `raw` has such rows.

    That is a linear model of the covariates, or a constant if there are none.
    """
    is_covariate = np.isin(model.columns, settings.covariates)
    if is_covariate.all() or np.isnan(raw[:, ~is_covariate]).all(axis=1).any():
        return model
    inputs = np.flatnonzero(is_covariate[model.schema.source])
    x = model.schema.take(inputs).encode(raw[:, is_covariate])
    known = linear_network(sample, x)
    kernel = np.zeros((len(model.schema.column), len(known.biases[0])))
    kernel[inputs] = known.kernels[0]
    fallback = known.with_first_kernel(kernel)
    return replace(model, fallback=fallback, needs_one_of=np.flatnonzero(~is_covariate))


def _without_intercept(model: Model) -> Model:
    schema, network = model.schema, model.network
    shift = (schema.mean * schema.gain) @ network.kernels[0] - network.biases[0]
    if abs(shift[0]) > LARGEST_RISK:
        return model
    fallback = model.fallback and model.fallback.rescaled(1.0, shift)
    return replace(model, network=network.rescaled(1.0, shift), fallback=fallback)


@singledispatch
def _fit(
    target: Target, on: TrainingSet, x: np.ndarray, ridge: Ridge, penalty: float, factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and the bias for the centred inputs `x`."""
    level = target.constant_output(on.targets.y, on.weights) + ridge.bias
    kernel = factor * ridge.kernel
    scale, offset = on.to_link(x @ kernel + level)
    return kernel * scale, level * scale + offset


@_fit.register
def _(
    target: Classification,
    on: TrainingSet,
    x: np.ndarray,
    ridge: Ridge,
    penalty: float,
    factor: float,
) -> tuple[np.ndarray, np.ndarray]:
    codes, kernel = target.values[on.rows], np.zeros((x.shape[1], target.n_outputs))
    seen = np.unique(codes)
    if len(seen) > 1 and x.size:
        slopes = _quietly(LogisticRegression(C=1 / penalty, tol=1e-5), x, codes, on.weights)
        kernel[:, seen[-slopes.shape[1] :]] = factor * slopes  # of two, the first has no slopes
    return kernel, _bias(on, x @ kernel)


@_fit.register(Multilabel)
@_fit.register(Count)
def _(
    target: Target, on: TrainingSet, x: np.ndarray, ridge: Ridge, penalty: float, factor: float
) -> tuple[np.ndarray, np.ndarray]:
    kernel = np.zeros((x.shape[1], target.n_outputs))
    for at, y in enumerate(on.targets.y.T.astype(float)):
        known = ~np.isnan(y)
        if x.size and len(np.unique(y[known])) > 1:
            model = (
                PoissonRegressor(alpha=ridge.strength / known.sum(), tol=1e-5)
                if isinstance(target, Count)
                else LogisticRegression(C=1 / penalty, tol=1e-5)
            )
            kernel[:, [at]] = factor * _quietly(model, x[known], y[known], on.weights[known])
    return kernel, _bias(on, x @ kernel) + on.targets.offset


@_fit.register
def _(
    target: Ordered, on: TrainingSet, x: np.ndarray, ridge: Ridge, penalty: float, factor: float
) -> tuple[np.ndarray, np.ndarray]:
    levels, penalty = target.levels(on.rows), ridge.strength * 3 / np.pi**2
    slopes = factor * proportional_odds(x, levels, on.weights, max(penalty, LEAST_PENALTY))
    biases = target.thresholds(x @ slopes, levels, on.weights)
    return np.outer(slopes, np.ones(len(biases))), biases


@_fit.register
def _(
    target: Survival, on: TrainingSet, x: np.ndarray, ridge: Ridge, penalty: float, factor: float
) -> tuple[np.ndarray, np.ndarray]:
    """statsmodels' Cox model takes no weights, and loops over the times in Python."""

    def objective(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = cox_loss(x @ slopes, on.targets.y, on.weights)
        return (loss + penalty * slopes @ slopes / 2) / len(x), (
            gradient @ x + penalty * slopes
        ) / len(x)

    slopes = np.zeros(x.shape[1])
    if x.size:
        slopes = minimize(objective, slopes, jac=True, method="L-BFGS-B").x
    return factor * slopes[:, None], np.zeros(1)


def _quietly(
    model: LogisticRegression | PoissonRegressor, x: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return its slopes, as inputs × outputs."""
    with warnings.catch_warnings(), np.errstate(over="ignore", invalid="ignore"):
        warnings.simplefilter("ignore", ConvergenceWarning)
        return np.atleast_2d(
            model.set_params(max_iter=500).fit(x, y, weights.astype(float)).coef_
        ).T


def _bias(on: TrainingSet, outputs: np.ndarray) -> np.ndarray:
    """Return the bias that suits these outputs best.

    A class that the rows lack gets almost nothing.
    """
    target, y, weights = on.data.target, on.targets.y, on.weights.astype(float)
    bias = target.constant_output(y, weights)
    for _ in range(200 if outputs.any() else 0):
        bias = bias + (step := target.bias_step(outputs + bias, y, weights))
        if np.abs(step).max() < 1e-4:
            break
    return bias

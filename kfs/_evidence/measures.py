"""Compute the measures that TRIPOD+AI asks for, with intervals, from held-out predictions alone."""

from functools import singledispatch

import numpy as np
from scipy.special import expit, logit

from kfs._core.evidence import UNDEFINED, Estimate, Measures
from kfs._core.held_out import HeldOut
from kfs._core.targets import Classification, Multilabel, Regression, Survival, Target
from kfs._evidence.calibration import calibration
from kfs._evidence.censoring import censoring_weights
from kfs._evidence.influence import Intervals
from kfs._evidence.intervals import quantile


def measures(held: HeldOut, prevalence: float | None = None) -> Measures:
    """`prevalence` is the share of the positive class where the test will be used."""
    return _for_kind(held.target, held, Intervals(held), prevalence)


@singledispatch
def _for_kind(target: Target, held: HeldOut, intervals: Intervals, _: float | None) -> Measures:
    return {}


@_for_kind.register
def _classes(
    target: Classification, held: HeldOut, intervals: Intervals, prevalence: float | None
) -> Measures:
    if target.positive is None:
        return _of_probabilities(held, intervals)
    is_case, is_called = held.truth == target.positive, held.decisions == target.positive
    is_right = is_case == is_called
    among = {"sensitivity": is_case, "specificity": ~is_case, "ppv": is_called, "npv": ~is_called}
    found = {name: intervals.share(is_right, held.weights * side) for name, side in among.items()}
    if prevalence is not None and 0 < is_case.sum() < len(held):
        cases, controls = (
            (found[name].value, intervals.trials(is_right, held.weights * among[name]))
            for name in ("sensitivity", "specificity")
        )
        found["ppv"] = _predictive_value(prevalence, cases, controls)
        found["npv"] = _predictive_value(1 - prevalence, controls, cases)
    return found | _of_probabilities(held, intervals)


@_for_kind.register
def _labels(target: Multilabel, held: HeldOut, intervals: Intervals, _: float | None) -> Measures:
    return _of_probabilities(held, intervals)


@_for_kind.register
def _numbers(target: Regression, held: HeldOut, intervals: Intervals, _: float | None) -> Measures:
    """Several targets have their own units, so each has its own figures."""
    found, truth = {}, target.without_outliers(held.truth)
    for name, errors in zip(target.names, (truth - held.outputs).T, strict=True):
        suffix = f"_{name}" if len(target.names) > 1 else ""
        weights, errors = held.weights * ~np.isnan(errors), np.abs(np.nan_to_num(errors))
        scale = float(errors.max(initial=0)) or 1.0  # squares could overflow
        squared = intervals.mean_loss(np.square(errors / scale), weights)
        root, low, high = (scale * np.sqrt([squared.value, *squared.interval])).tolist()
        found[f"rmse{suffix}"] = Estimate(root, (low, high))
        found[f"mae{suffix}"] = intervals.mean_loss(errors, weights)
    return found


@_for_kind.register
def _survival(target: Survival, held: HeldOut, intervals: Intervals, _: float | None) -> Measures:
    """At each horizon, the cases have had the event, and the controls are known not to have."""
    if held.survival is None:
        return {}
    (event, time), found = held.truth.T, {}
    for horizon, survival in zip(held.horizons, held.survival.T.astype(float), strict=True):
        known = censoring_weights(event, time, held.weights, horizon)
        is_case, weights = time <= horizon, held.weights * ~np.isnan(survival)
        cases, controls = weights * known * is_case, weights * known * ~is_case
        if cases.any() and controls.any():
            risks = np.nan_to_num(1 - survival)
            # One model's risk score keeps the order where its probabilities round to 0 or 1.
            order = risks if held.is_cross_validated else held.outputs[:, 0]
            found[f"auc_at_{horizon:g}"] = intervals.area_under_roc(order, cases, controls)
            losses = known * np.square(is_case - risks)
            found[f"brier_at_{horizon:g}"] = intervals.mean_loss(losses, weights)
    return found


def _of_probabilities(held: HeldOut, intervals: Intervals) -> Measures:
    """With several classes or labels, each one's probability counts as a prediction."""
    happened, chances = held.events
    n_known = (~np.isnan(happened)).sum(axis=1)
    losses = np.nansum(np.square(chances - happened), axis=1) / n_known.clip(1)
    slope, intercept = calibration(held)
    found = {"brier": intervals.mean_loss(losses, held.weights * n_known)}
    found["calibration_slope"] = slope
    # Over classes that sum to 1 the intercept is about 0, whatever the model.
    has_intercept = held.positive is not None or not held.target.classes
    return found | ({"calibration_intercept": intercept} if has_intercept else {})


def _predictive_value(
    prior: float, own: tuple[float, float], other: tuple[float, float]
) -> Estimate:
    """Use Bayes's rule, from the share that is right in each class, and its number of trials.

    The interval is on the logit scale. Half a row more on each side keeps a perfect share unsure.
    """
    true, false = prior * own[0], (1 - prior) * (1 - other[0])
    if not true + false:
        return UNDEFINED
    value, trials = true / (true + false), np.array([own[1], other[1]])
    shares = (np.array([own[0], 1 - other[0]]) * trials + 0.5) / (trials + 1)
    centre = logit(prior) + np.log(shares[0] / shares[1])
    half = quantile(np.inf) * np.sqrt(((1 - shares) / shares / (trials + 1)).sum())
    low, high = expit([centre - half, centre + half]).tolist()
    return Estimate(value, (min(low, value), max(high, value)))

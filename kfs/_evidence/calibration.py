"""Decide whether probabilities can be taken as they are: the calibration slope and intercept."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from kfs._core.evidence import UNDEFINED, Estimate
from kfs._core.held_out import HeldOut
from kfs._core.matrix import sample_rows
from kfs._evidence.influence import Intervals

SUREST = 1e-6  # a probability nearer to 0 or 1 would outweigh all the others on the logit scale
MOST_CELLS = 200_000  # rows × classes


def calibration(held: HeldOut) -> tuple[Estimate, Estimate]:
    """Measure calibration by logistic regressions of the outcomes on the predicted log odds.

    The intercept is that at a slope of 1, also called calibration-in-the-large.
    """
    most = MOST_CELLS // (1 if held.positive is not None else held.outputs.shape[1]) + 1
    held = held.take(sample_rows(len(held), most, np.random.default_rng(0)))
    happened, chances = held.events
    weights, happened = held.weights[:, None] * ~np.isnan(happened), np.nan_to_num(happened)
    odds, ones = logit(chances.clip(SUREST, 1 - SUREST)), np.ones_like(chances)
    yes, no = odds[weights * happened > 0], odds[weights * (1 - happened) > 0]
    if not (len(yes) and len(no)):
        return UNDEFINED, UNDEFINED
    intervals = Intervals(held)
    intercept = intervals.around(*_last_coefficient(happened, [ones], odds, weights))
    if yes.min() >= no.max() or no.min() >= yes.max():
        return UNDEFINED, intercept  # the predictions separate the outcomes: the slope is infinite
    excess, influence = _last_coefficient(happened, [ones, odds], odds, weights)
    return intervals.around(1 + excess, influence), intercept


def _last_coefficient(
    happened: np.ndarray, terms: list[np.ndarray], offset: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return it for a logistic regression with an offset, with each row's influence on it.

    scikit-learn's takes no offset, and importing statsmodels would add a second to every run.
    """
    x = np.stack([term.ravel() for term in terms])
    y, known, w = happened.ravel(), offset.ravel(), weights.ravel() / weights.sum()

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        z = known + coefficients @ x
        return w @ (np.logaddexp(0, z) - y * z), x @ (w * (expit(z) - y))

    def hessian(coefficients: np.ndarray) -> np.ndarray:
        chances = expit(known + coefficients @ x)
        return (x * (w * chances * (1 - chances))) @ x.T

    best = minimize(
        loss, np.zeros(len(x)), jac=True, hess=hessian, method="trust-exact", tol=1e-9
    ).x
    influence = np.linalg.pinv(hessian(best))[-1] @ x * w * (y - expit(known + best @ x))
    return float(best[-1]), influence.reshape(happened.shape).sum(axis=1)

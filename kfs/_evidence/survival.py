"""Go from risk scores to survival curves and hazard ratios."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri

from kfs._core.dataset import Dataset
from kfs._core.evidence import Estimate
from kfs._core.matrix import sample_rows
from kfs._core.model import Model
from kfs._core.result import Hazard
from kfs._core.targets import Survival
from kfs._core.targets.survival import EfronTies, cox_loss

MOST_STEPS = 1000  # of a curve, which ships in the model's file
MOST_ROWS = 50_000
LARGEST_LOG_RATIO = 20.0
LARGEST_RISK = 80.0  # its exponential is finite in float32


def baseline_hazard(data: Dataset, rows: np.ndarray, model: Model) -> Hazard | None:
    """Return the estimate from these training rows, if the target is a survival time."""
    if not isinstance(data.target, Survival) or not len(model.columns):
        return None
    rows = rows[sample_rows(len(rows), MOST_ROWS, np.random.default_rng(0))]
    event, time = data.target.values[rows].T
    risks = model.predict_rows(data.X, rows)[:, 0].astype(float)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    times, steps = hazard_steps(*(each[weights > 0] for each in (event > 0, time, risks, weights)))
    cumulative = np.cumsum(steps)
    kept = np.linspace(0, len(times) - 1, min(len(times), MOST_STEPS)).round().astype(int)
    return Hazard(times[kept], cumulative[kept], float(np.median(risks)))


def hazard_steps(
    event: np.ndarray, time: np.ndarray, risks: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the times of the events, and the baseline hazard's step at each.

    This is Kalbfleisch and Prentice's estimate, which is Kaplan and Meier's when the risks are
    equal. Breslow's is too low when many events are tied.
    """
    times, when = np.unique(time, return_inverse=True)
    hazards = np.exp(risks.clip(-LARGEST_RISK, LARGEST_RISK))
    at_risk = np.cumsum(np.bincount(when, weights * hazards)[::-1])[::-1]
    steps, when = np.unique(when[event], return_inverse=True)
    hazards, weights, at_risk = hazards[event], weights[event], at_risk[steps]
    # Where everybody who is left has the event, the step is infinite. This bounds it.
    low = np.log(np.bincount(when, weights) / at_risk)
    high = low + np.log(np.log(2 * np.bincount(when) + 2)) + 1
    for _ in range(30):  # bisection
        middle = (low + high) / 2
        implied = np.bincount(when, weights * hazards / -np.expm1(-np.exp(middle)[when] * hazards))
        low, high = np.where(implied > at_risk, (middle, high), (low, middle))
    return times[steps], np.exp(high)


def hazard_ratio(
    outcomes: np.ndarray, is_high: np.ndarray, subjects: np.ndarray | None
) -> Estimate | None:
    """Compare the higher-risk rows with the others by Cox's model, if both have events.

    With `subjects`, the variance is Lin and Wei's, which allows for their repeated rows.
    statsmodels gives NaN for that if a subject is censored before the first event.
    """
    event, time = outcomes.T
    if not (event[is_high].any() and event[~is_high].any()):
        return None
    y, x, ones = (
        np.c_[event, np.unique(time, return_inverse=True)[1]],
        is_high * 1.0,
        np.ones(len(time)),
    )

    def score(slope: float) -> float:
        return cox_loss(slope * x, y, ones)[1] @ x

    if not score(-LARGEST_LOG_RATIO) < -1e-4 < 1e-4 < score(LARGEST_LOG_RATIO):
        return None  # one side's events all come first, so the ratio is unbounded
    slope = brentq(score, -LARGEST_LOG_RATIO, LARGEST_LOG_RATIO)
    information = (score(slope + 1e-4) - score(slope - 1e-4)) / 2e-4
    variance: float = 1 / information
    if subjects is not None:
        sums = np.bincount(
            np.unique(subjects, return_inverse=True)[1], _score_residuals(y, x, slope)
        )
        variance = float(sums @ sums / information**2)
    low, high = np.exp(slope + ndtri([0.025, 0.975]) * np.sqrt(variance)).tolist()
    return Estimate(float(np.exp(slope)), (low, high))


def _score_residuals(y: np.ndarray, x: np.ndarray, slope: float) -> np.ndarray:
    """Return each row's part of the partial likelihood's slope."""
    ties, hazards = EfronTies(y), np.exp(slope * x)
    totals = ties.risk_set_sums(hazards)
    means = ties.risk_set_sums(hazards * x) / totals
    residuals = hazards * (ties.exposures(means / totals) - x * ties.exposures(1 / totals))
    tied_means = np.bincount(ties.when, means)[ties.when] / np.bincount(ties.when)[ties.when]
    residuals[ties.events] += x[ties.events] - tied_means
    return residuals

"""From risk scores to survival curves and hazard ratios."""

import warnings

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.evidence import Estimate
from kfs._core.matrix import sample_rows
from kfs._core.model import Model
from kfs._core.result import Hazard
from kfs._core.targets import Survival

MOST_STEPS = 1000  # of a curve, which ships in the model's file
MOST_ROWS = 50_000


def baseline_hazard(data: Dataset, rows: np.ndarray, model: Model) -> Hazard | None:
    """Breslow's estimate from these training rows, if the target is a survival time."""
    if not isinstance(data.target, Survival) or not len(model.columns):
        return None
    rows = rows[sample_rows(len(rows), MOST_ROWS, np.random.default_rng(0))]
    event, time = data.target.values[rows].T
    risks = model.predict_rows(data.X, rows)[:, 0].astype(float)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    times, step = np.unique(time, return_inverse=True)
    events = np.bincount(step, weights * event)
    at_risk = np.cumsum(np.bincount(step, weights * np.exp(risks))[::-1])[::-1]
    times, cumulative = times[events > 0], np.cumsum(events[events > 0] / at_risk[events > 0])
    kept = np.linspace(0, len(times) - 1, min(len(times), MOST_STEPS)).round().astype(int)
    return Hazard(times[kept], cumulative[kept], float(np.median(risks)))


def hazard_ratio(
    outcomes: np.ndarray, is_high: np.ndarray, subjects: np.ndarray | None
) -> Estimate | None:
    """Of the higher-risk rows to the others, by Cox's model, if both have events."""
    from statsmodels.duration.hazard_regression import PHReg

    event, time = outcomes.T
    if not (event[is_high].any() and event[~is_high].any()):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fitted = PHReg(time, is_high[:, None].astype(float), event).fit(groups=subjects)
        low, high = np.exp(fitted.conf_int()[0]).tolist()
    return Estimate(float(np.exp(fitted.params[0])), (low, high)) if np.isfinite(high) else None

"""Compute curves of held-out predictions: over the thresholds, and of survival by risk group."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from kfs._core.held_out import HeldOut
from kfs._evidence.censoring import Curve, kaplan_meier
from kfs._evidence.influence import Intervals, mean

THRESHOLDS = np.arange(1, 100) / 100


class DecisionCurve(NamedTuple):
    """Net benefit is true positives a row, less false positives at the threshold's odds."""

    thresholds: np.ndarray
    net_benefit: np.ndarray
    interval: np.ndarray  # thresholds × 2
    treat_all: np.ndarray  # treating nobody has 0

    def to_record(self) -> dict[str, list[float]]:
        return {name: values.round(6).tolist() for name, values in self._asdict().items()}


class RiskGroup(NamedTuple):
    name: str
    time: np.ndarray  # of each row
    curve: Curve
    # The share without the event at each horizon: the model's mean, and Kaplan and Meier's.
    predicted: list[float]
    observed: list[float]


def decision_curve(
    held: HeldOut, prevalence: float | None = None, class_shares: Sequence[float] = ()
) -> DecisionCurve | None:
    """Work out the curve for two classes. Bayes's rule moves the probabilities to a given
    prevalence.

    They hold at the `class_shares` of training, which by default are those of these rows.
    """
    if held.positive is None:
        return None
    happened, chances = (each[:, 0] for each in held.events)
    cases, controls = held.weights * happened, held.weights * (1 - happened)
    if not (cases.any() and controls.any()):
        return None
    share = mean(happened, held.weights)[0]
    if prevalence is not None:
        trained, share = class_shares[held.positive] if class_shares else share, prevalence
        chances = expit(logit(chances) + logit(prevalence) - logit(trained))
    intervals, odds, benefits = Intervals(held), THRESHOLDS / (1 - THRESHOLDS), []
    for threshold, harm in zip(THRESHOLDS, odds, strict=True):
        is_called = chances >= threshold
        if prevalence is None:
            value, influence = mean(is_called * (happened * (1 + harm) - harm), held.weights)
        else:
            (found, by_cases), (false, by_controls) = (
                mean(is_called, cases),
                mean(is_called, controls),
            )
            value = prevalence * found - (1 - prevalence) * harm * false
            influence = prevalence * by_cases - (1 - prevalence) * harm * by_controls
        benefits.append(intervals.around(value, influence))
    values, ends = zip(*((each.value, each.interval) for each in benefits), strict=True)
    most = share if prevalence else np.inf
    return DecisionCurve(
        THRESHOLDS, np.array(values), np.minimum(ends, most), share - (1 - share) * odds
    )


def called_positive(
    happened: np.ndarray, chances: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of the true and the false positives as the threshold falls, from none to
    all.
    """
    rank = np.unique(-chances, return_inverse=True)[1]
    true, false = (np.bincount(rank, weights * side) for side in (happened, 1 - happened))
    return np.cumsum(np.r_[0, true]), np.cumsum(np.r_[0, false])


def risk_groups(held: HeldOut) -> list[RiskGroup]:
    """Return the lower-risk rows and the higher, where there are any."""
    if held.is_high_risk is None:
        return []
    groups = []
    for name, is_in in (("lower risk", ~held.is_high_risk), ("higher risk", held.is_high_risk)):
        rows = held.take(is_in & (held.weights > 0))
        if len(rows):
            event, time = rows.truth.T
            curve = kaplan_meier(event, time, rows.weights / rows.weights.mean())
            survival = np.empty((0, len(rows))) if rows.survival is None else rows.survival.T
            predicted = [mean(np.nan_to_num(x), rows.weights * ~np.isnan(x))[0] for x in survival]
            is_followed = np.array(held.horizons) <= time.max()
            observed = np.where(is_followed, curve.at(held.horizons), np.nan).tolist()
            groups.append(RiskGroup(name, time, curve, predicted, observed))
    return groups


def curve_records(held: HeldOut, decisions: DecisionCurve | None) -> dict[str, Any]:
    """Describe the curves for result.json."""
    record: dict[str, Any] = {"decision_curve": decisions.to_record()} if decisions else {}
    if held.horizons:
        record["risk_groups"] = {
            group.name: {
                "n_samples": len(group.time),
                "times": held.horizons,
                "predicted": group.predicted,
                "observed": group.observed,
            }
            for group in risk_groups(held)
        }
    return record

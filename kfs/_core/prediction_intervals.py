"""Make prediction intervals for numbers, from held-out residuals on the family's own scale.

A row's interval is its prediction plus two quantiles of those residuals. The scale is the one on
which they are about equally wide everywhere: logarithms for positive numbers, and square roots
for counts.
"""

from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.held_out import HeldOut
from kfs._core.targets import Regression

SHARES = np.linspace(0.005, 0.995, 199)  # at which the quantiles are stored
_SCALES: dict[str, tuple[Any, Any]] = {
    "log": (np.log, np.exp),
    "sqrt": (np.sqrt, np.square),
    "plain": (np.asarray, np.asarray),
}


def residual_quantiles(held: HeldOut) -> dict[str, Any]:
    """Summarise the residuals for a model's card. Other kinds of target have none."""
    if not isinstance(held.target, Regression):
        return {}
    least = min(np.nanmin(held.truth), held.outputs.min())
    scale = {"positive": "log" if least > 0 else "sqrt", "count": "sqrt"}.get(
        held.target.family or ""
    )
    scale = scale if scale and least >= 0 else "plain"
    forward, quantiles = _SCALES[scale][0], []
    for residuals in (forward(held.truth) - forward(held.outputs)).T:
        known = np.flatnonzero(~np.isnan(residuals))
        order = known[np.argsort(residuals[known])]
        # The i-th of n lies above a new row's with the probability i / (n + 1).
        totals = np.cumsum(held.weights[order])
        places = totals / (totals[-1] + totals[-1] / len(order))
        quantiles.append([float(f"{q:.5g}") for q in np.interp(SHARES, places, residuals[order])])
    return {"scale": scale, "n": int((~np.isnan(held.truth)).sum(0).min()), "quantiles": quantiles}


def margins(card: ModelCard, level: float) -> np.ndarray:
    """Return what the lower and the upper end add to each target's prediction, on the scale."""
    if card.task != Regression.task:
        raise InputError("A prediction interval needs a model of numbers. Leave it out.")
    if not card.residuals:
        raise InputError(
            "This model has no held-out residuals, which an interval needs. They come with the "
            "final model of kfs-train or kfs.evaluate, from kfs 0.4 on."
        )
    n_rows = card.residuals["n"]
    if not 0 < level <= (most := min(0.99, (n_rows - 1) / (n_rows + 1))):
        raise InputError(
            f"The interval's level is {level:g}. Give a share such as 0.9, and with this model's "
            f"{n_rows:,} residuals at most {np.floor(100 * most) / 100:g}."
        )
    ends = (1 - level) / 2, (1 + level) / 2
    return np.array([np.interp(ends, SHARES, each) for each in card.residuals["quantiles"]]).T


def prediction_interval(card: ModelCard, prediction: np.ndarray, level: float) -> list[np.ndarray]:
    """Return the lower and the upper ends, each in the shape of `prediction`."""
    both, scale = margins(card, level), card.residuals["scale"]
    forward, back = _SCALES[scale]
    ends = (forward(prediction.astype(float)) + margin for margin in both)
    return [back(end.clip(0) if scale == "sqrt" else end).astype(prediction.dtype) for end in ends]

"""A censored time to an event: a row of `values` is the event, 0 or 1, then the time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._core.targets.base import Encoded, Target, Weights


def concordance(event: np.ndarray, time: np.ndarray, risk: np.ndarray, weights: Weights) -> float:
    """Harrell's C: of the pairs whose order is known, the share that the risks order rightly."""
    weights = np.ones(len(risk)) if weights is None else weights
    # A row censored at some time outlived the events at that time.
    when = 2 * np.unique(time, return_inverse=True)[1] + (event == 0)
    order = np.argsort(when)
    when, event, risk, weights = when[order], event[order], risk[order], weights[order]
    right = pairs = 0.0
    events = np.flatnonzero(event)
    for first in np.array_split(events, len(events) // 256 + 1) if len(events) else ():
        # Rows after all these events are counted by sorting, and those among them pair by pair.
        end = np.searchsorted(when, when[first[-1]], side="right")
        near, by_risk = slice(first[0], end), end + np.argsort(risk[end:])
        later = (when[near] > when[first, None]) * weights[near]
        agreement = (later * (1 + np.sign(risk[first, None] - risk[near])) / 2).sum(axis=1)
        below = np.r_[0, np.cumsum(weights[by_risk])]
        agreement += below[np.searchsorted(risk[by_risk], risk[first], "left")] / 2
        agreement += below[np.searchsorted(risk[by_risk], risk[first], "right")] / 2
        right += weights[first] @ agreement
        pairs += weights[first] @ (later.sum(axis=1) + below[-1])
    return right / pairs if pairs else np.nan


def cox_loss(risk: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Cox's negative log partial likelihood and its gradient. `y` has events and ranks of times.

    Ties follow Efron: the l-th of m tied events, from 0, sees l / m of the tied rows already gone.
    """
    event, rank, risk = y[:, 0] > 0, y[:, 1].astype(int), risk - risk.max()
    hazards, n_ranks = weights * np.exp(risk), rank.max() + 1
    order = np.flatnonzero(event)[np.argsort(rank[event], kind="stable")]
    when = rank[order]
    gone = (np.arange(len(when)) - np.searchsorted(when, when)) / np.bincount(when)[when]
    at_risk = np.cumsum(np.bincount(rank, hazards)[::-1])[::-1]
    totals = at_risk[when] - gone * np.bincount(when, hazards[order])[when] + 1e-300
    shares = weights[order] / totals
    exposure = np.cumsum(np.bincount(when, shares, n_ranks))[rank]
    exposure = exposure - event * np.bincount(when, gone * shares, n_ranks)[rank]
    return weights[order] @ (np.log(totals) - risk[order]), hazards * exposure - weights * event


@dataclass(frozen=True)
class Survival(Target):
    task = "survival"
    is_least_squares = False
    metrics: ClassVar = {
        "concordance": lambda y, out, w: concordance(y[:, 0], y[:, 1], out[:, 0], w)
    }
    reported = ("concordance",)
    proper_metric = "concordance"

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def n_events(self) -> int:
        return int(self.values[:, 0].sum())

    def describe(self) -> str:
        return f"survival, with {self.n_events:,} events"

    def check(self, source: str) -> None:
        if not self.n_events:
            raise InputError(
                f"{self.names[0]!r} is 0 in every row. Survival needs some events, coded 1."
            )

    def encode(self, rows: np.ndarray) -> Encoded:
        """Only the order of the times counts, and ranks fit float32."""
        event, time = self.values[rows].T
        return Encoded(np.c_[event, np.unique(time, return_inverse=True)[1]].astype("f4"))

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        """Martingale residuals: observed less expected events, when all risks are equal."""
        return -cox_loss(np.zeros(len(y)), y, np.ones(len(y)))[1][:, None]

    def residual(self, y: np.ndarray, outputs: Callable[[], np.ndarray]) -> float:
        return 1.0

    def weight_decay(self, n_rows: int) -> float:
        return recipe.SURVIVAL_DECAY / n_rows

    def constant_output(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        return cox_loss(outputs[:, 0], y, weights)[0]

    @classmethod
    def output_gradient(cls, ops: Any, outputs: Any, y: Any, weights: Any) -> Any:
        """That of `cox_loss` among these rows, from a matrix of pairs, as they aren't sorted."""
        event, time = y[..., :1], y[..., 1:]
        others_event, others_time = (ops.swapaxes(column, -1, -2) for column in (event, time))
        at_risk = ops.cast(others_time >= time, outputs.dtype)
        tied = ops.cast(ops.equal(others_time, time), outputs.dtype) * others_event
        earlier = ops.sum(ops.tril(tied, -1), axis=-1, keepdims=True)
        risk_sets = at_risk - tied * earlier / ops.maximum(ops.sum(tied, -1, keepdims=True), 1)
        hazards = weights * ops.exp(outputs - ops.max(outputs, axis=-2, keepdims=True))
        shares = weights * event / (risk_sets @ hazards + 1e-30)
        return hazards * (ops.swapaxes(risk_sets, -1, -2) @ shares) - weights * event

    def strata(self, rows: np.ndarray) -> np.ndarray:
        return self.values[rows, 0].astype(int)

    def shortage(self, least: int) -> str:
        return f"Only {self.n_events} rows have an event" if self.n_events < least else ""

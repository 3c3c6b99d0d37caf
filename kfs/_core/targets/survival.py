"""A time to an event may be censored. A row of `values` is the event, 0 or 1, then the time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._core.targets.base import Encoded, Target, Weights

BLOCK = 256  # events whose pairs are compared at once
LEAST_SHRINKAGE = 0.25


def concordance(event: np.ndarray, time: np.ndarray, risk: np.ndarray, weights: Weights) -> float:
    """Return Harrell's C: of the pairs whose order is known, the share that the risks order
    rightly.
    """
    weights = np.ones(len(risk)) if weights is None else weights
    # A row censored at some time outlived the events at that time.
    when = 2 * np.unique(time, return_inverse=True)[1] + (event == 0)
    order = np.argsort(when)
    when, event, risk, weights = when[order], event[order], risk[order], weights[order]
    right = pairs = 0.0
    events = np.flatnonzero(event)
    # Blocks of events hold whole ties, and many tied events make a block of their own.
    _, starts, n_tied = np.unique(when[events], return_index=True, return_counts=True)
    cuts = starts[1:][(np.diff(starts // BLOCK) > 0) | (n_tied[1:] > BLOCK)]
    for first in np.split(events, cuts) if len(events) else ():
        # Rows after all these events are counted by sorting, and those among them pair by pair.
        start, end = np.searchsorted(when, when[first[[0, -1]]], side="right")
        near, by_risk = slice(start, end), end + np.argsort(risk[end:])
        later = (when[near] > when[first, None]) * weights[near]
        agreement = (later * (1 + np.sign(risk[first, None] - risk[near])) / 2).sum(axis=1)
        below = np.r_[0, np.cumsum(weights[by_risk])]
        agreement += below[np.searchsorted(risk[by_risk], risk[first], "left")] / 2
        agreement += below[np.searchsorted(risk[by_risk], risk[first], "right")] / 2
        right += weights[first] @ agreement
        pairs += weights[first] @ (later.sum(axis=1) + below[-1])
    return right / pairs if pairs else np.nan


class EfronTies:
    """This holds each event's risk set.

    The l-th of m tied events, from 0, sees l / m of them already gone.
    """

    def __init__(self, y: np.ndarray) -> None:
        """`y` has a column of events and one of the times' ranks."""
        self._is_event, self._rank = y[:, 0] > 0, y[:, 1].astype(int)
        events = np.flatnonzero(self._is_event)
        self.events = events[np.argsort(self._rank[events], kind="stable")]
        self.when = when = self._rank[self.events]
        self._gone = (np.arange(len(when)) - np.searchsorted(when, when)) / np.bincount(when)[when]

    def risk_set_sums(self, values: np.ndarray) -> np.ndarray:
        """Return, for each event, the sum of the rows' values."""
        at_risk = np.cumsum(np.bincount(self._rank, values)[::-1])[::-1]
        return (
            at_risk[self.when] - self._gone * np.bincount(self.when, values[self.events])[self.when]
        )

    def exposures(self, values: np.ndarray) -> np.ndarray:
        """Return, for each row, the sum of the values of the events at which it was at risk."""
        whole, gone = (
            np.bincount(self.when, each, self._rank.max() + 1)
            for each in (values, self._gone * values)
        )
        return np.cumsum(whole)[self._rank] - self._is_event * gone[self._rank]


def cox_loss(risk: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return Cox's negative log partial likelihood, and its gradient at the risks.

    Tied events share their mean weight, so that the order of the rows doesn't matter.
    """
    ties, risk = EfronTies(y * np.c_[weights > 0, np.ones(len(y))]), risk - risk.max()
    own, when = weights[ties.events], ties.when
    hazards, counted = (
        weights * np.exp(risk),
        np.bincount(when, own)[when] / np.bincount(when)[when],
    )
    totals = ties.risk_set_sums(hazards) + 1e-300
    loss = counted @ np.log(totals) - own @ risk[ties.events]
    return loss, hazards * ties.exposures(counted / totals) - weights * y[:, 0]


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
        """Return martingale residuals: observed less expected events, when all risks are equal."""
        return -cox_loss(np.zeros(len(y)), y, np.ones(len(y)))[1][:, None]

    def residual(self, y: np.ndarray, outputs: Callable[[], np.ndarray]) -> float:
        return 1.0

    def weight_decay(self, n_rows: int) -> float:
        return recipe.SURVIVAL_DECAY / n_rows

    def shrinkage(self, repeats: float) -> float:
        """With few events that share is a rough guess, and mustn't give everybody one curve."""
        return LEAST_SHRINKAGE + (1 - LEAST_SHRINKAGE) * repeats

    def constant_output(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        return cox_loss(outputs[:, 0], y, weights)[0]

    def loss_and_gradient(
        self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        loss, gradient = cox_loss(outputs[:, 0], y, weights)
        return loss, gradient[:, None]

    @classmethod
    def output_gradient(cls, ops: Any, outputs: Any, y: Any, weights: Any) -> Any:
        """Find the gradient of `cox_loss` among these rows, from a matrix of pairs, as they aren't
        sorted.
        """
        event, time = y[..., :1] * ops.cast(weights > 0, outputs.dtype), y[..., 1:]
        others_event, others_time = (ops.swapaxes(column, -1, -2) for column in (event, time))
        at_risk = ops.cast(others_time >= time, outputs.dtype)
        tied = ops.cast(ops.equal(others_time, time), outputs.dtype) * others_event
        earlier = ops.sum(ops.tril(tied, -1), axis=-1, keepdims=True)
        n_tied = ops.maximum(ops.sum(tied, -1, keepdims=True), 1)
        risk_sets, counted = at_risk - tied * earlier / n_tied, (tied @ weights) / n_tied
        hazards = weights * ops.exp(outputs - ops.max(outputs, axis=-2, keepdims=True))
        shares = counted * event / (risk_sets @ hazards + 1e-30)
        return hazards * (ops.swapaxes(risk_sets, -1, -2) @ shares) - weights * event

    def strata(self, rows: np.ndarray) -> np.ndarray:
        return self.values[rows, 0].astype(int)

    def shortage(self, least: int) -> str:
        return f"Only {self.n_events} rows have an event" if self.n_events < least else ""

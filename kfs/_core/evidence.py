"""These values hold what a run's held-out predictions say beyond its score."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np

from kfs._core.held_out import HeldOut
from kfs._core.result import NO_INTERVAL, Interval, Score


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: Interval

    def __str__(self) -> str:
        low, high = self.interval
        if np.isnan(self.value):
            return "undefined"
        return f"{self.value:.2f}" + (f" ({low:.2f} to {high:.2f})" if low <= high else "")

    def in_full(self) -> str:
        """Spell it with three decimals, or about four digits for a figure in the target's
        own units.
        """
        size = abs(self.value)
        if np.isnan(size):
            return "undefined"
        decimals = 3 if size < 10 else 2 if size < 1000 else 0
        style = ".4g" if size >= 1e9 or 0 < size < 1e-3 else f"z,.{decimals}f"
        value, low, high = (format(each, style) for each in (self.value, *self.interval))
        return f"{value} ({low} to {high})" if self.interval[0] < self.interval[1] else value

    def to_record(self) -> dict[str, Any]:
        return {"value": self.value, "interval": list(self.interval)}


UNDEFINED = Estimate(np.nan, NO_INTERVAL)
Measures: TypeAlias = dict[str, Estimate]  # by the names in result.json


def records(measures: Measures) -> dict[str, dict[str, Any]]:
    return {name: estimate.to_record() for name, estimate in measures.items()}


@dataclass(frozen=True)
class Baseline:
    """This is another model on the same folds. Both mappings are by metric."""

    scores: dict[str, Score]
    differences: dict[str, Score]  # the panel's score less this model's


@dataclass(frozen=True)
class Rate:
    """This is an estimate of a share, with its counts of rows.

    Only the estimate follows the weights.
    """

    estimate: Estimate
    hits: int
    total: int

    def __str__(self) -> str:
        return f"{self.estimate}, {self.hits:,} of {self.total:,}"


@dataclass(frozen=True)
class Effect:
    """Partial dependence is the model's mean output as one column moves and the others stay."""

    direction: Literal["up", "down", "mixed"]
    values: np.ndarray
    outputs: np.ndarray  # values × outputs
    by_outcome: Mapping[str, str] = field(default_factory=dict)  # each output's own direction


@dataclass(frozen=True)
class Subgroup:
    n_rows: int
    scores: Measures


@dataclass(frozen=True)
class SiteScores:
    """This says how each site did while it was held out, and what they say together."""

    by_site: dict[str, Subgroup]
    pooled: Estimate
    at_new_site: Interval  # where 95% of further sites should score


@dataclass(frozen=True)
class Evidence:
    metric: str  # the one that the baselines are shown in
    ranking_metric: str  # the one that tells a panel from chance, whatever the cut-off
    baselines: dict[str, Baseline]
    beats_chance: bool
    held: HeldOut  # the panel's predictions, fold after fold
    measures: Measures = field(default_factory=dict)  # of all those together
    curves: dict[str, Any] = field(default_factory=dict)  # as result.json holds them
    effects: dict[int, Effect] = field(default_factory=dict)  # by column
    hazard_ratio: Estimate | None = None  # of the higher-risk group to the lower
    blocks: dict[str, Baseline] = field(default_factory=dict)  # a panel from each alone
    sites: SiteScores | None = None

    @property
    def rates(self) -> dict[str, Rate]:
        """Return sensitivity and specificity, if there are two classes."""
        held, found, n = self.held, {}, self.held.n_repeats
        if held.positive is not None:
            is_case, is_right = held.truth == held.positive, held.truth == held.decisions
            for name, side in (("sensitivity", is_case), ("specificity", ~is_case)):
                found[name] = Rate(
                    self.measures[name], round(is_right[side].sum() / n), round(side.sum() / n)
                )
        return found

    def beats(self, name: str) -> bool:
        return self.baselines[name].differences[self.metric].interval[0] > 0

    def loses_to(self, name: str) -> bool:
        return self.baselines[name].differences[self.metric].interval[1] <= -0.0005  # as printed

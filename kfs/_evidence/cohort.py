"""Gather what a frozen model's predictions for a cohort show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.evidence import UNDEFINED, Baseline, Estimate, Measures, Subgroup
from kfs._core.held_out import HeldOut
from kfs._core.settings import Metric
from kfs._evidence.curves import DecisionCurve, decision_curve
from kfs._evidence.jackknife import Jackknife
from kfs._evidence.measures import measures
from kfs._evidence.metrics import by_chance, metric_name
from kfs._evidence.miscalibration import Miscalibration, miscalibration
from kfs._evidence.shift import Shift


@dataclass(frozen=True)
class CohortEvidence:
    model: str  # its file's name
    source: str
    card: ModelCard
    held: HeldOut
    shifts: Mapping[str, Shift]
    by: Mapping[str, np.ndarray] = field(default_factory=dict)  # column -> each row's text
    prevalence: float | None = None
    metric: Metric | None = None  # one more to score by
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    baselines: dict[str, Baseline] = field(default_factory=dict)  # those of a study, for --test

    @cached_property
    def scores(self) -> Measures:
        return self._scores(self.held)

    @cached_property
    def subgroups(self) -> dict[str, dict[str, Subgroup]]:
        """Return the scores by column, then by its level."""
        found: dict[str, dict[str, Subgroup]] = {}
        for column, texts in self.by.items():
            for level in sorted(set(texts)):
                rows = self.held.take(texts == level)
                subgroup = Subgroup(len(rows), self._scores(rows))
                found.setdefault(column, {})[level or "(blank)"] = subgroup
        return found

    @cached_property
    def decisions(self) -> DecisionCurve | None:
        return decision_curve(self.held, self.prevalence, self.card.class_shares)

    @cached_property
    def miscalibration(self) -> Miscalibration | None:
        return miscalibration(self.held)

    @property
    def leading(self) -> str:
        """Return the metric that the verdict names."""
        return self.held.target.ranking_metric

    @property
    def n_subjects(self) -> int:
        subjects = self.held.subjects
        return len(self.held) if subjects is None else len(np.unique(subjects))

    @property
    def beats_chance(self) -> bool:
        return self.scores[self.leading].interval[0] > by_chance(self.leading)

    @cached_property
    def lead_over_claim(self) -> Estimate | None:
        """Return the score less the claimed one. Its interval joins their two, by
        Newcombe's rule.
        """
        claim = self.card.score
        if not claim or np.isnan((own := self.scores.get(claim["metric"], UNDEFINED)).value):
            return None
        claimed, ends = claim["value"], claim["interval"] or [claim["value"]] * 2
        below = np.hypot(own.value - own.interval[0], ends[1] - claimed)
        above = np.hypot(own.interval[1] - own.value, claimed - ends[0])
        lead = own.value - claimed
        return Estimate(lead, (lead - float(below), lead + float(above)))

    @property
    def repeats_training(self) -> bool:
        """No other rows have the very same means and spreads."""
        gaps = [(each.standardised_difference, each.sd_ratio - 1) for each in self.shifts.values()]
        known = np.abs(gaps)[np.isfinite(gaps)]
        is_standardised = all(abs(e.training.get("mean", 0)) < 1e-6 for e in self.shifts.values())
        return bool(len(known) and known.max() < 1e-6 and not is_standardised)

    @property
    def falls_short(self) -> bool:
        return bool(self.lead_over_claim and self.lead_over_claim.interval[1] < 0)

    def _scores(self, held: HeldOut) -> Measures:
        claimed = [name for name in held.target.metrics if name == self.card.score.get("metric")]
        return fixed_scores(held, [*claimed, self.metric or self.leading], self.prevalence)


def fixed_scores(held: HeldOut, more: Sequence[Metric], prevalence: float | None) -> Measures:
    """Score one fixed model's predictions by the target's usual metrics, and by some `more`."""
    jackknife, scores = jackknife_of(held), {}
    for metric in (held.target.ranking_metric, *held.target.reported, *more):
        if (name := metric_name(metric)) not in scores:
            score = jackknife.score(jackknife.scored(metric, [held.outputs]))
            scores[name] = Estimate(score.mean, score.interval)
    return scores | measures(held, prevalence)


def jackknife_of(held: HeldOut) -> Jackknife:
    target = replace(held.target, values=held.truth)
    weights = None if (held.weights == 1).all() else held.weights
    data = Dataset(held.outputs, (), target, {}, held.subjects, held.time, weights)
    return Jackknife(
        data, [np.arange(len(held))], () if held.cutoffs is None else held.cutoffs[:1].tolist()
    )

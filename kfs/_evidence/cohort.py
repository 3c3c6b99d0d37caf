"""What a frozen model's predictions for a cohort show, in figures and in sentences."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.errors import listing
from kfs._core.evidence import UNDEFINED, Estimate, Measures, calibration_remarks, records
from kfs._core.held_out import HeldOut
from kfs._core.settings import Metric
from kfs._evidence.curves import DecisionCurve, curve_records, decision_curve
from kfs._evidence.jackknife import Jackknife
from kfs._evidence.measures import class_scores, measures
from kfs._evidence.metrics import by_chance, metric_name
from kfs._evidence.shift import Shift

FORMAT = 1


class Subgroup(NamedTuple):
    n_rows: int
    scores: Measures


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

    @cached_property
    def scores(self) -> Measures:
        return self._scores(self.held)

    @cached_property
    def subgroups(self) -> dict[str, dict[str, Subgroup]]:
        """By column, then by its level."""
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

    @property
    def leading(self) -> str:
        """The metric that the verdict names."""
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
        """The score less the claimed one. Its interval joins their two, by Newcombe's rule."""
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

    @property
    def verdict(self) -> list[str]:
        own, chance = self.scores[self.leading], by_chance(self.leading)
        standing = "beats chance" if self.beats_chance else "can't be told from chance"
        standing = "is worse than a guess" if own.interval[1] < chance else standing
        sentences = [
            f"On {self.source}, the model {standing}: {self.leading} {own.in_full()}, "
            f"against {chance:.3f} for a guess."
        ]
        if self.repeats_training:
            sentences.append(
                "But these are the rows that it was trained on, so that score flatters it and "
                "validates nothing."
            )
        elif lead := self.lead_over_claim:
            claim = f"the {self.card.claim} that it claimed"
            if self.falls_short:
                sentences.append(f"It falls short of {claim}, by {-lead.value:.3f}.")
            elif lead.interval[0] > 0:
                sentences.append(f"It exceeds {claim}, by {lead.value:.3f}.")
            else:
                sentences.append(f"As far as these rows can tell, that agrees with {claim}.")
        if shifted := [name for name, shift in self.shifts.items() if shift.is_shifted]:
            sentences.append(f"These inputs have shifted from training: {listing(shifted)}.")
        return sentences + (calibration_remarks(self.scores) if self.beats_chance else [])

    @property
    def remarks(self) -> list[str]:
        """What is needed to read the scores rightly."""
        held, card = self.held, self.card
        if (positive := held.positive) is None:
            return []
        share = np.average(held.truth == positive, weights=held.weights)
        trained = (
            f", and {card.class_shares[positive]:.1%} in training" if card.class_shares else ""
        )
        found = [
            f"The positive class is {listing([held.target.classes[positive]])}, at a cut-off of "
            f"{0.5 if card.cutoff is None else card.cutoff:.3g}. "
            f"It is {share:.1%} of these rows{trained}."
        ]
        if self.prevalence is not None:
            found.append(
                f"The predictive values and the decision curve are at a prevalence of "
                f"{100 * self.prevalence:g}%."
            )
        return found

    def to_record(self) -> dict[str, Any]:
        """As docs/validation.md describes it."""
        target, claim, positive = self.held.target, None, self.held.positive
        if self.card.score:
            lead = self.lead_over_claim
            claim = self.card.score | {"difference": lead and lead.to_record()}
        return {
            "validation_format": FORMAT,
            "verdict": self.verdict,
            "conclusion": "signal" if self.beats_chance else "no signal",
            "source": self.source,
            "task": target.task,
            "n_samples": len(self.held),
            "n_subjects": self.n_subjects,
            "scores": records(self.scores),
            "claimed": claim,
            "positive": None if positive is None else target.classes[positive],
            "cutoff": self.card.cutoff,
            "prevalence": self.prevalence,
            "by": {
                column: {
                    level: {"n_samples": each.n_rows, "scores": records(each.scores)}
                    for level, each in levels.items()
                }
                for column, levels in self.subgroups.items()
            },
            "shift": {name: shift.to_record() for name, shift in self.shifts.items()},
            **curve_records(self.held, self.decisions),
            "notes": self.notes,
            "warnings": self.warnings,
            "model": self.card.to_record(),
        }

    def _scores(self, held: HeldOut) -> Measures:
        target = replace(held.target, values=held.truth)
        found = class_scores(held) if target.classes else {}
        weights = None if (held.weights == 1).all() else held.weights
        data = Dataset(held.outputs, (), target, {}, held.subjects, held.time, weights)
        cutoffs = () if self.card.cutoff is None else (self.card.cutoff,)
        jackknife, scores = Jackknife(data, [np.arange(len(held))], cutoffs), {}
        claimed = [name for name in target.metrics if name == self.card.score.get("metric")]
        for metric in (self.leading, *target.reported, *claimed, self.metric or self.leading):
            if (name := metric_name(metric)) in found:
                scores[name] = found[name]
            elif name not in scores:
                score = jackknife.score(jackknife.scored(metric, [held.outputs]))
                scores[name] = Estimate(score.mean, score.interval)
        return scores | measures(held, self.prevalence)

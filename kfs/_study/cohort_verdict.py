"""Put a frozen model's evidence on a cohort in sentences."""

import numpy as np

from kfs._core.errors import listing
from kfs._evidence.cohort import CohortEvidence
from kfs._evidence.metrics import by_chance
from kfs._study import sentences


def conclusion(evidence: CohortEvidence) -> str:
    return "signal" if evidence.beats_chance or evidence.miscalibration else "no signal"


def verdict(evidence: CohortEvidence) -> list[str]:
    """The first sentence gives the conclusion."""
    own, chance = evidence.scores[evidence.leading], by_chance(evidence.leading)
    against = sentences.against_a_guess(evidence.leading, own.in_full(), chance)
    standing = sentences.standing(evidence.beats_chance)
    standing = "is worse than a guess" if own.interval[1] < chance else standing
    found = [f"On {evidence.source}, the model {standing}: {against}"]
    if off := _miscalibration(evidence):
        follows = f"On {evidence.source}, the predictions follow the target, but {off}"
        found = (
            [*found, f"But {off}"] if evidence.beats_chance else [follows, f"So it has {against}"]
        )
    found += _claim(evidence)
    if shifted := [name for name, shift in evidence.shifts.items() if shift.is_shifted]:
        found.append(f"These inputs have shifted from training: {listing(shifted)}.")
    return found + (sentences.calibration_remarks(evidence.scores) if evidence.beats_chance else [])


def remarks(evidence: CohortEvidence) -> list[str]:
    """Say what is needed to read the scores rightly."""
    held, card = evidence.held, evidence.card
    if (positive := held.positive) is None:
        return []
    share = np.average(held.truth == positive, weights=held.weights)
    trained = f", and {card.class_shares[positive]:.1%} in training" if card.class_shares else ""
    named = sentences.positive_class(held.target.classes[positive], card.cutoff)
    found = [f"{named} It is {share:.1%} of these rows{trained}."]
    if evidence.prevalence is not None:
        found.append(
            "The predictive values and the decision curve are at a prevalence of "
            f"{100 * evidence.prevalence:g}%."
        )
    return found


def _claim(evidence: CohortEvidence) -> list[str]:
    if evidence.repeats_training:
        return [
            "But these are the rows that it was trained on, so that score flatters it and "
            "validates nothing."
        ]
    if not (lead := evidence.lead_over_claim):
        return []
    claim = f"the {evidence.card.claim} that it claimed"
    if evidence.falls_short:
        return [f"It falls short of {claim}, by {-lead.value:.3f}."]
    if lead.interval[0] > 0:
        return [f"It exceeds {claim}, by {lead.value:.3f}."]
    if evidence.miscalibration:
        return []
    return [f"As far as these rows can tell, that agrees with {claim}."]


def _miscalibration(evidence: CohortEvidence) -> str:
    if not (off := evidence.miscalibration):
        return ""
    name, others = off.target, len(evidence.held.target.names) > 1
    subject = f"those of {name!r} are" if others else "they are"
    if off.factor is None:
        wrong = f"{abs(off.offset):.3g} too {'high' if off.offset > 0 else 'low'} on average"
    else:
        times = float(f"{max(off.factor, 1 / off.factor):.2g}")
        wrong = f"{times:,g} times too {'high' if off.factor > 1 else 'low'}"
    subject = subject if not evidence.beats_chance or others else "its predictions are"
    return f"{subject} {wrong} (r = {off.correlation:.2f}). Check the target's units and assay."

"""The verdicts of a study and of a validation share these sentences."""

from kfs._core.errors import listing
from kfs._core.evidence import UNDEFINED, Measures
from kfs._core.targets import Label

MISCALIBRATED = 0.1  # a slope or an intercept nearer to its ideal hardly moves a probability


def standing(beats_chance: bool) -> str:
    return "beats chance" if beats_chance else "can't be told from chance"


def against_a_guess(metric: str, score: str, guess: float) -> str:
    return f"{metric} {score}, against {guess:z.3f} for a guess."


def positive_class(label: Label | None, cutoff: float | None) -> str:
    return f"The positive class is {listing([label])}, at a cut-off of {cutoff or 0.5:.3g}."


def calibration_remarks(measures: Measures) -> list[str]:
    """Speak only where the interval shows that the probabilities are off."""
    found = []
    for name, best, readings in (
        ("slope", 1, ("too extreme", "too cautious")),
        ("intercept", 0, ("too high", "too low")),
    ):
        estimate = measures.get(f"calibration_{name}", UNDEFINED)
        low, high = estimate.interval
        if (high < best or low > best) and abs(estimate.value - best) > MISCALIBRATED:
            reading = readings[low > best]
            found.append(f"The probabilities are {reading}: calibration {name} {estimate}.")
    return found

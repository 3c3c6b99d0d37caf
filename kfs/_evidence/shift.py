"""How each of a model's inputs differs in a new cohort from what it was in training."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kfs._core.card import ModelCard

# A shift counts when it is this large, and also this many standard errors.
LARGE_DIFFERENCE, LARGE_SHARE, LARGE_RATIO, STANDARD_ERRORS = 0.5, 0.2, 2.0, 3


@dataclass(frozen=True)
class Shift:
    """A figure is NaN where it doesn't apply, or where an older model doesn't record training's."""

    training: Mapping[str, Any]  # as in `ModelCard.distributions`
    cohort: Mapping[str, Any]
    standardised_difference: float  # of the means, in training's standard deviations
    sd_ratio: float
    level_distance: float  # the share of the rows that would have to change their level
    outside_range: float  # the share of the values
    is_shifted: bool

    def __str__(self) -> str:
        if np.isfinite(self.standardised_difference):
            return f"{self.standardised_difference:+z.2f} SD"
        return f"{self.level_distance:.0%} of rows" if np.isfinite(self.level_distance) else ""

    @property
    def size(self) -> float:
        """For listing the largest first."""
        return float(np.nansum([abs(self.standardised_difference), 2 * self.level_distance]))

    def to_record(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def named(cls, stored: tuple[str, dict[str, Any]]) -> tuple[str, "Shift"]:
        """Read an input's name and its record, in which NaN is null."""
        name, record = stored
        figures: dict[str, Any] = {k: np.nan if v is None else v for k, v in record.items()}
        return name, cls(**figures)


def shifts(
    card: ModelCard, cohort: Mapping[str, Mapping[str, Any]], outside: Mapping[str, float], n: int
) -> dict[str, Shift]:
    """`cohort` has the distributions of `n` subjects, and `outside` their shares out of range."""
    error = STANDARD_ERRORS * np.sqrt(1 / n + 1 / (card.n_subjects or np.inf))  # at an sd of 1
    found = {}
    for name in card.columns:
        was, now = card.distributions.get(name, {}), cohort[name]
        sd = was.get("sd") or np.nan
        difference = (now.get("mean", np.nan) - was.get("mean", np.nan)) / sd
        ratio = now.get("sd", np.nan) / sd
        shares = np.array(was.get("shares", np.nan))
        distance = float(np.abs(now.get("shares", np.nan) - shares).sum() / 2)
        is_shifted = (
            abs(difference) > max(LARGE_DIFFERENCE, error)
            or max(ratio, 1 / (ratio or 1e-9)) > max(LARGE_RATIO, np.exp(2 * error))
            or distance > max(LARGE_SHARE, error * np.sqrt(shares.size) / 3)
            or abs(now["gaps"] - was.get("gaps", np.nan)) > max(LARGE_SHARE, error / 2)
            or outside.get(name, np.nan) > max(LARGE_SHARE, error / 2)
        )
        beyond = outside.get(name, np.nan)
        found[name] = Shift(was, now, difference, ratio, distance, beyond, bool(is_shifted))
    return found

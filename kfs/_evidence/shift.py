"""Measure how each of a model's inputs differs in a new cohort from what it was in training."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy import stats

from kfs._core.card import ModelCard

# A shift counts when it is large, and so unlikely that few clean batches show one in any input.
LARGE_DIFFERENCE, LARGE_SHARE, LARGE_RATIO, LARGE_FACTOR = 0.5, 0.2, 2.0, 5.0
RARE = 0.03  # below this share, no factor is large
FALSE_ALARMS = 0.02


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
        if abs(self.cohort["gaps"] - self.training.get("gaps", np.nan)) > LARGE_SHARE:
            return f"{self.cohort['gaps']:.0%} gaps"
        if (
            self.is_shifted
            and not 1 / LARGE_RATIO <= self.sd_ratio <= LARGE_RATIO
            and self.sd_ratio >= 0
        ):
            return f"{self.sd_ratio:.3g} times the spread"
        if np.isfinite(self.standardised_difference):
            return f"{self.standardised_difference:+z.2f} SD"
        return f"{self.level_distance:.0%} of rows" if np.isfinite(self.level_distance) else ""

    @property
    def size(self) -> float:
        """Measure the shift, for listing the largest first."""
        moves = [abs(self.standardised_difference), 2 * self.level_distance]
        return float(np.nansum(moves)) + 1e9 * self.is_shifted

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
    level, n_trained = FALSE_ALARMS / max(len(card.columns), 1), card.n_subjects or 10**6
    error = stats.norm.isf(level / 2) * np.sqrt(1 / n + 1 / n_trained)  # at an sd of 1
    found = {}
    for name in card.columns:
        was, now = card.distributions.get(name, {}), cohort[name]
        sd = was.get("sd") or np.nan
        difference = (now.get("mean", np.nan) - was.get("mean", np.nan)) / sd
        ratio = now.get("sd", np.nan) / sd
        shares = np.array(was.get("shares", np.nan))
        distance = float(np.abs(now.get("shares", np.nan) - shares).sum() / 2)
        beyond = outside.get(name, np.nan)
        is_shifted = _shares_differ(was, now, beyond, n_trained, n, level)
        if "below" not in was:  # a model from before format 4 knows only the mean and the spread
            is_shifted |= abs(difference) > max(LARGE_DIFFERENCE, error)
            is_shifted |= max(ratio, 1 / (ratio or 1e-9)) > max(LARGE_RATIO, np.exp(2 * error))
        found[name] = Shift(was, now, difference, ratio, distance, beyond, bool(is_shifted))
    return found


def _shares_differ(
    was: Mapping[str, Any],
    now: Mapping[str, Any],
    beyond: float,
    n_was: int,
    n_now: int,
    level: float,
) -> bool:
    """Apply Fisher's exact test to the gaps, the values out of range, each level and each cut.

    Shares hold for any distribution, where a mean or a spread is at the mercy of a long tail.
    """
    key = "shares" if "shares" in was else "below"
    known = list(zip(was.get(key, ()), now.get(key, ()), strict=False)) * (now["gaps"] < 1)
    shares = np.array([(was.get("gaps", np.nan), now["gaps"]), (0, beyond), *known])
    sizes = np.tile([n_was, n_now], (len(shares), 1)).astype(float)
    sizes[1:] *= 1 - np.nan_to_num(shares[0])
    sizes = sizes.round()
    hits = (shares * sizes).round()
    chances = stats.hypergeom(sizes.sum(axis=1), hits.sum(axis=1), sizes[:, 1])
    p_values = 2 * np.minimum(chances.cdf(hits[:, 1]), chances.sf(hits[:, 1] - 1))
    low, high = np.sort(shares).T
    is_large = (high - low > LARGE_SHARE) | (high > LARGE_FACTOR * low) & (high > RARE)
    is_large |= (1 - low > LARGE_FACTOR * (1 - high)) & (1 - low > RARE)
    return bool((is_large & (p_values < level / np.sqrt(len(shares)))).any())

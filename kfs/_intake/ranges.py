"""Notice new rows that are unlike those a model was trained on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing

MARGIN = 0.5  # far is this share of the range's width beyond either end
FAR_SHARE = 0.1  # of the rows; fewer are outliers, not another scale
ENOUGH_ROWS = 10  # from here on, most rows just outside the range are no accident either
USUAL_GAPS = 0.25
SAMPLED_ROWS = 5000
CUTS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99)
BY_CHANCE = 0.05  # a blank column is accepted if training's gaps would leave it blank this often


class Tally:
    """This gathers the range and the distribution of some columns, a block of rows at a time."""

    def __init__(self, names: Sequence[str], categories: Mapping[str, Sequence[str]]) -> None:
        self._names, self._n_rows = names, 0
        self._levels = {
            place: np.zeros(len(categories[name]))
            for place, name in enumerate(names)
            if name in categories
        }
        self._low, self._high = np.full((2, len(names)), np.nan)
        self._count, self._mean, self._spread = np.zeros((3, len(names)))
        self._sample, self._stride = np.empty((0, len(names))), 1

    def add(self, block: np.ndarray) -> None:
        block, is_known = block.astype(float), ~np.isnan(block)
        self._sample = np.r_[self._sample, block[-self._n_rows % self._stride :: self._stride]]
        while len(self._sample) > SAMPLED_ROWS:
            self._sample, self._stride = self._sample[::2], 2 * self._stride
        self._n_rows += len(block)
        self._low = np.fmin(self._low, np.fmin.reduce(block, initial=np.nan))
        self._high = np.fmax(self._high, np.fmax.reduce(block, initial=np.nan))
        for place, counts in self._levels.items():
            counts += np.bincount(block[is_known[:, place], place].astype(int), None, len(counts))
        # Chan's update, with `hypot` in place of squares, which would overflow past 1e154.
        count = is_known.sum(axis=0)
        mean = np.nansum(block / count.clip(1), axis=0)
        share, step = count / (self._count + count).clip(1), mean - self._mean
        within = np.hypot.reduce(np.where(is_known, block - mean, 0), initial=0)
        self._spread = np.hypot(np.hypot(self._spread, within), step * np.sqrt(self._count * share))
        self._mean, self._count = self._mean + step * share, self._count + count

    def ranges(self) -> dict[str, list[float]]:
        ends = enumerate(zip(self._low.tolist(), self._high.tolist(), strict=True))
        return {
            self._names[place]: [low, high]
            for place, (low, high) in ends
            if low < high and place not in self._levels
        }

    def distributions(self, like: ModelCard | None = None) -> dict[str, dict[str, Any]]:
        """Describe each column as a card does. New rows are counted at the cuts of a card."""
        found: dict[str, dict[str, Any]] = {}
        for place, (name, count) in enumerate(zip(self._names, self._count.tolist(), strict=True)):
            found[name] = {"gaps": 1 - count / max(self._n_rows, 1)}
            if place in self._levels:
                found[name]["shares"] = (self._levels[place] / max(count, 1)).round(6).tolist()
            elif count:
                sd = float(self._spread[place] / np.sqrt(max(count - 1, 1)))
                found[name] |= {"mean": float(self._mean[place]), "sd": sd}
                values = np.sort(self._sample[~np.isnan(self._sample[:, place]), place])
                cuts = like.distributions.get(name, {}).get("cuts") if like else _cuts(values)
                if cuts and len(values):
                    below = (np.searchsorted(values, cuts) / len(values)).round(5).tolist()
                    found[name] |= {"cuts": cuts, "below": below}
        return found


def _cuts(ordered: np.ndarray) -> list[float]:
    """Cut near some quantiles, and halfway between two values, so that rounding moves no row."""
    distinct = np.unique(ordered)
    if len(distinct) < 2:
        return []
    places = np.searchsorted(distinct, np.quantile(ordered, CUTS, method="lower"))
    places = np.unique(places.clip(max=len(distinct) - 2))
    return (distinct[places] / 2 + distinct[places + 1] / 2).tolist()


class RangeWatch:
    """Give it every block of rows, then ask for the warnings."""

    def __init__(self, card: ModelCard) -> None:
        self._card = card
        self._names = [name for name in card.features if name in card.ranges]
        self._places = [place for place, name in enumerate(card.features) if name in card.ranges]
        self._low, self._high = np.reshape([card.ranges[name] for name in self._names], (-1, 2)).T
        self._seen, self._outside, self._far = np.zeros((3, len(self._names)), int)
        self._n_rows, self._is_blank = 0, np.ones(len(card.columns), bool)
        self.n_unmeasured = self._n_sparse = 0
        # Gaps say something only in the columns that training nearly always had.
        gaps = [card.distributions.get(name, {}).get("gaps", 1) for name in card.columns]
        self._is_usual = np.less(gaps, USUAL_GAPS)

    def add(self, inputs: np.ndarray) -> None:
        """`inputs` are rows of the card's features, as the ONNX file takes them."""
        self.add_normalised(self._card.normalised(inputs))

    def add_normalised(self, columns: np.ndarray) -> None:
        """Work like `add`, for rows whose counts are already log counts per million."""
        self._n_rows += len(columns)
        self._is_blank &= np.isnan(columns).all(axis=0)
        is_unmeasured = self._card.is_unmeasured(columns)
        self.n_unmeasured += int(is_unmeasured.sum())
        is_sparse = 2 * (np.isnan(columns) & self._is_usual).sum(axis=1) > len(self._is_usual)
        self._n_sparse += int((is_sparse & ~is_unmeasured).sum())
        values, width = columns[:, self._places], self._high - self._low
        beyond = np.maximum(self._low - values, values - self._high)
        self._seen += (~np.isnan(values)).sum(axis=0)
        self._outside += (beyond > 1e-3 * width).sum(axis=0)
        self._far += (beyond > MARGIN * width).sum(axis=0)

    @property
    def has_blank_column(self) -> bool:
        """Tell whether a column is blank so far. More rows may yet fill it."""
        return bool(self._n_rows and self._is_blank.any())

    def refuse_blank_columns(self, rows: str = "The rows") -> None:
        """A column without a single value is as good as missing, and filling it would hide that."""
        card = self._card
        blank = [
            name
            for name, is_blank in zip(card.columns, self._is_blank, strict=True)
            if is_blank
            and card.distributions.get(name, {}).get("gaps", 0) ** self._n_rows < BY_CHANCE
        ]
        if blank and self._n_rows >= ENOUGH_ROWS:
            unknown = ", or only levels that training never saw" * any(
                name in card.categories for name in blank
            )
            raise InputError(
                f"{rows} lack {len(blank):,} of the {len(card.features):,} columns needed: all "
                f"{self._n_rows:,} are blank in {listing(blank, 20)}{unknown}. Fill in the values."
            )

    def shares_outside(self) -> dict[str, float]:
        return dict(zip(self._names, (self._outside / self._seen.clip(1)).tolist(), strict=True))

    def warnings(self, rows: str = "The rows") -> list[str]:
        sparse = (
            f"{self._n_sparse:,} of the {self._n_rows:,} rows lack more than half of the model's "
            "inputs. Their gaps were filled, so their predictions say less about them."
        )
        return [sparse] * bool(self._n_sparse) + self._far_warning(rows)

    def _far_warning(self, rows: str) -> list[str]:
        is_off = self._far > FAR_SHARE * self._seen
        is_off |= (self._outside > self._seen / 2) & (self._seen >= ENOUGH_ROWS)
        if not is_off.any():
            return []
        names = [name for name, off in zip(self._names, is_off, strict=True) if off]
        low, high = self._card.ranges[names[0]]
        return [
            f"{rows} lie far outside the training range in {listing(names, 10)} "
            f"({names[0]!r} ran from {low:.4g} to {high:.4g}), so the predictions may be wrong. "
            "Check the units, the normalisation and any logarithm."
        ]

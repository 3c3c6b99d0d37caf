"""Noticing new rows that are unlike those a model was trained on."""

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import listing

MARGIN = 0.5  # far is this share of the range's width beyond either end
FAR_SHARE = 0.1  # of the rows; fewer are outliers, not another scale
ENOUGH_ROWS = 10  # from here on, most rows just outside the range are no accident either


class RangeWatch:
    """Give it every block of rows, then ask for the warning."""

    def __init__(self, card: ModelCard) -> None:
        self._card = card
        self._names = [name for name in card.features if name in card.ranges]
        self._places = [place for place, name in enumerate(card.features) if name in card.ranges]
        self._low, self._high = np.reshape([card.ranges[name] for name in self._names], (-1, 2)).T
        self._seen, self._outside, self._far = np.zeros((3, len(self._names)), int)

    def add(self, inputs: np.ndarray) -> None:
        """`inputs` are rows of the card's features, as the ONNX file takes them."""
        self.add_normalised(self._card.normalised(inputs))

    def add_normalised(self, columns: np.ndarray) -> None:
        """Like `add`, for rows whose counts are already log counts per million."""
        values, width = columns[:, self._places], self._high - self._low
        beyond = np.maximum(self._low - values, values - self._high)
        self._seen += (~np.isnan(values)).sum(axis=0)
        self._outside += (beyond > 1e-3 * width).sum(axis=0)
        self._far += (beyond > MARGIN * width).sum(axis=0)

    def warning(self, rows: str = "The rows") -> str | None:
        is_off = self._far > FAR_SHARE * self._seen
        is_off |= (self._outside > self._seen / 2) & (self._seen >= ENOUGH_ROWS)
        if not is_off.any():
            return None
        names = [name for name, off in zip(self._names, is_off, strict=True) if off]
        low, high = self._card.ranges[names[0]]
        return (
            f"{rows} lie far outside the training range in {listing(names, 10)} "
            f"({names[0]!r} ran from {low:.4g} to {high:.4g}), so the predictions may be wrong. "
            "Check the units, the normalisation and any logarithm."
        )

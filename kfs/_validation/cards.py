"""The card that ships with a final model, with what all the training rows say about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.matrix import dense_blocks
from kfs._core.model import Model
from kfs._core.result import Result
from kfs._core.settings import Settings
from kfs._evidence.survival import baseline_hazard
from kfs._validation.cutoff import cutoff_for


def result_cards(
    data: Dataset, settings: Settings, result: Result, reader: dict[str, Any]
) -> list[ModelCard]:
    """Of the result's panel, then of its other panels."""
    cards = cards_for(data, [each.model for each in (result.panel, *result.other_panels)], reader)
    if settings.sensitivity is None:
        return cards
    sizes = [None, *(panel.size for panel in result.other_panels)]
    return [
        replace(card, cutoff=cutoff_for(settings.sensitivity, data, result.folds, size))
        for card, size in zip(cards, sizes, strict=True)
    ]


def cards_for(data: Dataset, models: Sequence[Model], reader: dict[str, Any]) -> list[ModelCard]:
    rows = np.arange(data.n_rows)
    ranges = _ranges(data, rows, np.unique(np.concatenate([model.columns for model in models])))
    cards = []
    for model in models:
        card = ModelCard.of(data, model.columns, reader)
        card = replace(
            card, ranges={name: ranges[name] for name in card.features if name in ranges}
        )
        if hazard := baseline_hazard(data, rows, model):
            card = card.with_hazard(hazard.times, hazard.cumulative)
        cards.append(card)
    return cards


def _ranges(data: Dataset, rows: np.ndarray, columns: np.ndarray) -> dict[str, list[float]]:
    low, high = np.full((2, len(columns)), np.nan)
    for block in dense_blocks(data.X, rows, columns) if len(columns) else ():
        low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
    return {
        data.names[column]: [float(least), float(most)]
        for column, least, most in zip(columns, low, high, strict=True)
        if least < most and data.names[column] not in data.categories
    }

"""Make the card that ships with a final model, from what all the training rows say about it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.matrix import dense_blocks
from kfs._core.model import Model
from kfs._core.result import Result, Score
from kfs._core.settings import Settings
from kfs._crossval.cutoff import cutoff_for
from kfs._evidence.survival import baseline_hazard
from kfs._intake.ranges import Tally


def result_cards(
    data: Dataset, settings: Settings, result: Result, reader: dict[str, Any]
) -> list[ModelCard]:
    """Return the card of the result's panel, then those of its other panels."""
    models = [each.model for each in (result.panel, *result.other_panels)]
    cards = cards_for(data, models, reader, settings.covariates)
    if settings.sensitivity is None:
        return cards
    sizes = [None, *(panel.size for panel in result.other_panels)]
    return [
        replace(card, cutoff=cutoff_for(settings.sensitivity, data, result.folds, size))
        for card, size in zip(cards, sizes, strict=True)
    ]


def with_claim(card: ModelCard, score: Score) -> ModelCard:
    """Return the card with the held-out score that a validation is later compared with."""
    if not np.isfinite(score.mean):
        return card
    interval = list(score.interval) if np.isfinite(score.interval).all() else None
    return replace(card, score={"metric": score.metric, "value": score.mean, "interval": interval})


def cards_for(
    data: Dataset, models: Sequence[Model], reader: dict[str, Any], covariates: Sequence[int] = ()
) -> list[ModelCard]:
    rows = np.arange(data.n_rows)
    columns = np.unique(np.concatenate([model.columns for model in models]))
    tally = Tally([data.names[column] for column in columns], data.categories)
    for block in dense_blocks(data.X, rows, columns) if len(columns) else ():
        tally.add(block)
    ranges, distributions, cards = tally.ranges(), tally.distributions(), []
    n_subjects = data.n_rows if data.groups is None else len(np.unique(data.groups))
    classes = data.target.classes
    counts = np.bincount(data.target.values, data.weights, len(classes)) if classes else np.empty(0)
    for model in models:
        needed = getattr(model, "needs_one_of", None)
        card, names = ModelCard.of(data, model.columns, reader), data.names
        card = replace(
            card,
            ranges={name: ranges[name] for name in card.features if name in ranges},
            n_subjects=n_subjects,
            class_shares=(counts / counts.sum()).tolist(),
            distributions={names[at]: distributions[names[at]] for at in model.columns},
            covariates=[names[column] for column in model.columns if column in covariates],
            needs_one_of=[] if needed is None else [card.features[place] for place in needed],
        )
        if hazard := baseline_hazard(data, rows, model):
            card = card.with_hazard(hazard.times, hazard.cumulative)
        cards.append(card)
    return cards

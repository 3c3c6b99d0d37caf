"""Restore a run's model as a fitted estimator."""

from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.model import Panel
from kfs._core.targets import Classification, Multilabel, Reconstruction, Regression, Survival
from kfs._estimators.base import NeuralSelector
from kfs._estimators.neural import KFSClassifier, KFSRegressor, KFSSurvival
from kfs._estimators.unsupervised import UnsupervisedSelector

_ESTIMATORS: dict[str | None, type[NeuralSelector]] = {
    Classification.task: KFSClassifier,
    Multilabel.task: KFSClassifier,
    Regression.task: KFSRegressor,
    Survival.task: KFSSurvival,
    Reconstruction.task: UnsupervisedSelector,
}


def restored(card: ModelCard, panel: Panel, seed: int, is_linear: bool) -> NeuralSelector:
    """A run names only the columns that it needs, so this one finds a frame's by their names."""
    estimator: Any = _ESTIMATORS[card.task](panel.size, counts=bool(card.counts), random_state=seed)
    estimator.model = "linear" if is_linear else "network"
    known = dict(zip(card.positions, card.features, strict=True))
    known |= {position: name for name, position in card.counts.items()}
    if card.task == Reconstruction.task:
        known |= dict(enumerate(card.targets))
    estimator._names = tuple(known.get(j, f"x{j}") for j in range(card.n_columns))
    estimator._text_columns, estimator._finds_by_name = set(card.categories), True
    estimator.n_features_in_, estimator._flat_target = card.n_columns, len(card.targets) == 1
    if isinstance(estimator, KFSClassifier):
        estimator.classes_ = np.array(card.classes or range(len(card.targets)))
        estimator._label_dtype = np.dtype(int)
    return estimator._hold(panel, card)

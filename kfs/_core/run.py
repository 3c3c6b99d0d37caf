"""A run is a finished study: the result, and all that is needed to describe it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.evidence import Estimate, Evidence, Measures
from kfs._core.model import Panel
from kfs._core.result import Result, Score, Splitting, baseline_limit
from kfs._core.settings import Settings
from kfs._core.spelling import PYTHON, Spelling
from kfs._core.targets import Label, Reconstruction


@dataclass(frozen=True)
class Feature:
    """This is one selected column."""

    name: str
    column: int
    importance: float
    above_noise: bool
    direction: str | None
    q_value: float | None
    folds: float  # how many folds chose it too
    directions: Mapping[str, str]  # for each class or target, if there are several
    block: str | None
    group: str | None
    cost: float | None  # of its whole group, if it has one
    frequency: float | None  # over the stability resamples
    stand_ins: list[tuple[str, float]]  # with their correlations


@dataclass(frozen=True)
class Source:
    """This says where the table came from, and what was understood of it."""

    name: str
    command: str
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)  # column -> why it is no feature
    ids: np.ndarray | None = None
    reader: dict[str, Any] = field(default_factory=dict)  # for the model's card
    image_shape: tuple[int, int] | None = None
    id_name: str = "id"
    spelling: Spelling = PYTHON
    excluded: Collection[str] = ()  # those of `set_aside` that the checks chose


@dataclass(frozen=True)
class Run:
    data: Dataset
    settings: Settings
    result: Result
    evidence: Evidence
    card: ModelCard
    other_cards: list[ModelCard]  # of the result's other panels
    source: Source
    method: str
    method_description: str
    folds: str  # how the rows were split, in words
    splitting: Splitting
    versions: dict[str, str]
    confounders: tuple[str, ...] = ()  # what else predicts the target, in words
    adds_to_confounders: bool = True

    def ranked_names(self, panel: Panel) -> list[str]:
        return [self.data.names[column] for column in panel.model.columns[self._ranked(panel)]]

    def _ranked(self, panel: Panel) -> np.ndarray:
        """The covariates are in the model, but not of the panel."""
        return panel.ranked[~np.isin(panel.model.columns[panel.ranked], self.settings.covariates)]

    @property
    def covariates(self) -> list[str]:
        return [self.data.names[column] for column in self.settings.covariates]

    @property
    def n_candidates(self) -> int:
        return len(self.data.names) - len(self.settings.covariates) - len(self.data.excluded)

    @property
    def positive(self) -> Label | None:
        return None if self.card.positive is None else self.card.classes[self.card.positive]

    @property
    def features(self) -> list[Feature]:
        """Return the panel, most important first."""
        names, groups, panel = self.data.names, self.settings.feature_groups, self.result.panel
        stability, q_values, features = self.result.stability, self.result.q_values, []
        ranked = self._ranked(panel)
        total = panel.importance[ranked].sum()
        for position in ranked:
            column = int(panel.model.columns[position])
            group, effect = groups.of_column[column], self.evidence.effects.get(column)
            stand_ins = stability.stand_ins[column] if stability else []
            q_value = np.nan if q_values is None else float(q_values[column])
            features.append(
                Feature(
                    name=names[column],
                    column=column,
                    importance=float(panel.importance[position] / total),
                    above_noise=bool(self.result.above_noise[position]),
                    direction=effect.direction if effect else None,
                    q_value=None if np.isnan(q_value) else q_value,
                    folds=self.result.folds_choosing(column),
                    directions=effect.by_outcome if effect else {},
                    block=self.data.block_of(column),
                    group=groups.names[group] if groups.names[group] != names[column] else None,
                    cost=None if groups.costs is None else float(groups.costs[group]),
                    frequency=float(stability.frequencies[column]) if stability else None,
                    stand_ins=[(names[other], correlation) for other, correlation in stand_ins],
                )
            )
        return features

    @property
    def is_unsupervised(self) -> bool:
        return isinstance(self.data.target, Reconstruction)

    @property
    def worst_rebuilt(self) -> dict[str, float]:
        """Return every column that varies, with the share of its variance explained, the lowest
        first.
        """
        shares = self.result.explained_by_column()
        order = np.argsort(shares, kind="stable")[: np.count_nonzero(~np.isnan(shares))]
        return {self.data.names[column]: float(shares[column]) for column in order}

    @property
    def baseline_name(self) -> str:
        limit = None if self.is_unsupervised else baseline_limit(self.data)
        return f"the {limit:,} most relevant columns" if limit else "all columns"

    @property
    def all_scores(self) -> Measures:
        """Return the means over the folds, then the measures of all held-out rows together."""
        scores = sorted(self.result.scores, key=lambda s: s.metric != self.evidence.ranking_metric)
        return {s.metric: Estimate(s.mean, s.interval) for s in scores} | self.evidence.measures

    @property
    def leading_score(self) -> Score:
        """Return the score in the one measure that the verdict names."""
        return self.shown_scores[0]

    @property
    def shown_scores(self) -> tuple[Score, ...]:
        by_name = {score.metric: score for score in self.result.scores}
        names = (self.evidence.ranking_metric, self.result.score.metric, *self.data.target.headline)
        return tuple(by_name[name] for name in dict.fromkeys(names))

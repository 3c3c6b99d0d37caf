"""A finished `kfs-train`: the result, and all that is needed to describe it."""

from dataclasses import dataclass, field
from typing import Any

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.model import Panel
from kfs._core.result import Result, Score, baseline_limit
from kfs._core.settings import Settings


@dataclass(frozen=True)
class Feature:
    """One selected column."""

    name: str
    importance: float
    folds: int  # how many folds chose it too
    group: str | None
    cost: float | None  # of its whole group, if it has one
    frequency: float | None  # over the stability resamples
    stand_ins: list[tuple[str, float]]  # with their correlations


@dataclass(frozen=True)
class Run:
    data: Dataset
    settings: Settings
    result: Result
    source: str
    command: str
    folds: str  # how the rows were split, in words
    versions: dict[str, str]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)
    reader: dict[str, Any] = field(default_factory=dict)

    def card(self, panel: Panel) -> ModelCard:
        return ModelCard.of(self.data, panel.model.columns, self.reader)

    def ranked_names(self, panel: Panel) -> list[str]:
        return [self.data.names[column] for column in panel.model.columns[panel.ranked]]

    @property
    def features(self) -> list[Feature]:
        """The panel, most important first."""
        names, groups, panel = self.data.names, self.settings.feature_groups, self.result.panel
        stability, features = self.result.stability, []
        for position in panel.ranked:
            column = int(panel.model.columns[position])
            group = groups.of_column[column]
            stand_ins = stability.stand_ins[column] if stability else []
            features.append(
                Feature(
                    name=names[column],
                    importance=float(panel.importance[position]),
                    folds=self.result.folds_choosing(column),
                    group=groups.names[group] if groups.names[group] != names[column] else None,
                    cost=None if groups.costs is None else float(groups.costs[group]),
                    frequency=float(stability.frequencies[column]) if stability else None,
                    stand_ins=[(names[other], correlation) for other, correlation in stand_ins],
                )
            )
        return features

    @property
    def baseline_name(self) -> str:
        limit = baseline_limit(self.data)
        return f"the {limit:,} most relevant columns" if limit else "all columns"

    @property
    def shown_scores(self) -> tuple[Score, ...]:
        by_name = {score.metric: score for score in self.result.scores}
        names = dict.fromkeys((*self.data.target.headline, self.result.score.metric))
        return tuple(by_name[name] for name in names)

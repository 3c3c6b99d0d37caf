"""These are the models of a fit without a target, with PCA and random columns beside them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kfs._core import recipe
from kfs._core.dataset import Dataset
from kfs._core.matrix import dense_blocks, sample_rows
from kfs._core.model import Model, Panel
from kfs._core.result import ALL_COLUMNS, CHANCE, PANEL, PCA, RANDOM, Fold, SizeScore
from kfs._core.schema import Schema
from kfs._core.settings import Settings
from kfs._encoding.training_set import HELD_CELLS, TrainingSet
from kfs._evidence.metrics import score
from kfs._models.base import Models
from kfs._models.rebuilding import misses
from kfs._models.rebuilding.components import Components, find_components, plain_axes
from kfs._models.rebuilding.decoder import Decoders

Rebuilds = dict[str, misses.Rebuild]


def shared_components(
    training: TrainingSet, settings: Settings, seed: int
) -> tuple[Components, np.ndarray]:
    count = max(recipe.COMPONENTS, settings.size or 0)
    return find_components(training, count, np.random.default_rng(seed))


@dataclass(frozen=True)
class Reconstructions(Models):
    components: Components | None = None  # if the method has found them already

    def panel(self) -> Panel:
        return self.chosen.with_model(self._full_model(self.chosen.columns))

    def curve_panels(self) -> list[Panel]:
        return [each.with_model(self._decoders.linear(each.columns)) for each in self.on_curve]

    def curve(self, data: Dataset, rows: np.ndarray) -> tuple[SizeScore, ...]:
        return self._scores(rows, {})

    def test(self, data: Dataset, rows: np.ndarray, baselines: bool) -> Fold:
        size, scale, rivals = self.chosen.size, self._scale, self._rivals() if baselines else {}
        rebuilds = {PANEL: misses.by_model(self.panel().model, scale)}
        if baselines:
            random = misses.by_model(self._full_model(self._random_columns[size]), scale)
            rebuilds |= rivals[size] | {RANDOM: random}
        found = self._measure(rebuilds, rows)
        outputs = {name: each.by_row for name, each in found.items()}
        outputs |= {CHANCE: outputs[PANEL][:, [1, 1]], ALL_COLUMNS: outputs[PANEL] * [0, 1]}
        curve, by_column = self._scores(rows, rivals), found[PANEL].by_column
        return Fold(size, self.chosen.columns, rows, outputs, curve=curve, by_column=by_column)

    @cached_property
    def _scale(self) -> Schema:
        return misses.scoring_scale(self.training.schema)

    @cached_property
    def _random_columns(self) -> dict[int, np.ndarray]:
        """Return, by size, the columns of as many groups: the required ones, and others by lot."""
        groups, rng = self.settings.feature_groups, np.random.default_rng([self.seed, 1])
        order = rng.permutation(groups.usable(self.training.schema.varying))
        order = order[np.argsort(~groups.required[order], kind="stable")]
        sizes = (each.size for each in (*self.on_curve, self.chosen))
        return {size: np.flatnonzero(np.isin(groups.of_column, order[:size])) for size in sizes}

    @cached_property
    def _decoders(self) -> Decoders:
        own = (each.columns for each in (*self.on_curve, self.chosen))
        columns = np.unique(np.concatenate([*own, *self._random_columns.values()]))
        return Decoders(self.training, columns, np.random.default_rng([self.seed, 2]))

    @cached_property
    def _components(self) -> Components:
        return self.components or shared_components(self.training, self.settings, self.seed)[0]

    def _full_model(self, columns: np.ndarray) -> Model:
        linear, rng = self._decoders.linear(columns), np.random.default_rng([self.seed, 3])
        return self._decoders.with_network(linear, self._components, self.settings, rng)

    def _rivals(self) -> dict[int, Rebuilds]:
        """Return, by size: as many random columns, and as many principal components."""
        widths = {each.size: len(each.columns) for each in (*self.on_curve, self.chosen)}
        scale, rng = self._scale, np.random.default_rng([self.seed, 4])
        axes = plain_axes(self.training, scale, max(widths.values()), rng)
        return {
            size: {
                RANDOM: misses.by_model(self._decoders.linear(self._random_columns[size]), scale),
                PCA: misses.by_projection(axes[:width], scale),
            }
            for size, width in widths.items()
        }

    def _scores(self, rows: np.ndarray, rivals: dict[int, Rebuilds]) -> tuple[SizeScore, ...]:
        """Score every size, on as many of the rows as can be held."""
        data, points = self.training.data, []
        most = max(HELD_CELLS // len(data.names), 100)
        rows = rows[sample_rows(len(rows), most, np.random.default_rng(0))]
        for panel in self.curve_panels():
            rebuilds = {PANEL: misses.by_model(panel.model, self._scale)}
            found = self._measure(rebuilds | rivals.get(panel.size, {}), rows).items()
            scores = {name: score(self.settings.metric, data, rows, m.by_row) for name, m in found}
            own = scores.pop(PANEL)
            points.append(SizeScore(panel.size, panel.cost, own, own, scores))
        return tuple(points)

    def _measure(self, rebuilds: Rebuilds, rows: np.ndarray) -> dict[str, misses.Misses]:
        blocks = dense_blocks(self.training.data.X, rows, self._scale.column)
        return misses.measure(rebuilds, self._scale, blocks)

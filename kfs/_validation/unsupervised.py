"""One fit without a target: the panel, its curve, and PCA and random columns beside them."""

from dataclasses import dataclass, replace

import numpy as np

from kfs._core import recipe
from kfs._core.dataset import Dataset
from kfs._core.matrix import dense_blocks, sample_rows
from kfs._core.model import Model, Panel
from kfs._core.result import ALL_COLUMNS, CHANCE, PANEL, PCA, RANDOM, FitResult
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._encoding.standardise import learn_schema
from kfs._encoding.training_set import HELD_CELLS, TrainingSet
from kfs._evidence.metrics import score
from kfs._readers.cohort import Cohort
from kfs._reconstruction import misses
from kfs._reconstruction.components import Components, find_components, plain_axes
from kfs._reconstruction.decoder import Decoders
from kfs._reconstruction.forward import ForwardSelection
from kfs._reconstruction.regression import ComponentRegression
from kfs._validation.methods import Goal


def reconstruct(
    training: TrainingSet, settings: Settings, goal: Goal, test: np.ndarray | None, seed: int
) -> FitResult:
    """Without `test` rows it returns the models, and with them what the models miss."""
    components, chosen, curve = _select(training, settings, goal, seed)
    result = FitResult() if chosen is None else FitResult(chosen.size, chosen.columns)
    if goal.brief:
        return result
    selections = [*curve, *([chosen] if chosen else [])]
    rng = np.random.default_rng([seed, 1])
    random = _random_columns(training, settings, selections, rng) if goal.baseline else {}
    columns = np.unique(np.concatenate([*(s.columns for s in selections), *random.values()]))
    decoders = Decoders(training, columns, np.random.default_rng([seed, 2]))

    def full_model(columns: np.ndarray) -> Model:
        rng = np.random.default_rng([seed, 3])
        return decoders.with_network(decoders.linear(columns), components, settings, rng)

    panel = chosen.with_model(full_model(chosen.columns)) if chosen else None
    panels = tuple(each.with_model(decoders.linear(each.columns)) for each in curve)
    if test is None:
        return replace(result, chosen=panel, panels=panels)

    scale = misses.scoring_scale(training.schema)
    rivals = {}
    if goal.baseline:
        axes = plain_axes(training, scale, max(len(each.columns) for each in selections), rng)
        rivals = {
            each.size: {
                RANDOM: misses.by_model(decoders.linear(random[each.size]), scale),
                PCA: misses.by_projection(axes[: len(each.columns)], scale),
            }
            for each in selections
        }
    result = _Test(training, settings, test).with_curve(result, panels, rivals)
    if panel is None:
        return result
    rebuilds = {PANEL: misses.by_model(panel.model, scale)} | rivals.get(panel.size, {})
    if goal.baseline:
        rebuilds[RANDOM] = misses.by_model(full_model(random[panel.size]), scale)
    return _Test(training, settings, test).with_outputs(result, rebuilds)


def cohort_misses(model: Model, training: Dataset, cohort: Cohort) -> np.ndarray:
    """By row, over the columns that the cohort has."""
    scale = misses.scoring_scale(learn_schema(training, np.arange(training.n_rows)))
    is_absent = np.isin(cohort.names, cohort.absent)
    blocks = dense_blocks(cohort.X, np.arange(cohort.n_rows), scale.column)
    known = (np.where(is_absent, np.nan, raw) for raw in blocks)
    return misses.measure({PANEL: misses.by_model(model, scale)}, scale, known)[PANEL].by_row


def _select(
    training: TrainingSet, settings: Settings, goal: Goal, seed: int
) -> tuple[Components, Selection | None, list[Selection]]:
    """The components, the panel, and the curve's panels from the largest down."""
    groups, count = settings.feature_groups, max(recipe.COMPONENTS, settings.size or 0)
    components, x = find_components(training, count, np.random.default_rng(seed))
    regression = ComponentRegression(x, components, groups.of_column)
    forward = ForwardSelection(regression, groups, training.schema.varying)
    chosen = forward.select(goal.size, exchanges=True) if goal.size else None
    sizes = [size for size in recipe.CURVE_SIZES if size <= recipe.LARGEST_UNSUPERVISED]
    sizes = np.unique(np.clip([*sizes, settings.size or 1], forward.fewest, forward.most)).tolist()
    curve = [
        chosen if chosen and size == chosen.size else forward.select(size, exchanges=False)
        for size in (reversed(sizes) if goal.curve else ())
    ]
    return components, chosen, curve


def _random_columns(
    training: TrainingSet, settings: Settings, like: list[Selection], rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """By size, the columns of as many groups: the required ones, and others by lot."""
    groups = settings.feature_groups
    order = rng.permutation(groups.usable(training.schema.varying))
    order = order[np.argsort(~groups.required[order], kind="stable")]
    return {s.size: np.flatnonzero(np.isin(groups.of_column, order[: s.size])) for s in like}


@dataclass(frozen=True)
class _Test:
    training: TrainingSet
    settings: Settings
    rows: np.ndarray

    def with_outputs(self, result: FitResult, rebuilds: dict[str, misses.Rebuild]) -> FitResult:
        found = self._measure(rebuilds, self.rows)
        outputs = {name: each.by_row for name, each in found.items()}
        outputs |= {CHANCE: outputs[PANEL][:, [1, 1]], ALL_COLUMNS: outputs[PANEL] * [0, 1]}
        return replace(result, rows=self.rows, outputs=outputs, by_column=found[PANEL].by_column)

    def with_curve(
        self,
        result: FitResult,
        panels: tuple[Panel, ...],
        rivals: dict[int, dict[str, misses.Rebuild]],
    ) -> FitResult:
        """Score every size, on as many of the rows as can be held."""
        data, scale = self.training.data, misses.scoring_scale(self.training.schema)
        most = max(HELD_CELLS // len(data.names), 100)
        rows = self.rows[sample_rows(len(self.rows), most, np.random.default_rng(0))]
        points, others = [], dict[str, tuple[float, ...]]()
        for panel in panels:
            rebuilds = {PANEL: misses.by_model(panel.model, scale)} | rivals.get(panel.size, {})
            found = self._measure(rebuilds, rows).items()
            scores = {name: score(self.settings.metric, data, rows, m.by_row) for name, m in found}
            own = scores.pop(PANEL)
            points.append((panel.size, panel.cost, own, own))
            others = {name: (*others.get(name, ()), value) for name, value in scores.items()}
        return replace(result, curve=tuple(points), other_curves=others)

    def _measure(
        self, rebuilds: dict[str, misses.Rebuild], rows: np.ndarray
    ) -> dict[str, misses.Misses]:
        scale = misses.scoring_scale(self.training.schema)
        blocks = dense_blocks(self.training.data.X, rows, scale.column)
        return misses.measure(rebuilds, scale, blocks)

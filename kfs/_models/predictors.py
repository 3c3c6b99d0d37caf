"""These are the models of a fit that has a target."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Model, Network, Panel
from kfs._core.result import (
    ALL_COLUMNS,
    CHANCE,
    COVARIATES,
    LINEAR,
    PANEL,
    Fold,
    SizeScore,
    baseline_limit,
    sized,
)
from kfs._core.targets import Regression
from kfs._encoding.training_set import HELD_CELLS, row_weights
from kfs._evidence.metrics import deciding_metric, fold_score
from kfs._evidence.survival import baseline_hazard
from kfs._models.base import Models
from kfs._models.baselines import baseline_outputs, chance
from kfs._models.linear_model import fit_linear
from kfs._models.runtime import load_tensorflow


@dataclass(frozen=True)
class Predictors(Models):
    def panel(self) -> Panel:
        columns = self.chosen.columns
        return self.chosen.with_model(self._fit(columns) if len(columns) else self._no_model())

    def curve_panels(self) -> list[Panel]:
        return self._curve_panels

    @cached_property
    def _curve_panels(self) -> list[Panel]:
        models = self._fit_all([each.columns for each in self.on_curve], quick=True)
        return [each.with_model(model) for each, model in zip(self.on_curve, models, strict=True)]

    def curve(self, data: Dataset, rows: np.ndarray) -> tuple[SizeScore, ...]:
        return self._scores(self.curve_panels(), data, rows)

    def test(self, data: Dataset, rows: np.ndarray, baselines: bool) -> Fold:
        training, groups = self.training, self.settings.feature_groups
        panel, on_curve = self.panel(), self.curve_panels()
        columns, models = panel.model.columns, self._other_models(baselines)
        if len(columns):
            models[PANEL] = panel.model
        if self.settings.sensitivity:  # every size that can be exported needs a cut-off of its own
            models |= {sized(each.size): each.model for each in on_curve}
        outputs = {name: each.predict_rows(training.data.X, rows) for name, each in models.items()}
        sizes: dict[str, int] = {}
        if baselines:
            X, required = training.data.X, groups.required_columns
            others, sizes = baseline_outputs(training, X, rows, len(columns), required, self.seed)
            outputs |= others
            outputs.setdefault(PANEL, outputs[CHANCE])  # a panel of no columns can only guess
        hazard = baseline_hazard(training.data, training.rows, panel.model) if baselines else None
        curve = self._scores(on_curve, data, rows)
        return Fold(
            panel.size,
            columns,
            rows,
            outputs,
            self.sparse_rate,
            curve,
            hazard,
            None,
            self._guess,
            sizes,
        )

    @cached_property
    def _guess(self) -> np.ndarray | None:
        return chance(self.training) if self.training.data.target.share_losses else None

    def _other_models(self, baselines: bool) -> dict[str, Model]:
        models = {ALL_COLUMNS: self._fit(self._all_columns())} if baselines else {}
        if baselines and self.settings.covariates:
            models[COVARIATES] = self._fit(np.array(self.settings.covariates))
        if baselines and len(self.chosen.columns) and self.settings.model != "linear":
            models[LINEAR] = fit_linear(
                self.training, self.chosen.columns, self.settings, self.seed
            )
        return models

    def _fit(self, columns: np.ndarray) -> Model:
        return self._fit_all([columns])[0]

    def _fit_all(self, panels: list[np.ndarray], quick: bool = False) -> list[Model]:
        training, settings, seed = self.training, self.settings, self.seed
        if settings.model == "linear" or not panels:
            return [fit_linear(training, columns, settings, seed, quick) for columns in panels]
        load_tensorflow()
        from kfs._models.final_model import fit_models

        return fit_models(training, panels, settings, seed, quick)

    def _no_model(self) -> Model:
        """It stands in the result of a run that selected nothing. It is never asked to predict."""
        target = self.training.data.target
        network = Network((np.zeros((0, target.n_outputs)),), (np.zeros(target.n_outputs),))
        return Model(target.task, self.training.schema.take(np.empty(0, int)), network)

    def _all_columns(self) -> np.ndarray:
        training = self.training
        inputs = np.flatnonzero(training.schema.gain)
        if limit := baseline_limit(training.data):
            inputs = training.screen(inputs, limit)
        return np.unique(training.schema.column[inputs])

    def _scores(
        self, panels: list[Panel], data: Dataset, rows: np.ndarray
    ) -> tuple[SizeScore, ...]:
        """Score every panel from one reading of the test rows, or of as many as fit in memory."""
        if not panels:
            return ()
        settings = self.settings
        columns = np.unique(np.concatenate([panel.model.columns for panel in panels]))
        most = HELD_CELLS // 2 // len(columns) + 1
        rows = rows[sample_rows(len(rows), most, np.random.default_rng(0))]
        raw, points = read(data.X, rows, columns), []
        as_trained = replace(data, weights=np.bincount(rows, row_weights(data, rows, settings)))
        for panel in panels:
            outputs = panel.model.predict(raw[:, np.searchsorted(columns, panel.model.columns)])
            deciding = main = fold_score(settings.metric, data, rows, outputs, self._guess)
            if not settings.metric_is_given:
                metric, outputs = deciding_metric(settings, data), _levelled(data, rows, outputs)
                deciding = fold_score(metric, as_trained, rows, outputs, self._guess)
            weights = main[1], deciding[1]
            points.append(SizeScore(panel.size, panel.cost, main[0], deciding[0], {}, weights))
        return tuple(points)


def _levelled(data: Dataset, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Move predicted numbers to each site's level, so that k is chosen for what tells within it."""
    if data.sites is None or not isinstance(data.target, Regression):
        return outputs
    sites, moved = data.sites.codes[rows], outputs.copy()
    for at in (sites == site for site in np.unique(sites)):
        actual, predicted = np.nanmean(data.target.inliers[rows[at]], 0), outputs[at].mean(axis=0)
        moved[at] = (
            outputs[at] * actual / predicted
            if data.target.link
            else outputs[at] + actual - predicted
        )
    return moved

"""The unit of work: learn on some rows, and predict others."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Panel
from kfs._core.result import CHANCE, PANEL, FitResult, sized
from kfs._core.settings import Settings
from kfs._encoding.training_set import HELD_CELLS, TrainingSet, row_weights
from kfs._evidence.metrics import score
from kfs._evidence.survival import baseline_hazard
from kfs._methods.baselines import baseline_outputs
from kfs._validation.methods import Goal, rank_columns, train_models
from kfs._validation.unsupervised import reconstruct

FINAL = "final"


@dataclass(frozen=True)
class Fit:
    split: str  # names the rows, such as "fold2"
    settings: Settings
    goal: Goal
    train: np.ndarray
    test: np.ndarray | None = None

    @property
    def seed(self) -> int:
        """It follows from the rows' name, so neither the workers nor a resume can change it."""
        entropy = [self.settings.seed, zlib.crc32(self.split.encode())]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])

    @property
    def name(self) -> str:
        """Unique within a run."""
        settings, method = self.settings, str(self.settings.method)
        if method == "fixed":
            method += f"-{settings.penalty}-{settings.alpha!r}"
        size = f"-k{self.goal.size}" if self.goal.size else ""
        return f"{self.split}-{method}{size}{'-all' if self.goal.baseline else ''}"


def perform(fit: Fit, data: Dataset) -> FitResult:
    training = TrainingSet.of(data, fit.train, fit.settings)
    varying = training.schema.varying
    if not len(fit.settings.feature_groups.usable(varying)):
        raise InputError(f"No usable column varies in the training rows of {fit.split}.")
    if fit.settings.method == "forward":
        return reconstruct(training, fit.settings, fit.goal, fit.test, fit.seed)
    if fit.goal.ranking:
        return FitResult(orders=rank_columns(training, fit.settings, fit.seed))
    models, result = train_models(training, fit.settings, fit.goal, fit.seed), FitResult()
    if chosen := models.chosen:
        kept = np.isin(varying, chosen.model.columns).mean() if len(varying) else 1.0
        result = FitResult(chosen.size, chosen.model.columns, sparse_rate=1 - kept)
    if fit.split == FINAL:
        return replace(result, chosen=chosen, panels=tuple(models.curve))
    if fit.test is None:
        return result
    scored = models.others | ({PANEL: chosen.model} if chosen and len(result.columns) else {})
    if fit.settings.sensitivity:  # every size that can be exported needs a cut-off of its own
        scored |= {sized(panel.size): panel.model for panel in models.curve}
    outputs = {name: model.predict_rows(data.X, fit.test) for name, model in scored.items()}
    if fit.goal.baseline and chosen:
        groups, n_columns = fit.settings.feature_groups, len(result.columns)
        required = groups.required[groups.of_column]
        outputs |= baseline_outputs(training, fit.test, n_columns, required, fit.seed)
        outputs.setdefault(PANEL, outputs[CHANCE])  # a panel of no columns can only guess
        result = replace(result, hazard=baseline_hazard(data, training.rows, chosen.model))
    curve = _curve(models.curve, fit.settings, data, fit.test) if models.curve else ()
    return replace(result, rows=fit.test, outputs=outputs, curve=curve)


def _curve(
    panels: list[Panel], settings: Settings, data: Dataset, rows: np.ndarray
) -> tuple[tuple[int, float, float, float], ...]:
    """Score every panel from one reading of the test rows, or of as many as fit in memory."""
    columns = panels[0].model.columns  # the panels are nested
    most = HELD_CELLS // 2 // len(columns) + 1
    rows = rows[sample_rows(len(rows), most, np.random.default_rng(0))]
    raw, points = read(data.X, rows, columns), []
    target, weights = data.target, row_weights(data, rows, settings)
    proper = target.metrics[target.proper_metric]
    for panel in panels:
        outputs = panel.model.predict(raw[:, np.searchsorted(columns, panel.model.columns)])
        deciding = main = score(settings.metric, data, rows, outputs)
        if not settings.metric_is_given and weights.any():
            deciding = float(proper(target.values[rows], outputs, weights))
        points.append((panel.size, panel.cost, main, deciding))
    return tuple(points)

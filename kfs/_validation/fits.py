"""The unit of work: learn on some rows, and score on others."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Model, Panel, SelectionPath
from kfs._core.result import Outcome
from kfs._core.settings import Goal, Metric, Settings
from kfs._encoding.training_set import HELD_CELLS, Problem
from kfs._validation.metrics import all_scores, score

Solver = Callable[[Problem, Settings, Goal, int], SelectionPath]
PLOTTED_ROWS = 400


@dataclass(frozen=True)
class Task:
    split: str  # names the rows, such as "fold2"
    settings: Settings
    goal: Goal
    train: np.ndarray
    test: np.ndarray | None = None

    @property
    def seed(self) -> int:
        """It follows from the task alone, so neither the workers nor a resume can change it."""
        entropy = [self.settings.seed, zlib.crc32(self.split.encode())]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])

    @property
    def name(self) -> str:
        """Unique within a run."""
        settings = self.settings
        arm = f"-{settings.penalty}-{settings.alpha!r}" if settings.method == "fixed" else ""
        size = f"-k{self.goal.size}" if self.goal.size else ""
        return f"{self.split}{arm}{size}{'-all' if self.goal.baseline else ''}"


def perform(task: Task, data: Dataset, solver: Solver) -> Outcome:
    problem = Problem.of(data, task.train, task.settings)
    varying = problem.schema.varying
    if not len(task.settings.units.candidates(varying)):
        raise InputError(f"No usable column varies in the training rows of {task.split}.")
    path, outcome = solver(problem, task.settings, task.goal, task.seed), Outcome()
    if chosen := path.chosen:
        outcome = Outcome(
            size=chosen.size,
            columns=chosen.model.columns,
            n_parameters=chosen.model.network.n_parameters,
            sparse_rate=1 - np.isin(varying, chosen.model.columns).mean() if len(varying) else 0.0,
        )
    if task.test is not None:
        return _scored(outcome, path, task, data, task.test)
    return replace(outcome, chosen=chosen, panels=path.curve) if task.split == "final" else outcome


def _scored(
    outcome: Outcome, path: SelectionPath, task: Task, data: Dataset, rows: np.ndarray
) -> Outcome:
    metric, target = task.settings.metric, data.target

    def score_of(model: Model | None) -> float:
        if model is None:
            return np.nan
        return score(metric, target, rows, model.predict_rows(data.X, rows), data.weights)

    outcome = replace(
        outcome,
        curve=_curve(path.curve, metric, data, rows) if path.curve else (),
        baseline_score=score_of(path.baseline),
        unpruned_score=score_of(path.unpruned),
    )
    if path.chosen is None:
        return outcome
    outputs = path.chosen.model.predict_rows(data.X, rows)
    outcome = replace(outcome, scores=all_scores(metric, target, rows, outputs, data.weights))
    if target.task == "classification":
        n = len(target.classes)
        cells = np.bincount(target.values[rows] * n + outputs.argmax(axis=1), minlength=n * n)
        return replace(outcome, confusion=cells.reshape(n, n))
    shown = sample_rows(len(rows), PLOTTED_ROWS, np.random.default_rng(0))
    return replace(outcome, predicted=outputs[shown], actual=target.values[rows[shown]])


def _curve(
    panels: tuple[Panel, ...], metric: Metric, data: Dataset, rows: np.ndarray
) -> tuple[tuple[int, float, float], ...]:
    """Score every panel from one reading of the test rows, or of as many as fit in memory."""
    columns = panels[0].model.columns  # the panels are nested
    rows = rows[
        sample_rows(len(rows), HELD_CELLS // 2 // len(columns) + 1, np.random.default_rng(0))
    ]
    raw, points = read(data.X, rows, columns), []
    for panel in panels:
        outputs = panel.model.predict(raw[:, np.searchsorted(columns, panel.model.columns)])
        points.append(
            (panel.size, panel.cost, score(metric, data.target, rows, outputs, data.weights))
        )
    return tuple(points)

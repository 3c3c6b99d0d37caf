"""Conduct a study, for the command and for Python alike: cross-validate, then gather evidence."""

import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from kfs._checks.confounders import confounder_outputs, find_confounders
from kfs._core.dataset import Dataset
from kfs._core.equation import equation
from kfs._core.errors import listing
from kfs._core.prediction_intervals import residual_quantiles
from kfs._core.result import CONFOUNDERS, PANEL, Result
from kfs._core.run import Run, Source
from kfs._core.spelling import Spelling
from kfs._crossval import stability
from kfs._crossval.cards import result_cards, with_claim
from kfs._crossval.compare import ALPHA_GRID, compare
from kfs._crossval.discoveries import HALVES, run_at_level
from kfs._crossval.fits import Workers
from kfs._crossval.problem import Problem
from kfs._crossval.runner import Progress, Runner
from kfs._crossval.search import Search
from kfs._crossval.workers import joblib_workers, scheduler_workers
from kfs._evidence.cohort import CohortEvidence
from kfs._evidence.evidence import gather_evidence
from kfs._intake.load import Loaded
from kfs._store import checkpoints
from kfs._store.checkpoints import Checkpoints, Identity
from kfs._store.ownership import COEFFICIENTS, FEATURES, PREDICTIONS
from kfs._store.run_folder import Contents
from kfs._study.advice import advice
from kfs._study.outside import with_test_scores
from kfs._study.predictions import held_out_predictions
from kfs._study.record import features_table, record_of
from kfs._study.study import Study
from kfs._study.validation_rows import Scorable


@dataclass(frozen=True)
class Extras:
    """Hold what a study can do beyond the usual."""

    alphas: tuple[float, ...] = ()  # to choose from, at a fixed strength
    compare: bool = False
    stability: int | None = None  # the number of halves
    cohort: Scorable | None = None


@dataclass(frozen=True)
class Execution:
    """This says where the work is done and kept. None of it changes the result."""

    identity: Identity
    folder: Path | None
    overwrite: bool
    n_jobs: int | None
    scheduler: str | None
    progress: Progress
    warn: Callable[[str], None]
    begin: Callable[[], None] = lambda: None  # once nothing more can be refused

    def workers(self, data: Dataset) -> AbstractContextManager[Workers]:
        if self.scheduler is None:
            return joblib_workers(data, self.n_jobs)
        return scheduler_workers(data, self.scheduler, self.warn)

    def store(self) -> AbstractContextManager[Checkpoints | None]:
        if self.folder is None:
            return nullcontext()
        return checkpoints.claim(self.folder, self.identity, self.overwrite, self.warn)


def conduct(problem: Problem, source: Source, extras: Extras, execution: Execution) -> Study:
    with execution.workers(problem.data) as workers, execution.store() as store:
        execution.begin()
        search = problem.search(Runner(workers, store, execution.progress))
        run, test = _with_evidence(problem, source, _cross_validate(search, extras), extras.cohort)
        for warning in run.result.warnings:
            execution.warn(warning)
        study = Study(_contents(run, test), execution.identity)
        if execution.folder is not None:
            study._write(execution.folder)
    return study


def source_of(loaded: Loaded, name: str, command: str, spelling: Spelling) -> Source:
    ids, id_name = loaded.ids, loaded.reader.get("id") or "id"
    if ids is None and len(loaded.rows):  # rows keep their numbers when others are left out
        ids, id_name = loaded.rows + 1, "row"
    return Source(
        name,
        command,
        loaded.notes,
        loaded.warnings,
        loaded.set_aside,
        ids,
        loaded.reader,
        loaded.image_shape,
        id_name,
        spelling,
    )


def described(problem: Problem, source: Source) -> Source:
    """Return the source's account, with what the checks and the target add to it."""
    names = np.arange(1, problem.data.n_rows + 1) if source.ids is None else source.ids
    notes = [*source.notes, *problem.data.target.family_notes(names)]
    set_aside = source.set_aside | problem.excluded
    return replace(source, notes=notes, set_aside=set_aside, excluded=tuple(problem.excluded))


def _cross_validate(search: Search, extras: Extras) -> Result:
    settings = search.settings
    if extras.compare:
        result = compare(search, extras.alphas or ALPHA_GRID)
    elif settings.fdr:
        result = run_at_level(search, settings.fdr, extras.stability or HALVES)
    else:
        is_unpenalised = settings.penalty == "none" and search.method.has_strength
        result = search.run([0.0] if is_unpenalised else extras.alphas)
    if extras.stability and result.panel.size:
        alpha = settings.alpha if result.alpha is None else result.alpha
        choice = search.given._replace(size=result.panel.size, alpha=alpha)
        halves = stability.resample(search, choice, extras.stability)
        found = stability.summarise(halves, search, result.panel.model.columns)
        result = replace(result, stability=found)
    return result


def _with_evidence(
    problem: Problem, source: Source, result: Result, cohort: Scorable | None
) -> tuple[Run, CohortEvidence | None]:
    data, settings = problem.data, problem.settings
    result, confounders, adds = _with_confounders(problem, result)
    card, *other_cards = result_cards(data, settings, result, source.reader)
    result, evidence = gather_evidence(data, settings, result, card)
    result = replace(result, warnings=(*advice(settings, result, evidence.held), *result.warnings))
    claim = next(score for score in result.scores if score.metric == evidence.ranking_metric)
    card, by_size = with_claim(card, claim), {point.size: point.score for point in result.curve}
    card = replace(card, residuals=residual_quantiles(evidence.held))
    other_cards = [
        with_claim(other, by_size[panel.size]) if panel.size in by_size else other
        for other, panel in zip(other_cards, result.other_panels, strict=True)
    ]
    result, test = with_test_scores(result, card, problem, cohort) if cohort else (result, None)
    run = Run(
        data,
        settings,
        result,
        evidence,
        card,
        other_cards,
        replace(source, warnings=[*source.warnings, *result.warnings]),
        method=problem.method.name,
        method_description=_how_chosen(problem, result),
        folds=problem.folds.describe(data),
        splitting=problem.splitting,
        versions=_versions(),
        confounders=confounders,
        adds_to_confounders=adds,
    )
    return run, test


def _how_chosen(problem: Problem, result: Result) -> str:
    settings, columns = problem.settings, result.panel.model.columns
    columns = np.setdiff1d(columns, settings.covariates)
    kept = [
        problem.data.names[at] for at in columns if settings.feature_groups.required_columns[at]
    ]
    if kept and len(kept) == len(columns):
        return "The columns were named in advance, and none was selected from the data."
    chosen = settings if result.alpha is None else replace(settings, alpha=result.alpha)
    return problem.method.describe(chosen) + f" Named in advance: {listing(kept, 30)}." * bool(kept)


def _with_confounders(problem: Problem, result: Result) -> tuple[Result, tuple[str, ...], bool]:
    """Return the result with their baseline, their names, and whether the panel adds to them."""
    data, covariates = problem.data, problem.settings.covariates
    inputs = problem.confounders | find_confounders(data, covariates)
    if not (inputs or (covariates and data.target.values.size)):
        return result, (), True
    own = [fold.outputs[PANEL] for fold in result.folds]
    found = confounder_outputs(data, inputs, problem.folds.outer(data), own, covariates)
    if not inputs:  # the covariates have a baseline of their own
        return result, (), found.adds
    folds = tuple(
        replace(fold, outputs=fold.outputs | {CONFOUNDERS: outputs})
        for fold, outputs in zip(result.folds, found.outputs, strict=True)
    )
    names = tuple(repr(name) if name in data.annotations else name for name in inputs)
    return replace(result, folds=folds), names, found.adds


def _contents(run: Run, test: CohortEvidence | None) -> Contents:
    is_linear = run.settings.model == "linear"
    others = zip(run.other_cards, run.result.other_panels, strict=True)
    record, features = record_of(run, test), features_table(run)
    predictions = held_out_predictions(run)
    terms = equation(run.result.panel.model, run.card) if is_linear and run.card.features else None
    tables = {FEATURES: features, PREDICTIONS: predictions, COEFFICIENTS: terms}
    # With these, a table that was cut off can be told from a whole one.
    record["table_rows"] = {name: len(each) for name, each in tables.items() if each is not None}

    drawn = _Drawn(run, record, test)
    return Contents(
        record,
        run.card,
        run.result.panel if run.card.features else None,
        [(card, panel) for card, panel in others if panel.size != run.result.panel.size],
        features,
        predictions,
        terms,
        drawn.report,
        drawn.figures,
    )


@dataclass
class _Drawn:
    """It draws a run's report and figures when they are first needed, which loads matplotlib."""

    run: Run
    record: dict[str, Any]
    test: CohortEvidence | None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return _Drawn, (self.run, self.record, self.test)  # drawings can't be pickled

    @cached_property
    def _figures(self) -> Any:
        from kfs._report.page import Figures

        return Figures.of(self.run, self.test)

    def figures(self) -> dict[str, Any]:
        return self._figures.by_name()

    def report(self) -> str:
        from kfs._report.page import render

        return render(self.run, self.record, self.test, self._figures)


def _versions() -> dict[str, str]:
    packages = ("kfs", "tensorflow", "keras", "scikit-learn", "numpy")
    return {name: version(name) for name in packages} | {"python": platform.python_version()}

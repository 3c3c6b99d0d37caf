"""Score the final model on the cohort of `kfs-train --test`."""

from dataclasses import replace

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.counts import as_counts
from kfs._core.errors import InputError, listing
from kfs._core.evidence import Baseline
from kfs._core.held_out import HeldOut
from kfs._core.matrix import dense_blocks
from kfs._core.model import Model
from kfs._core.result import BASELINES, LINEAR, PANEL, Result, Score
from kfs._core.targets import Reconstruction
from kfs._crossval.problem import Problem
from kfs._encoding.standardise import learn_schema
from kfs._encoding.training_set import TrainingSet
from kfs._evidence.cohort import CohortEvidence, jackknife_of
from kfs._evidence.jackknife import Jackknife, Scored
from kfs._evidence.metrics import metric_name
from kfs._intake.cohort import Cohort
from kfs._models.baselines import baseline_outputs
from kfs._models.linear_model import fit_linear
from kfs._models.rebuilding import misses
from kfs._study.validation import validate_test
from kfs._study.validation_rows import Scorable, scorable


def checked_cohort(cohort: Cohort, problem: Problem) -> Scorable:
    """Refuse what can be refused before any training."""
    data = problem.data
    if data.counted:
        if lacking := [name for name in np.take(data.names, data.counted) if name in cohort.absent]:
            raise InputError(
                f"Under --counts a row's total needs every column, and {cohort.source} lacks "
                f"{listing(lacking)}. Add them, or export the model and use kfs-validate."
            )
        cohort = as_counts(cohort, (*problem.settings.covariates, *data.excluded))
    cohort.require_candidates(data)
    return scorable(cohort, data)


def with_test_scores(
    result: Result, card: ModelCard, problem: Problem, test: Scorable
) -> tuple[Result, CohortEvidence | None]:
    """The evidence is None unless there is a model with a target."""
    model, warnings, found = result.panel.model, [*test.cohort.warnings, *test.warnings], None
    if not card.features:
        scores = {}
        warnings.append(f"No column was selected, so {test.cohort.source} can't be scored.")
    elif isinstance(problem.data.target, Reconstruction):
        scores = {card.score["metric"]: _variance_explained(model, problem, test)}
    else:
        settings = problem.settings
        found, rows = validate_test(card, model, test, settings.metric, settings.prevalence)
        found = replace(found, baselines=_baselines(problem, model, test.cohort, rows, found.held))
        scores = {name: Score(name, (e.value,), e.interval) for name, e in found.scores.items()}
        warnings = found.warnings
    return replace(result, test_scores=scores, warnings=(*result.warnings, *warnings)), found


def _baselines(
    problem: Problem, model: Model, cohort: Cohort, rows: np.ndarray, held: HeldOut
) -> dict[str, Baseline]:
    """Train the baselines on every training row, and compare them with the panel on the cohort."""
    data, settings = problem.data, problem.settings
    training = TrainingSet.of(data, np.arange(data.n_rows), settings)
    kept = settings.feature_groups.required_columns
    outputs, _ = baseline_outputs(training, cohort.X, rows, len(model.columns), kept, settings.seed)
    if settings.model != "linear":
        outputs[LINEAR] = fit_linear(training, model.columns, settings).predict_rows(cohort.X, rows)
    jackknife = jackknife_of(held)
    metrics = {metric_name(each): each for each in (settings.metric, held.target.ranking_metric)}

    def scored(predicted: np.ndarray) -> dict[str, Scored]:
        return {name: jackknife.scored(metric, [predicted]) for name, metric in metrics.items()}

    own = scored(held.outputs)
    return {n: jackknife.compare(own, scored(outputs[n])) for n in BASELINES if n in outputs}


def _variance_explained(model: Model, problem: Problem, test: Scorable) -> Score:
    scale = misses.scoring_scale(learn_schema(problem.data, np.arange(problem.data.n_rows)))
    blocks = dense_blocks(test.cohort.X, test.rows, scale.column)
    found = misses.measure({PANEL: misses.by_model(model, scale)}, scale, blocks)[PANEL]
    jackknife = Jackknife(test.cohort, [test.rows])
    return jackknife.score(jackknife.scored(problem.settings.metric, [found.by_row]))

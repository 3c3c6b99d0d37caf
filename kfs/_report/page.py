"""The report of a run."""

from collections.abc import Mapping
from typing import Any

from kfs._core.equation import equation
from kfs._core.run import Run
from kfs._evidence.cohort import CohortEvidence
from kfs._evidence.curves import decision_curve
from kfs._report import selection_figures
from kfs._report.effect_figures import effect_figures
from kfs._report.outcome_figures import outcome_figures
from kfs._report.pages import cohort_figures, fill
from kfs._report.threshold_figures import decision_figure


def render(run: Run, record: Mapping[str, Any], test: CohortEvidence | None) -> str:
    """The sentences are those of the `record`, so that the report and the summary agree."""
    result, has_model = run.result, bool(run.card.features)
    is_linear = has_model and run.settings.model == "linear"
    return fill(
        "page.html",
        run=run,
        data=run.data,
        settings=run.settings,
        result=result,
        features=run.features,
        evidence=run.evidence,
        record=record,
        figures=_held_out_figures(run) if has_model else {},
        effects=effect_figures(run),
        pixels=selection_figures.pixel_map(run, run.source.image_shape) if has_model else None,
        sizes=_size_figures(run) if result.curve else {},
        panels={panel.size: run.ranked_names(panel) for panel in result.other_panels},
        equation=equation(result.panel.model, run.card) if is_linear else None,
        test=test,
        test_figures=cohort_figures(test) if test else {},
    )


def _held_out_figures(run: Run) -> dict[str, str]:
    if run.is_unsupervised:
        return {"Every column": selection_figures.rebuilt_columns(run)}
    held = run.evidence.held
    decisions = decision_curve(held, run.settings.prevalence)
    return outcome_figures(held.target, held) | decision_figure(decisions)


def _size_figures(run: Run) -> dict[str, str]:
    figures = {"Score against size": selection_figures.score_curve(run)}
    if run.result.choice and not run.is_unsupervised:
        figures["The curve that chose k"] = selection_figures.deciding_curve(run)
    if run.settings.feature_groups.costs is not None:
        figures["Score against cost"] = selection_figures.score_curve(run, against_cost=True)
    return figures | {"The path of the selected columns": selection_figures.path(run)}

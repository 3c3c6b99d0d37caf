"""Render the report of a run."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from kfs._core.equation import equation
from kfs._core.result import CHANCE
from kfs._core.run import Run
from kfs._evidence.cohort import CohortEvidence
from kfs._evidence.curves import decision_curve
from kfs._report import selection_figures
from kfs._report.drawing import Drawing
from kfs._report.effect_figures import effect_figures
from kfs._report.outcome_figures import outcome_figures
from kfs._report.pages import cohort_figures, fill
from kfs._report.threshold_figures import Compared, decision_figure, probability_figures


class Figures(NamedTuple):
    """These are a run's figures by their titles, in the report's sections."""

    held_out: dict[str, Drawing]
    sites: dict[str, Drawing]
    test: dict[str, Drawing]
    effects: dict[str, Drawing]
    pixels: dict[str, Drawing]
    sizes: dict[str, Drawing]

    @classmethod
    def of(cls, run: Run, test: CohortEvidence | None) -> "Figures":
        has_model, sites = bool(run.card.features), run.evidence.sites
        pixels = selection_figures.pixel_map(run, run.source.image_shape) if has_model else None
        return cls(
            _held_out_figures(run) if has_model else {},
            {"Each site": selection_figures.forest_plot(sites, run.evidence.ranking_metric)}
            if sites
            else {},
            cohort_figures(test) if test else {},
            effect_figures(run),
            {"Selected pixels": pixels} if pixels else {},
            _size_figures(run) if run.result.curve else {},
        )

    def by_name(self) -> dict[str, Drawing]:
        """Give each a name that any file system takes, whatever the columns are called."""
        found: dict[str, Drawing] = {}
        for section, figures in self._asdict().items():
            prefix = {"test": "test ", "effects": "effect of "}.get(section, "")
            for title, drawing in figures.items():
                name = "_".join(re.findall("[a-z0-9]+", f"{prefix}{title}".lower()))[:60]
                found[f"{name}_{len(found)}" if name in found else name] = drawing
        return found


def render(
    run: Run, record: Mapping[str, Any], test: CohortEvidence | None, figures: Figures
) -> str:
    """The sentences are those of the `record`, so that the report and the summary agree."""
    result = run.result
    is_linear = bool(run.card.features) and run.settings.model == "linear"
    return fill(
        "page.html",
        run=run,
        data=run.data,
        settings=run.settings,
        result=result,
        features=run.features,
        evidence=run.evidence,
        record=record,
        figures=figures,
        panels={panel.size: run.ranked_names(panel) for panel in result.other_panels},
        equation=equation(result.panel.model, run.card) if is_linear else None,
        test=test,
    )


def _held_out_figures(run: Run) -> dict[str, Drawing]:
    if run.is_unsupervised:
        return {"Every column": selection_figures.rebuilt_columns(run)}
    held = run.evidence.held
    figures = outcome_figures(held.target, held)
    if held.positive is not None:
        scores = {
            name: each.scores["roc_auc"].mean
            for name, each in run.evidence.baselines.items()
            if name != CHANCE
        }
        best = max(scores, key=scores.__getitem__)
        compared = Compared(
            run.leading_score.mean, best, scores[best], run.result.held_out(best)[1]
        )
        figures |= probability_figures(held, [run.positive], compared)
    return figures | decision_figure(decision_curve(held, run.settings.prevalence))


def _size_figures(run: Run) -> dict[str, Drawing]:
    figures = {"Score against size": selection_figures.score_curve(run)}
    if run.result.choice and not run.is_unsupervised:
        figures["The curve that chose k"] = selection_figures.deciding_curve(run)
    if run.settings.feature_groups.costs is not None:
        figures["Score against cost"] = selection_figures.score_curve(run, against_cost=True)
    return figures | {"The path of the selected columns": selection_figures.path(run)}

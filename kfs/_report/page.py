"""Fills the page's template."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from kfs._core.run import Run
from kfs._core.verdict import conclusion, remarks, verdict
from kfs._report import selection_figures
from kfs._report.effect_figures import effect_figures
from kfs._report.error_figures import error_figures


def render(run: Run) -> str:
    result, sizes = run.result, {}
    if result.curve:
        sizes["Score against size"] = selection_figures.score_curve(run)
        if run.settings.feature_groups.costs is not None:
            sizes["Score against cost"] = selection_figures.score_curve(run, against_cost=True)
        sizes["The path of the selected columns"] = selection_figures.path(run)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        run=run,
        data=run.data,
        settings=run.settings,
        result=result,
        features=run.features,
        evidence=run.evidence,
        conclusion=conclusion(run),
        verdict=verdict(run),
        remarks=remarks(run),
        errors=error_figures(run.data.target, run) if run.card.features else {},
        effects=effect_figures(run),
        pixels=selection_figures.pixel_map(run, run.source.image_shape)
        if run.card.features
        else None,
        sizes=sizes,
        panels={panel.size: run.ranked_names(panel) for panel in result.other_panels},
    )

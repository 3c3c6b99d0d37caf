"""Fills the page's template."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from kfs._core.run import Run
from kfs._report import selection_figures
from kfs._report.error_figures import error_figures


def render(run: Run, image_shape: tuple[int, int] | None = None) -> str:
    result, figures = run.result, {}
    if result.curve:
        figures["Score against size"] = selection_figures.score_curve(run)
        if run.settings.feature_groups.costs is not None:
            figures["Score against cost"] = selection_figures.score_curve(run, against_cost=True)
        figures["The path of the selected columns"] = selection_figures.path(run)
    figures |= error_figures(run.data.target, result)
    if pixels := selection_figures.pixel_map(run, image_shape):
        figures["Selected pixels"] = pixels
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
        figures=figures,
        panels={panel.size: run.ranked_names(panel) for panel in result.other_panels},
    )

"""Render what the reports share, and a validation's own report."""

import math
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kfs._evidence.cohort import CohortEvidence
from kfs._report.drawing import Drawing
from kfs._report.outcome_figures import outcome_figures
from kfs._report.threshold_figures import decision_figure

_MEANINGS = {
    "roc_auc": "How often a positive row is ranked above a negative one",
    "accuracy": "Share of the rows that are predicted rightly",
    "balanced_accuracy": "The same, with every class counting equally",
    "sensitivity": "Share of the positive rows that are found",
    "specificity": "Share of the negative rows that are cleared",
    "ppv": "Positive predictive value: share of the positive calls that are right",
    "npv": "Negative predictive value: share of the negative calls that are right",
    "brier": "Mean squared error of the probabilities",
    "calibration_slope": "1 is ideal. Below it, probabilities are too extreme",
    "calibration_intercept": "0 is ideal. Below it, probabilities are too high",
    "r2": "Share of the variance that is explained",
    "robust_r2": "The same, with far values counting less",
    "explained_log_variance": "Share of the variance of the logarithm that is explained",
    "d2_poisson": "Share of the Poisson deviance that is explained",
    "rmse": "Root mean squared error, in the target's units",
    "mae": "Mean absolute error, in the target's units",
    "concordance": "How often the earlier of two events had the higher risk",
    "auc_at": "AUC for an event by that time, weighted for censoring",
    "brier_at": "Mean squared error of the probability by that time, weighted for censoring",
}


def fill(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"meaning": _meaning, "zip": zip}
    environment.filters["to_precision_of"] = _to_precision_of
    environment.tests["known"] = math.isfinite
    return environment.get_template(template).render(values)


def in_frame(page: str) -> str:
    """Frame the page for a notebook, whose whole style would otherwise become the report's."""
    quoted = page.replace("&", "&amp;").replace('"', "&quot;")
    return f'<iframe sandbox srcdoc="{quoted}" style="width:100%;height:50rem;border:0"></iframe>'


def render_validation(evidence: CohortEvidence, record: dict[str, Any]) -> str:
    return fill(
        "validation.html", evidence=evidence, record=record, figures=cohort_figures(evidence)
    )


def cohort_figures(evidence: CohortEvidence) -> dict[str, Drawing]:
    held = evidence.held
    return outcome_figures(held.target, held) | decision_figure(evidence.decisions)


def _meaning(name: str) -> str:
    """A name may end in a target's name, or in a time."""
    starts = [key for key in _MEANINGS if name == key or name.startswith(f"{key}_")]
    return _MEANINGS[max(starts, key=len)] if starts else ""


def _to_precision_of(value: float, spread: float) -> str:
    if not 1e-4 < spread < 1e9:
        return f"{value:.4g}"
    return f"{value:z,.{max(2 - math.floor(math.log10(spread) + 0.3), 0)}f}"

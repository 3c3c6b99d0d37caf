"""Write out a linear model's equation, in the columns' own units."""

import numpy as np
import pandas as pd

from kfs._core.card import ModelCard
from kfs._core.model import Model
from kfs._core.schema import NUMERIC
from kfs._core.targets import KINDS, Survival

INTERCEPT = "intercept"


def coefficients(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Return `coef_` and `intercept_`, with a row for each outcome and a column for each term.

    A term is a column of numbers, or a level of a text column. Two classes have one outcome: the
    second. Grades share one row of coefficients, and have an intercept for each but the lowest.
    """
    schema, (kernel,), (bias,) = model.schema, model.network.kernels, model.network.biases
    slopes = schema.gain[:, None] * kernel
    intercepts = bias - schema.mean @ slopes
    # A text column's most frequent level is the reference, if its levels cover every row.
    for position in np.unique(schema.source[schema.level >= 0]):
        levels = np.flatnonzero(schema.source == position)
        if np.isclose(schema.mean[levels].sum(), 1):
            reference = slopes[levels[schema.mean[levels].argmax()]].copy()
            slopes[levels], intercepts = slopes[levels] - reference, intercepts + reference
    if model.grades:
        return slopes[:, :1].T, intercepts
    if KINDS[model.task].activation == "softmax" and len(bias) == 2:
        return np.diff(slopes).T, np.diff(intercepts)
    return slopes.T, intercepts


def equation(model: Model, card: ModelCard) -> pd.DataFrame:
    """Return the table of coefficients.csv.

    It has an `outcome` column if there are several equations.
    """
    slopes, intercepts = coefficients(model)
    outcomes = [str(outcome) for outcome in card.classes or card.targets]
    if len(card.classes) == 2 and (card.positive == 0) != (model.grades == (1, 0)):
        slopes, intercepts = -slopes, -intercepts
    if model.grades:
        thresholds = [f"{outcomes[grade]} or higher" for grade in model.grades[1:]]
        parts = [_intercept(*pair) for pair in zip(intercepts, thresholds, strict=True)]
        parts.append(_terms(model, card, slopes[0], ""))
    else:
        has_intercept = model.task != Survival.task or abs(intercepts[0]) > 1e-9
        parts = []
        for own, intercept, outcome in zip(slopes, intercepts, outcomes, strict=False):
            parts += [_intercept(intercept, outcome)] if has_intercept else []
            parts.append(_terms(model, card, own, outcome))
    table, columns = pd.concat(parts, ignore_index=True), ["term", "coefficient"]
    if ratio := _ratio_name(model):
        with np.errstate(over="ignore"):
            table[ratio] = np.exp(table["coefficient"].where(table["fill"].notna()))
            table[f"{ratio}_per_sd"] = np.exp(table["coefficient"] * table["sd"])
        columns.append(ratio)
    columns += ["fill", *["outcome"] * (len(intercepts) > 1), *[f"{ratio}_per_sd"] * bool(ratio)]
    return table[columns]


def _ratio_name(model: Model) -> str:
    if model.task == Survival.task:
        return "hazard_ratio"
    if model.link == "log":
        return "mean_ratio"
    return "" if KINDS[model.task].activation == "linear" else "odds_ratio"


def _intercept(value: float, outcome: str) -> pd.DataFrame:
    return pd.DataFrame([{"term": INTERCEPT, "coefficient": value, "outcome": outcome}])


def _terms(model: Model, card: ModelCard, slopes: np.ndarray, outcome: str) -> pd.DataFrame:
    def term(name: str, level: int) -> str:
        if level != NUMERIC:
            return f"{name}={card.categories[name][level]}"
        return f"log1p_per_million({name})" if name in card.counts else name

    schema = model.schema
    terms = [
        term(card.features[at], level)
        for at, level in zip(schema.source, schema.level, strict=True)
    ]
    spreads = [
        card.distributions.get(card.features[at], {}).get("sd", np.nan) for at in schema.source
    ]
    return pd.DataFrame(
        {
            "term": terms,
            "coefficient": slopes,
            "fill": schema.mean,
            "outcome": outcome,
            "sd": spreads,
        }
    )

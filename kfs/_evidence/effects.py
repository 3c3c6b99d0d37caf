"""Measure what each selected column does to the final model's outputs."""

from typing import Literal

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.evidence import Effect
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Panel

QUANTILES = np.linspace(0.05, 0.95, 10)
MOST_LEVELS = 10
SAMPLED_ROWS, AVERAGED_ROWS = 1000, 100
MOST_CELLS = 10_000_000  # that the model reads for all the curves, so a large panel averages less
AGAINST = 0.25  # a curve that goes back by more than this share of its way is mixed


def effects(data: Dataset, panel: Panel) -> dict[int, Effect]:
    model, rng = panel.model, np.random.default_rng(0)
    if not (width := len(model.columns)):
        return {}
    raw = read(data.X, sample_rows(data.n_rows, SAMPLED_ROWS, rng), model.columns).astype(float)
    affordable = MOST_CELLS // (width**2 * len(QUANTILES))
    quantiles = QUANTILES if affordable else np.array([0.05, 0.5, 0.95])
    others = raw[sample_rows(len(raw), int(np.clip(affordable, 1, AVERAGED_ROWS)), rng)]
    positive, found = getattr(data.target, "positive", None), {}
    outcomes = data.target.classes or data.target.names
    for place, column in enumerate(model.columns.tolist()):
        is_text = data.names[column] in data.categories
        values = _grid(raw[:, place], quantiles, is_text)
        rows = np.tile(others, (len(values), 1))
        rows[:, place] = values.repeat(len(others))
        outputs = model.predict(rows).reshape(len(values), len(others), -1).mean(axis=1)
        curves = outputs if positive is None else outputs[:, [positive]]
        curves = outputs @ np.argsort(model.grades)[:, None] if len(model.grades) > 2 else curves
        by_outcome = {
            str(outcome): "mixed" if is_text else _direction(outputs[:, [at]])
            for at, outcome in enumerate(
                outcomes if positive is None and outputs.shape[1] > 1 else ()
            )
        }
        found[column] = Effect(
            "mixed" if is_text else _direction(curves), values, outputs, by_outcome
        )
    return found


def _grid(values: np.ndarray, quantiles: np.ndarray, is_text: bool) -> np.ndarray:
    values = values[~np.isnan(values)]
    if not len(values):
        return np.zeros(1)
    if is_text:
        codes, counts = np.unique(values, return_counts=True)
        return np.sort(codes[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
    grid = np.unique(np.quantile(values, quantiles))
    return grid if len(grid) > 1 else np.unique([values.min(), values.max()])


def _direction(curves: np.ndarray) -> Literal["up", "down", "mixed"]:
    """Several outputs have a direction only if they share it."""
    steps = np.diff(curves, axis=0)
    rise, fall = steps.clip(min=0).sum(axis=0), -steps.clip(max=0).sum(axis=0)
    if (fall < AGAINST * rise).all():
        return "up"
    return "down" if (rise < AGAINST * fall).all() else "mixed"

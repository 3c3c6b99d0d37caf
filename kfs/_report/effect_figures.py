"""Show, for each leading column, what it does to the model above, and its values below."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from kfs._core.evidence import Effect
from kfs._core.matrix import read, sample_rows
from kfs._core.run import Run
from kfs._core.targets import Classification, Multilabel, Regression, Survival, Target
from kfs._report.drawing import BLUE, GREY, ORANGE, SMALL, Drawing, log_scale, short

DRAWN_COLUMNS, DRAWN_ROWS, DRAWN_CLASSES = 8, 300, 5


class View(NamedTuple):
    """This says how to draw a kind of target."""

    curves: np.ndarray  # the outputs to draw
    colors: list[str]  # of those
    measure: str
    classes: list[tuple[str, np.ndarray, str]]  # a name, a mask of the rows and a colour


def effect_figures(run: Run) -> dict[str, Drawing]:
    """Return a column's name -> its figure."""
    features, data = run.features[:DRAWN_COLUMNS], run.data
    if not (features and run.evidence.effects):
        return {}
    rows = sample_rows(data.n_rows, DRAWN_ROWS, np.random.default_rng(0))
    columns = sorted(feature.column for feature in features)
    values = dict(zip(columns, read(data.X, rows, np.array(columns)).T, strict=True))
    return {each.name: _figure(run, each.column, rows, values[each.column]) for each in features}


def _figure(run: Run, column: int, rows: np.ndarray, values: np.ndarray) -> Drawing:
    data, effect = run.data, run.evidence.effects[column]
    view, levels = _view(data.target, effect, rows), data.categories.get(data.names[column])
    x, jitter = effect.values, np.random.default_rng(0).uniform(-0.25, 0.25, (2, len(values)))
    if levels:  # only the commonest are drawn, side by side
        values = np.where(np.isin(values, x), np.searchsorted(x, values), np.nan)
        x, values = np.arange(len(x)), values + jitter[0]

    def draw(above: Axes, below: Axes) -> None:
        for curve, color in zip(view.curves.T, view.colors, strict=True):
            above.plot(x, curve, "o" if levels else "-", color=color, lw=1.8)
        above.locator_params(nbins=4)
        above.set_ylabel(view.measure, fontsize=8)
        if data.target.activation != "linear":
            above.set_ylim(-0.03, 1.03)
        for place, (_, mask, color) in enumerate(view.classes):
            heights = place + jitter[1, mask]
            below.plot(values[mask], heights, ".", color=color, ms=4, alpha=0.6, mew=0)
        if view.classes:
            below.set_yticks(range(len(view.classes)), [name for name, *_ in view.classes])
            below.set_ylim(-0.6, len(view.classes) - 0.4)
        else:
            assert isinstance(data.target, Regression)
            below.plot(values, data.target.inliers[rows, 0], ".", color=GREY, ms=4, mew=0)
            below.set_ylabel("actual", fontsize=8)
            below.locator_params("y", nbins=3)
            if data.target.family == "positive":
                log_scale(below, "y")
        if levels:
            names = [short(levels[int(code)], 10) for code in effect.values]
            below.set_xticks(x, names, rotation=45, ha="right", fontsize=7)
        below.set_xlabel("log counts per million" if column in data.counted else "")

    return Drawing(draw, *SMALL, heights=(3, 2), left=None if levels else 0.27)


@singledispatch
def _view(target: Target, effect: Effect, rows: np.ndarray) -> View:
    return View(effect.outputs[:, :1], [BLUE], f"predicted {short(target.names[0], 12)}", [])


@_view.register
def _(target: Survival, effect: Effect, rows: np.ndarray) -> View:
    is_event = target.values[rows, 0] > 0
    classes = [("censored", ~is_event, BLUE), ("event", is_event, ORANGE)]
    return View(np.exp(effect.outputs - effect.outputs.mean()), [ORANGE], "hazard ratio", classes)


@_view.register
def _(target: Classification, effect: Effect, rows: np.ndarray) -> View:
    masks = target.values[rows, None] == np.arange(target.n_outputs)
    if (positive := target.positive) is None:
        return _most_moved(effect, masks, target.classes)
    sides = ((1 - positive, BLUE), (positive, ORANGE))
    classes = [(short(target.classes[at], 10), masks[:, at], color) for at, color in sides]
    measure = f"probability of {classes[1][0]}"
    return View(effect.outputs[:, [positive]], [ORANGE], measure, classes)


@_view.register
def _(target: Multilabel, effect: Effect, rows: np.ndarray) -> View:
    return _most_moved(effect, target.values[rows] > 0, target.names)


def _most_moved(effect: Effect, masks: np.ndarray, labels: tuple[object, ...]) -> View:
    drawn = np.sort(np.argsort(-np.ptp(effect.outputs, axis=0), kind="stable")[:DRAWN_CLASSES])
    classes = [(short(labels[at], 10), masks[:, at], f"C{at % 10}") for at in drawn]
    return View(effect.outputs[:, drawn], [color for *_, color in classes], "probability", classes)

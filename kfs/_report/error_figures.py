"""Figures of how the panel did on rows that it hadn't seen."""

from functools import singledispatch

import numpy as np
from matplotlib.axes import Axes
from scipy import stats
from sklearn.metrics import confusion_matrix

from kfs._core.matrix import sample_rows
from kfs._core.result import PANEL, Result
from kfs._core.targets import Classification, Multilabel, Survival, Target
from kfs._report.drawing import BLUE, GREY, ORANGE, short, svg

LABELLED_CLASSES, NUMBERED_CLASSES, DRAWN_TARGETS, DRAWN_ROWS = 30, 12, 6, 2000


@singledispatch
def error_figures(target: Target, result: Result) -> dict[str, str]:
    """Title -> figure. Any row of numbers can show its residuals."""
    rows, outputs = result.held_out()
    shown = sample_rows(len(rows), DRAWN_ROWS, np.random.default_rng(0))
    columns = zip(
        target.names[:DRAWN_TARGETS], target.values[rows[shown]].T, outputs[shown].T, strict=False
    )
    return {f"Residuals of {name}": _residuals(y, guess) for name, y, guess in columns}


@error_figures.register
def _(target: Classification, result: Result) -> dict[str, str]:
    rows, outputs = result.held_out()
    labels = [short(label, 14) for label in target.classes]
    return {"Confusion matrix": _confusion(target.values[rows], target.decide(outputs), labels)}


@error_figures.register
def _(target: Multilabel, result: Result) -> dict[str, str]:
    rows, outputs = result.held_out()
    columns = zip(
        target.names[:DRAWN_TARGETS], target.values[rows].T, target.decide(outputs).T, strict=False
    )
    return {
        f"Confusion matrix of {name}": _confusion(y, guess, ["0", "1"])
        for name, y, guess in columns
    }


@error_figures.register
def _(target: Survival, result: Result) -> dict[str, str]:
    risks = (fold.outputs[PANEL][:, 0] for fold in result.folds)  # each on a scale of its own
    is_high = np.concatenate([risk > np.median(risk) for risk in risks])
    rows = result.held_out()[0]
    shown = sample_rows(len(rows), DRAWN_ROWS, np.random.default_rng(0))
    return {"Survival by predicted risk": _kaplan_meier(target.values[rows[shown]], is_high[shown])}


def _confusion(actual: np.ndarray, predicted: np.ndarray, labels: list[str]) -> str:
    counts = confusion_matrix(actual, predicted, labels=range(len(labels)))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def draw(axes: Axes) -> None:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        shown = range(len(labels) if len(labels) <= LABELLED_CLASSES else 0)
        size = 8 if len(labels) <= NUMBERED_CLASSES else 6
        angle, align = (45, "right") if max(map(len, labels)) > 2 else (0, "center")
        axes.set_xticks(shown, labels[: len(shown)], fontsize=size, rotation=angle, ha=align)
        axes.set_yticks(shown, labels[: len(shown)], fontsize=size)
        axes.set(xlabel="predicted", ylabel="actual")
        if len(labels) <= NUMBERED_CLASSES:
            for row, column in np.argwhere(counts):
                color = "white" if shares[row, column] > 0.5 else "black"
                text = str(counts[row, column])
                axes.text(column, row, text, color=color, ha="center", va="center", fontsize=7)

    return svg(draw)


def _residuals(actual: np.ndarray, predicted: np.ndarray) -> str:
    def draw(axes: Axes) -> None:
        axes.scatter(predicted, actual - predicted, 8, BLUE, alpha=0.5, linewidths=0)
        axes.axhline(0, color=GREY, lw=1)
        axes.set(xlabel="predicted", ylabel="actual − predicted")

    return svg(draw)


def _kaplan_meier(actual: np.ndarray, is_high: np.ndarray) -> str:
    def draw(axes: Axes) -> None:
        for half, color, name in ((~is_high, BLUE, "lower"), (is_high, ORANGE, "higher")):
            if half.any():
                event, time = actual[half].T
                curve = stats.ecdf(stats.CensoredData.right_censored(time, event == 0)).sf
                x, y = np.r_[0, curve.quantiles], np.r_[1, curve.probabilities]
                axes.step(x, y, where="post", color=color, label=f"{name}-risk half")
        axes.set(xlabel="time", ylabel="share without the event", ylim=(0, 1.02))
        axes.legend()

    return svg(draw)

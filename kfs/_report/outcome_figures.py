"""Draw how a model did on rows that it hadn't seen."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np
from matplotlib.axes import Axes

from kfs._core.held_out import HeldOut
from kfs._core.matrix import sample_rows
from kfs._core.targets import Classification, Multilabel, Regression, Survival, Target
from kfs._evidence.curves import risk_groups
from kfs._report.drawing import BLUE, GREY, ORANGE, SMALL, Drawing, log_scale, short
from kfs._report.threshold_figures import probability_figures

LABELLED_CLASSES, NUMBERED_CLASSES, DRAWN_TARGETS, DRAWN_ROWS = 30, 12, 6, 1000
DRAWN_STEPS = 500


@singledispatch
def outcome_figures(target: Target, held: HeldOut) -> dict[str, Drawing]:
    """Return title -> figure."""
    return {}


@outcome_figures.register
def _(target: Regression, held: HeldOut) -> dict[str, Drawing]:
    shown = held.take(sample_rows(len(held), DRAWN_ROWS, np.random.default_rng(0)))
    truth = target.without_outliers(shown.truth)
    columns = zip(target.names[:DRAWN_TARGETS], truth.T, shown.outputs.T, strict=False)
    return {
        f"Actual and predicted {name}": _against_predicted(y, guess, target.family)
        for name, y, guess in columns
    }


@outcome_figures.register
def _(target: Classification, held: HeldOut) -> dict[str, Drawing]:
    labels = [short(label, 14) for label in target.classes]
    drawn = labels if target.positive is None else [labels[target.positive]]
    confusion = _confusion(held.truth, held.decisions, labels)
    return probability_figures(held, drawn) | {"Confusion matrix": confusion}


@outcome_figures.register
def _(target: Multilabel, held: HeldOut) -> dict[str, Drawing]:
    columns = zip(target.names[:DRAWN_TARGETS], held.truth.T, held.decisions.T, strict=False)
    return probability_figures(held, target.names) | {
        f"Confusion matrix of {name}": _confusion(y[y >= 0], guess[y >= 0], ["0", "1"])
        for name, y, guess in columns
    }


@outcome_figures.register
def _(target: Survival, held: HeldOut) -> dict[str, Drawing]:
    groups, ticks = risk_groups(held), [0, *held.horizons]

    def draw(axes: Axes, table: Axes) -> None:
        for line, (group, color) in enumerate(zip(groups, (BLUE, ORANGE), strict=False)):
            for tick in ticks:
                at_risk = f"{np.count_nonzero(group.time >= tick):,}"
                table.text(tick, -line, at_risk, color=color, ha="center", va="center", fontsize=8)
            curve, last = group.curve, len(group.curve.times) - 1
            steps = np.linspace(0, last, min(last + 1, DRAWN_STEPS)).round().astype(int)
            x, y = np.r_[0, curve.times[steps]], np.r_[1, curve.survival[steps]]
            low, high = (np.r_[1, each[steps]] for each in curve.band())
            axes.step(x, y, where="post", color=color, label=group.name)
            axes.fill_between(x, low, high, step="post", color=color, alpha=0.15, lw=0)
            axes.plot(held.horizons, group.predicted, "o", color=color, mfc="white", ms=5, mew=1.3)
        if held.horizons:
            axes.plot([], [], "o", color=GREY, mfc="white", ms=5, label="as the model predicted")
            axes.set_xticks(ticks)
        axes.set(ylabel="share without the event", ylim=(0, 1.02))
        axes.legend(loc="best")
        table.set(xlabel=short(target.names[-1]), ylim=(-1.7, 0.7))
        table.set_yticks([-0.5], ["at risk"])
        table.tick_params(axis="y", length=0)
        table.spines["left"].set_visible(False)

    return {"Survival by predicted risk": Drawing(draw, height=3.8, heights=(6, 1))}


def _confusion(actual: np.ndarray, predicted: np.ndarray, labels: Sequence[str]) -> Drawing:
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (actual.astype(int), predicted), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def draw(axes: Axes) -> None:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        shown = range(len(labels) if len(labels) <= LABELLED_CLASSES else 0)
        size = 8 if len(labels) <= NUMBERED_CLASSES else 6
        is_crowded = max(map(len, labels)) > max(2, 28 // len(labels))
        angle, align = (45, "right") if is_crowded else (0, "center")
        axes.set_xticks(shown, labels[: len(shown)], fontsize=size, rotation=angle, ha=align)
        axes.set_yticks(shown, labels[: len(shown)], fontsize=size)
        axes.set(xlabel="predicted", ylabel="actual")
        if len(labels) <= NUMBERED_CLASSES:
            size = 10 if len(labels) <= 4 else 7
            for row, column in np.argwhere(counts):
                color = "white" if shares[row, column] > 0.5 else "black"
                text = f"{counts[row, column]:,}"
                axes.text(column, row, text, color=color, ha="center", va="center", fontsize=size)

    return Drawing(draw, *SMALL)


def _against_predicted(actual: np.ndarray, predicted: np.ndarray, family: str | None) -> Drawing:
    def draw(axes: Axes) -> None:
        axes.scatter(predicted, actual, 8, BLUE, alpha=0.5, linewidths=0)
        ends = predicted.min(), predicted.max()
        axes.plot(ends, ends, color=GREY, ls="--", lw=1, label="perfect")
        if family == "positive" and (actual[~np.isnan(actual)] > 0).all():
            log_scale(axes, "xy")
        axes.set(xlabel="predicted", ylabel="actual")
        axes.legend(loc="upper left")

    return Drawing(draw)

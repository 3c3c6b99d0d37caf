"""Figures of how the panel did on rows that it hadn't seen."""

import warnings
from functools import singledispatch

import numpy as np
from matplotlib.axes import Axes
from scipy import stats
from sklearn.metrics import confusion_matrix

from kfs._core.matrix import sample_rows
from kfs._core.run import Run
from kfs._core.targets import Classification, Multilabel, Reconstruction, Survival, Target
from kfs._report.drawing import BLUE, GREY, ORANGE, SMALL, short, svg
from kfs._report.probability_figures import probability_figures

LABELLED_CLASSES, NUMBERED_CLASSES, DRAWN_TARGETS, DRAWN_ROWS = 30, 12, 6, 2000
DRAWN_STEPS = 500


@singledispatch
def error_figures(target: Target, run: Run) -> dict[str, str]:
    """Title -> figure. Any row of numbers can show its residuals."""
    rows, outputs = run.result.held_out()
    shown = sample_rows(len(rows), DRAWN_ROWS, np.random.default_rng(0))
    columns = zip(
        target.names[:DRAWN_TARGETS], target.values[rows[shown]].T, outputs[shown].T, strict=False
    )
    return {f"Residuals of {name}": _residuals(y, guess) for name, y, guess in columns}


@error_figures.register
def _(target: Classification, run: Run) -> dict[str, str]:
    rows, outputs = run.result.held_out()
    labels, actual = [short(label, 14) for label in target.classes], target.values[rows]
    drawn = list(range(target.n_outputs)) if target.positive is None else [target.positive]
    names = [labels[code] for code in drawn]
    figures = probability_figures(actual[:, None] == drawn, outputs[:, drawn], names, run.evidence)
    return figures | {"Confusion matrix": _confusion(actual, run.result.decisions(target), labels)}


@error_figures.register
def _(target: Reconstruction, run: Run) -> dict[str, str]:
    def draw(axes: Axes) -> None:
        axes.hist(
            np.clip(list(run.worst_rebuilt.values()), 0, 1),
            20,
            range=(0, 1),
            color=BLUE,
            rwidth=0.9,
        )
        axes.set(xlabel="share of a column's variance explained", ylabel="columns")
        axes.locator_params("y", integer=True)

    return {"Every column": svg(draw)}


@error_figures.register
def _(target: Multilabel, run: Run) -> dict[str, str]:
    rows, outputs = run.result.held_out()
    actual = target.values[rows]
    columns = zip(target.names[:DRAWN_TARGETS], actual.T, target.decide(outputs).T, strict=False)
    return probability_figures(actual > 0, outputs, target.names, run.evidence) | {
        f"Confusion matrix of {name}": _confusion(y, guess, ["0", "1"])
        for name, y, guess in columns
    }


@error_figures.register
def _(target: Survival, run: Run) -> dict[str, str]:
    actual, is_high = target.values[run.result.held_out()[0]], run.result.is_high_risk()
    return {"Survival by predicted risk": _kaplan_meier(actual, is_high, run)}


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

    return svg(draw, *SMALL)


def _residuals(actual: np.ndarray, predicted: np.ndarray) -> str:
    def draw(axes: Axes) -> None:
        axes.scatter(predicted, actual - predicted, 8, BLUE, alpha=0.5, linewidths=0)
        axes.axhline(0, color=GREY, lw=1)
        axes.set(xlabel="predicted", ylabel="actual − predicted")

    return svg(draw)


def _kaplan_meier(actual: np.ndarray, is_high: np.ndarray, run: Run) -> str:
    halves = ((~is_high, BLUE, "lower risk"), (is_high, ORANGE, "higher risk"))
    ticks, ratio = [0, *run.card.horizons], run.evidence.hazard_ratio

    def draw(axes: Axes, table: Axes) -> None:
        for line, (half, color, name) in enumerate(halves):
            event, time = actual[half].T
            for tick in ticks:
                at_risk = f"{np.count_nonzero(time >= tick):,}"
                table.text(tick, -line, at_risk, color=color, ha="center", va="center", fontsize=8)
            if half.any():
                curve = stats.ecdf(stats.CensoredData.right_censored(time, event == 0)).sf
                x = curve.quantiles[:: len(curve.quantiles) // DRAWN_STEPS + 1]
                x = np.r_[0, x, time.max()]
                axes.step(x, curve.evaluate(x), where="post", color=color, label=name)
                with warnings.catch_warnings():  # a curve at 0 has no interval
                    warnings.simplefilter("ignore", RuntimeWarning)
                    band = curve.confidence_interval()
                low, high = band.low.evaluate(x), band.high.evaluate(x)
                axes.fill_between(x, low, high, step="post", color=color, alpha=0.15, lw=0)
        axes.set(ylabel="share without the event", ylim=(0, 1.02), xticks=ticks)
        axes.legend(title=ratio and f"hazard ratio {ratio}", loc="best", alignment="left")
        table.set(xlabel=short(run.data.target.names[-1]), ylim=(-1.7, 0.7))
        table.set_yticks([-0.5], ["at risk"])
        table.tick_params(axis="y", length=0)
        table.spines["left"].set_visible(False)

    return svg(draw, height=3.8, heights=(6, 1))

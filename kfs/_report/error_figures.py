"""Figures of how the panel did on rows that it hadn't seen."""

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from kfs._core.run import Run
from kfs._report.drawing import BLUE, GREY, ORANGE, short, svg

LABELLED_CLASSES, NUMBERED_CLASSES, DRAWN_TARGETS = 30, 12, 6


def error_figures(run: Run) -> dict[str, str]:
    """Title -> figure."""
    target, folds = run.data.target, run.result.folds
    if target.task == "classification":
        confusion = np.sum([np.asarray(fold.confusion) for fold in folds], axis=0)
        return {"Confusion matrix": _confusion(confusion, [short(c, 14) for c in target.classes])}
    actual = np.concatenate([np.asarray(fold.actual) for fold in folds])
    outputs = [np.asarray(fold.predicted) for fold in folds]
    if target.task == "survival":  # each fold's risks are on a scale of their own
        is_high = np.concatenate([risk[:, 0] > np.median(risk) for risk in outputs])
        return {"Survival by predicted risk": _kaplan_meier(actual, is_high)}
    predicted = np.concatenate(outputs)
    columns = list(zip(target.names, actual.T, predicted.T, strict=True))[:DRAWN_TARGETS]
    if target.task == "regression":
        return {f"Residuals of {name}": _residuals(y, guess) for name, y, guess in columns}
    return {
        f"Confusion matrix of {name}": _confusion(
            np.bincount(2 * y.astype(int) + (chance > 0.5), minlength=4).reshape(2, 2), ["0", "1"]
        )
        for name, y, chance in columns
    }


def _confusion(counts: np.ndarray, labels: list[str]) -> str:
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

"""Draw held-out probabilities: ROC, precision against recall, calibration and net benefit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from kfs._core.held_out import HeldOut
from kfs._evidence.curves import DecisionCurve, called_positive
from kfs._report.drawing import BLUE, GREY, ORANGE, SMALL, Drawing, short

DRAWN_CURVES, DRAWN_POINTS = 10, 400
ROWS_A_BIN, BINS = 20, (3, 10)


class Compared(NamedTuple):
    """This holds a study's AUC for two classes, and its best baseline.

    Both are means over the folds.
    """

    auc: float
    rival: str
    rival_auc: float
    rival_outputs: np.ndarray


def probability_figures(
    held: HeldOut, labels: Sequence[object], compared: Compared | None = None
) -> dict[str, Drawing]:
    """Return title -> figure. `labels` name the columns of `held.events`."""
    happened, chances = held.events
    weights, happened = held.weights[:, None] * ~np.isnan(happened), np.nan_to_num(happened)
    columns = zip(labels[:DRAWN_CURVES], happened.T, chances.T, weights.T, strict=False)
    counts = ((label, *called_positive(*column)) for label, *column in columns)
    is_single = len(labels) == 1
    curves = [
        (None if is_single else f" {short(label, 14)}", true, false)  # a leading _ would hide it
        for label, true, false in counts
        if true[-1] and false[-1]
    ]

    def roc(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1, label="chance" if is_single else None)
        for label, true, false in curves:
            x, y = false / false[-1], true / true[-1]
            area = np.trapezoid(y, x) if compared is None else compared.auc
            _curve(
                axes, x, y, f"{label} {area:.2f}" if label else f"model, AUC {area:.2f}", is_single
            )
        if compared is not None:
            rival = replace(held, outputs=compared.rival_outputs).events[1][:, 0]
            true, false = called_positive(happened[:, 0], rival, weights[:, 0])
            name = f"{compared.rival}, AUC {compared.rival_auc:.2f}"
            _curve(axes, false / false[-1], true / true[-1], name, False, color="#8a5fb0", zorder=1)
        if held.positive is not None:
            is_called, is_case = held.decisions == held.positive, happened[:, 0]
            point = (
                np.average(is_called, weights=held.weights * x) for x in (1 - is_case, is_case)
            )
            axes.plot(*point, "D", color=ORANGE, label="at the cut-off", clip_on=False)
        _square(axes, "1 − specificity", "sensitivity")
        axes.legend(
            loc="lower right",
            ncols=1 + (len(curves) > 5),
            fontsize=8 if is_single else 7,
            title=None if is_single else "AUC",
        )

    def precision(axes: Axes) -> None:
        for label, true, false in curves:
            some = true + false > 0
            _curve(axes, true[some] / true[-1], true[some] / (true + false)[some], label, is_single)
        if is_single:
            share = np.average(happened, weights=weights)
            axes.axhline(share, color=GREY, ls="--", lw=1, label="chance")
            axes.legend(loc="lower left", fontsize=8)
        _square(axes, "recall, or sensitivity", "precision")

    def calibration(axes: Axes) -> None:
        edges = np.linspace(0, 1, int(np.clip(len(held) // ROWS_A_BIN, *BINS)) + 1)[1:-1]
        # Among many classes most probabilities are tiny, and would fill every quantile.
        bins = np.searchsorted(np.quantile(chances, edges) if is_single else edges, chances.ravel())
        total, x, y = (np.bincount(bins, (weights * v).ravel()) for v in (1, chances, happened))
        means = (each[total > 0] / total[total > 0] for each in (x, y))
        axes.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1, label="perfect")
        axes.plot(*means, "o-", color=BLUE, ms=4, clip_on=False)
        _square(axes, "predicted probability", "observed share")
        axes.legend(loc="best", fontsize=8)

    figures = {"ROC curve": roc, "Precision and recall": precision, "Calibration": calibration}
    return (
        {title: Drawing(draw, *SMALL, left=0.18) for title, draw in figures.items()}
        if curves
        else {}
    )


def decision_figure(curve: DecisionCurve | None) -> dict[str, Drawing]:
    if curve is None:
        return {}
    top = curve.treat_all[0] * (1 - curve.thresholds[0]) + curve.thresholds[0]  # the prevalence

    def draw(axes: Axes) -> None:
        axes.fill_between(curve.thresholds, *curve.interval.T, color=BLUE, alpha=0.15, lw=0)
        axes.plot(curve.thresholds, curve.net_benefit, color=BLUE, lw=1.6, label="by the model")
        axes.plot(curve.thresholds, curve.treat_all, color=GREY, ls="--", lw=1, label="treat all")
        axes.axhline(0, color=GREY, ls=":", lw=1, label="treat none")
        axes.set(xlabel="threshold probability", ylabel="net benefit")
        axes.set(xlim=(0, 1), ylim=(-0.15 * top, 1.5 * top))
        axes.legend(loc="upper right", fontsize=8)

    return {"Decision curve": Drawing(draw, *SMALL, left=0.22)}


def _curve(
    axes: Axes, x: np.ndarray, y: np.ndarray, label: str | None, is_main: bool, **style: Any
) -> None:
    drawn = np.linspace(0, len(x) - 1, min(len(x), DRAWN_POINTS)).round().astype(int)
    axes.plot(
        x[drawn],
        y[drawn],
        label=label,
        **({"lw": 1.6, "color": BLUE} if is_main else {"lw": 1.0}),
        **style,
    )


def _square(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))

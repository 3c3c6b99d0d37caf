"""Figures of held-out probabilities: ROC, precision against recall, and calibration."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from kfs._core.evidence import Evidence
from kfs._report.drawing import BLUE, GREY, ORANGE, SMALL, short, svg

DRAWN_CURVES, DRAWN_POINTS = 10, 400
ROWS_A_BIN, BINS = 20, (3, 10)


def probability_figures(
    happened: np.ndarray, chances: np.ndarray, labels: Sequence[object], evidence: Evidence
) -> dict[str, str]:
    """Title -> figure. `happened` and `chances` have a column for each of `labels`."""
    curves = [
        (f" {short(label, 14)}", truth, chance)  # a leading underscore would hide a label
        for label, truth, chance in zip(labels, happened.T, chances.T, strict=True)
        if 0 < truth.sum() < len(truth)
    ][:DRAWN_CURVES]
    is_single = len(labels) == 1

    def roc(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1, label="chance" if is_single else None)
        for label, truth, chance in curves:
            false_rates, true_rates, _ = roc_curve(truth, chance)
            _curve(axes, false_rates, true_rates, None if is_single else label)
        if evidence.sensitivity and evidence.specificity:
            point = 1 - evidence.specificity.value, evidence.sensitivity.value
            axes.plot(*point, "D", color=ORANGE, label="at the cut-off", clip_on=False)
        _square(axes, "1 − specificity", "sensitivity")
        axes.legend(loc="lower right", ncols=1 + (len(curves) > 5), fontsize=8)

    def precision(axes: Axes) -> None:
        for label, truth, chance in curves:
            precisions, recalls, _ = precision_recall_curve(truth, chance)
            _curve(axes, recalls[:-1], precisions[:-1], None if is_single else label)
        if is_single:
            axes.axhline(happened.mean(), color=GREY, ls="--", lw=1, label="chance")
            axes.legend(loc="best", fontsize=8)
        _square(axes, "recall, or sensitivity", "precision")

    def calibration(axes: Axes) -> None:
        n_bins = int(np.clip(len(happened) // ROWS_A_BIN, *BINS))
        # Among many classes most probabilities are tiny, and would fill every quantile.
        strategy = "quantile" if is_single else "uniform"
        observed, predicted = calibration_curve(
            happened.ravel(), chances.ravel(), pos_label=True, n_bins=n_bins, strategy=strategy
        )
        axes.plot([0, 1], [0, 1], color=GREY, ls="--", lw=1, label="perfect")
        slope = f"slope {evidence.calibration.value:.2f}" if evidence.calibration else None
        axes.plot(predicted, observed, "o-", color=BLUE, ms=4, clip_on=False, label=slope)
        _square(axes, "predicted probability", "observed share")
        axes.legend(loc="best", fontsize=8)

    figures = {"ROC curve": roc, "Precision and recall": precision, "Calibration": calibration}
    return {title: svg(draw, *SMALL) for title, draw in figures.items()} if curves else {}


def _curve(axes: Axes, x: np.ndarray, y: np.ndarray, label: str | None) -> None:
    drawn = np.linspace(0, len(x) - 1, min(len(x), DRAWN_POINTS)).round().astype(int)
    style = {"lw": 1.0, "label": label} if label else {"lw": 1.6, "color": BLUE}
    axes.plot(x[drawn], y[drawn], **style)  # type: ignore[arg-type]


def _square(axes: Axes, xlabel: str, ylabel: str) -> None:
    axes.set(xlabel=xlabel, ylabel=ylabel, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))

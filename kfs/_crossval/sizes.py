"""Choose k: the curve of score against size, and the rule that reads it.

The top of a curve is flat, so the place where it peaks or crosses a line is mostly chance. The
rule averages instead. Each column is charged a little score, each size is weighted by how
plausible it is that it scores best after that charge, and k is the weighted mean of the sizes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.recipe import CURVE_SIZES
from kfs._core.result import CurvePoint, Score, SizeScore, first_adequate
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._core.targets import Target
from kfs._evidence.metrics import deciding_metric, metric_name

COLUMN_CHARGE = 0.025  # over √rows. Less gives larger panels, which score slightly better
INDEPENDENT_SPLITS = 4  # the splits share their rows, so however many they are, they count as these
ROUNDING = 1.05  # the mean size is rounded down, unless it is this near the next size
KNEE = 1.5  # at a knee, all the doubt is on one side: a mean this near above the peak gives way

SplitCurve: TypeAlias = Sequence[SizeScore]  # of one split, largest first
_Sized = TypeVar("_Sized", Selection, SizeScore)


def eligible(by_size: Sequence[_Sized], n_rows: int) -> list[_Sized]:
    """Keep the sizes that may be chosen: no more than there are rows. They run from the largest
    down.
    """
    return [each for each in by_size if each.size <= max(n_rows, by_size[-1].size)]


def mean_curve(
    curves: Sequence[SplitCurve], settings: Settings, data: Dataset
) -> tuple[CurvePoint, ...]:
    """Put the smallest first.

    At each size, every split stands for its largest panel that is no larger.
    """
    found, target = {point.size for curve in curves for point in curve}, data.target
    ends = {min(found), max(found)} if found else set()
    points, name = [], metric_name(settings.metric)
    decider = metric_name(deciding_metric(settings, data))
    for size in sorted(found & {*CURVE_SIZES, settings.size} | ends):
        at = [at_most(size, curve) for curve in curves]
        points.append(
            CurvePoint(
                size,
                float(np.mean([each.cost for each in at])),
                Score.of(name, (e.score for e in at), (e.weights[0] for e in at)),
                Score.of(decider, (e.deciding for e in at), (e.weights[1] for e in at)),
                {key: Score.of(name, (e.baselines[key] for e in at)) for key in at[0].baselines},
            )
        )
    return tuple(points) if target.enough else _weighted(points, data)


def best_size(curve: Sequence[CurvePoint], target: Target) -> int:
    """Return the geometric mean of the sizes, by their weights.

    Without a target, a share of the best.
    """
    sizes, weights = np.array([(point.size, point.weight) for point in curve]).T
    if not weights.any():
        return first_adequate({point.size: point.deciding for point in curve}, target.enough or 1)
    mean = np.exp(np.average(np.log(sizes), weights=weights))
    peak = max(curve, key=lambda point: point.net).size
    return peak if peak <= mean <= KNEE * peak else int(sizes[sizes <= ROUNDING * mean].max())


def _weighted(points: list[CurvePoint], data: Dataset) -> tuple[CurvePoint, ...]:
    """A size's weight is the normal likelihood of its shortfall, paired split by split."""
    scores = np.array([point.deciding.folds for point in points], ndmin=2)
    is_defined = np.isfinite(scores).all(axis=0)
    if not scores[:, is_defined].size:
        return tuple(points)
    shares = points[0].deciding.shares[is_defined]
    scores = scores[:, is_defined] * shares / shares.mean()
    # The proper metrics are shares or nats. A user's may be in any units.
    is_proper = points[0].deciding.metric == data.target.proper_metric
    unit = 1.0 if is_proper else np.abs(scores.mean(axis=1)).max()
    charges = unit * COLUMN_CHARGE / np.sqrt(data.n_rows) * np.array([p.size for p in points])
    net = scores - charges[:, None]
    shortfalls = net[net.mean(axis=1).argmax()] - net
    variances = shortfalls.var(axis=1, ddof=int(scores.shape[1] > 1)) / INDEPENDENT_SPLITS
    weights = np.exp(-np.square(shortfalls.mean(axis=1)) / (2 * variances + 1e-200))
    return tuple(
        replace(point, net=float(score), weight=float(weight))
        for point, score, weight in zip(
            points, net.mean(axis=1), weights / weights.sum(), strict=True
        )
    )


def at_most(size: int, curve: SplitCurve) -> SizeScore:
    return next((point for point in curve if point.size <= size), curve[-1])

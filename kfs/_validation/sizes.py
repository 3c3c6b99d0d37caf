"""Choosing k: the curve of score against size, and the rule that reads it."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kfs._core.recipe import CURVE_SIZES
from kfs._core.result import CurvePoint, Score, SizeScore, first_adequate
from kfs._core.settings import Settings
from kfs._core.targets import Target
from kfs._evidence.metrics import metric_name

SplitCurve: TypeAlias = Sequence[SizeScore]  # of one split, largest first


def mean_curve(
    curves: Sequence[SplitCurve], settings: Settings, target: Target
) -> tuple[CurvePoint, ...]:
    """Smallest first. At each size, every split stands for its largest panel that is no larger."""
    found = {point.size for curve in curves for point in curve}
    ends = {min(found), max(found)} if found else set()
    points, name = [], metric_name(settings.metric)
    decider = name if settings.metric_is_given else target.proper_metric
    for size in sorted(found & {*CURVE_SIZES, settings.size} | ends):
        at = [at_most(size, curve) for curve in curves]
        points.append(
            CurvePoint(
                size,
                float(np.mean([each.cost for each in at])),
                Score.of(name, (each.score for each in at)),
                Score.of(decider, (each.deciding for each in at)),
                {key: Score.of(name, (e.baselines[key] for e in at)) for key in at[0].baselines},
            )
        )
    return tuple(points)


def at_most(size: int, curve: SplitCurve) -> SizeScore:
    return next((point for point in curve if point.size <= size), curve[-1])


def best_size(curve: Sequence[CurvePoint], target: Target) -> int:
    """The smallest within one standard error of the best."""
    return first_adequate({point.size: point.deciding for point in curve}, share=target.enough)

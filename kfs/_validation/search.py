"""Cross-validation: the score, the curve, the choice of k or alpha, and the final model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.result import CurvePoint, Outcome, Result, Score, smallest_within_one_error
from kfs._core.settings import CURVE_SIZES, Goal, Settings
from kfs._validation.fits import Task
from kfs._validation.folds import Folds, Split
from kfs._validation.metrics import metric_name
from kfs._validation.runner import Runner

INNER_FOLDS = 3


@dataclass(frozen=True)
class Search:
    data: Dataset
    settings: Settings
    folds: Folds
    runner: Runner

    def splits(self) -> list[Split]:
        return self.folds.split(self.data, np.arange(self.data.n_rows))

    def by_size(self) -> Result:
        """Score a panel of k columns. If k is to be chosen, each fold chooses for itself."""
        splits, settings = self.splits(), self.settings
        if settings.size:
            sizes = [settings.size] * len(splits)
        else:
            inner = self._inner_outcomes("Choosing k", splits, [settings], Goal(curve=True))
            sizes = [smallest_adequate(self.curve(outcomes)) for (outcomes,) in inner]
        tasks = [
            self.fold_task(number, split, settings, Goal(size, curve=True, baseline=True))
            for number, (split, size) in enumerate(zip(splits, sizes, strict=True))
        ]
        if settings.size:
            tasks.append(self.final_task(settings, Goal(settings.size, curve=True)))
            *outcomes, final = self.runner.run("Folds and final model", tasks)
        else:
            outcomes = self.runner.run("Folds", tasks)
            goal = Goal(smallest_adequate(self.curve(outcomes)), curve=True)
            (final,) = self.runner.run("Final model", [self.final_task(settings, goal)])
        return self.result(outcomes, final)

    def by_strength(self, alphas: Sequence[float]) -> Result:
        """Score training at a fixed strength. Given several, each fold chooses for itself."""
        splits = self.splits()
        arms = [replace(self.settings, alpha=alpha) for alpha in sorted(set(alphas), reverse=True)]
        final_arm, fold_arms = arms[0], arms[:1] * len(splits)
        if len(arms) > 1:
            inner = self._inner_outcomes("Choosing alpha", splits, arms, Goal())
            means = np.array([[self.score(each).mean for each in by_arm] for by_arm in inner])
            fold_arms = [arms[best] for best in np.nan_to_num(means, nan=-np.inf).argmax(axis=1)]
            final_arm = arms[int(np.nansum(means, axis=0).argmax())]
        tasks = [
            self.fold_task(number, split, arm, Goal(baseline=True))
            for number, (split, arm) in enumerate(zip(splits, fold_arms, strict=True))
        ]
        tasks.append(self.final_task(final_arm, Goal()))
        *outcomes, final = self.runner.run("Folds and final model", tasks)
        return replace(
            self.result(outcomes, final),
            alpha=final_arm.alpha,
            sparse_rate=final.sparse_rate,
            warnings=_strength_warnings(final_arm, final),
        )

    def fold_task(self, number: int, split: Split, settings: Settings, goal: Goal) -> Task:
        return Task(f"fold{number + 1}", settings, goal, *split)

    def final_task(self, settings: Settings, goal: Goal) -> Task:
        return Task("final", settings, goal, np.arange(self.data.n_rows))

    def score(self, outcomes: Sequence[Outcome]) -> Score:
        return Score.of(metric_name(self.settings.metric), (each.score for each in outcomes))

    def curve(self, outcomes: Sequence[Outcome]) -> tuple[CurvePoint, ...]:
        """At each size, every fold stands for its largest panel that is no larger."""
        found = {size for outcome in outcomes for size, _, _ in outcome.curve}
        ends = {min(found), max(found)} if found else set()
        points = []
        for size in sorted(found & {*CURVE_SIZES, self.settings.size} | ends):
            _, costs, scores = zip(
                *(next((p for p in o.curve if p[0] <= size), o.curve[-1]) for o in outcomes),
                strict=True,
            )
            score = Score.of(metric_name(self.settings.metric), scores)
            points.append(CurvePoint(size, float(np.mean(costs)), score))
        return tuple(points)

    def result(self, outcomes: Sequence[Outcome], final: Outcome) -> Result:
        assert final.chosen is not None
        scores = tuple(
            Score.of(metric, (outcome.scores[metric] for outcome in outcomes))
            for metric in outcomes[0].scores
        )
        baseline = Score.of(scores[0].metric, (outcome.baseline_score for outcome in outcomes))
        curve = self.curve(outcomes)
        return Result(final.chosen, final.panels, tuple(outcomes), scores, baseline, curve)

    def _inner_outcomes(
        self, phase: str, splits: list[Split], arms: list[Settings], goal: Goal
    ) -> list[list[list[Outcome]]]:
        """Cross-validate within each fold's training rows. The axes are fold, arm, inner fold."""
        folds = replace(self.folds, count=INNER_FOLDS)
        inner = [folds.split(self.data, train) for train, _ in splits]
        tasks = [
            Task(f"fold{number + 1}.{part + 1}", arm, goal, *split)
            for number, parts in enumerate(inner)
            for arm in arms
            for part, split in enumerate(parts)
        ]
        outcomes = iter(self.runner.run(phase, tasks))
        return [[[next(outcomes) for _ in parts] for _ in arms] for parts in inner]


def smallest_adequate(curve: Sequence[CurvePoint]) -> int:
    return smallest_within_one_error({point.size: point.score for point in curve})


def _strength_warnings(settings: Settings, final: Outcome) -> tuple[str, ...]:
    if final.sparse_rate == 0 and settings.penalty.startswith("l21"):
        return (
            f"At alpha {settings.alpha:g} no row became zero, so no column can be dropped. "
            "Raise --alpha, or ask for an exact number with -k.",
        )
    if final.size == 1 and final.sparse_rate > 0:
        return (f"At alpha {settings.alpha:g} only one column is left. Lower --alpha for more.",)
    return ()

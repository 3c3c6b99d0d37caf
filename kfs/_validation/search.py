"""Cross-validation: the score, the curve, the choice of k or alpha, and the final model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.recipe import CURVE_SIZES
from kfs._core.result import (
    ALL_COLUMNS,
    PANEL,
    CurvePoint,
    FitResult,
    Result,
    Score,
    first_adequate,
)
from kfs._core.selection import Selection
from kfs._core.settings import Metric, PenaltyName, Settings
from kfs._evidence.metrics import metric_name, reported_metrics, score
from kfs._validation.cutoff import cutoff_for
from kfs._validation.fits import FINAL, Fit
from kfs._validation.folds import Folds, Split
from kfs._validation.methods import Goal
from kfs._validation.runner import Runner

INNER_FOLDS = 3


class Choice(NamedTuple):
    """The settings that can be tuned."""

    penalty: PenaltyName
    alpha: float | None
    size: int | None


# Each choice's results on some splits, the simplest choice first.
Trials: TypeAlias = Mapping[Choice, Sequence[FitResult]]


@dataclass(frozen=True)
class Search:
    data: Dataset
    settings: Settings
    folds: Folds
    runner: Runner

    @property
    def given(self) -> Choice:
        return Choice(self.settings.penalty, self.settings.alpha, self.settings.size)

    def splits(self) -> list[Split]:
        return self.folds.split(self.data, np.arange(self.data.n_rows))

    def run(self, alphas: Sequence[float] = ()) -> Result:
        """Score the whole procedure. What is left open, each fold chooses for itself."""
        choices = [self.given._replace(alpha=alpha) for alpha in sorted(set(alphas), reverse=True)]
        choices, splits = choices or [self.given], self.splits()
        is_open = len(choices) > 1 or self.settings.chooses_size
        by_fold = choices * len(splits)
        if is_open:
            inner = self._inner_trials(choices, splits)
            by_fold = list(map(self.choose, inner))
        fits = [
            self.fit(f"fold{number}", choice, *split, curve=True, baseline=True)
            for number, (choice, split) in enumerate(zip(by_fold, splits, strict=True), 1)
        ]
        if not is_open:
            choice = choices[0]
            *folds, final = self.runner.run("Folds and final model", [*fits, self.final(choice)])
        else:
            folds = self.runner.run("Folds", fits)
            # The folds' own curves have every size. Only the inner folds have every alpha.
            every_inner = {each: [fit for part in inner for fit in part[each]] for each in choices}
            choice = self.choose({self.given: folds} if len(choices) == 1 else every_inner)
            (final,) = self.runner.run("Final model", [self.final(choice)])
        return self._result(folds, final, by_fold, choice)

    def run_given(self, selections: Sequence[Selection]) -> Result:
        """Score columns that were chosen on each fold's training rows, and last on all rows."""
        fits = [
            self.fit(f"fold{number}", self.given, *split, given=given, baseline=True)
            for number, (given, split) in enumerate(zip(selections, self.splits(), strict=False), 1)
        ]
        fits.append(replace(self.final(self.given), goal=Goal(given=selections[-1])))
        *folds, final = self.runner.run("Folds and final model", fits)
        by_fold = [self.given._replace(size=max(fold.size, 1)) for fold in folds]
        return self._result(folds, final, by_fold, self.given)

    def _result(
        self, folds: list[FitResult], final: FitResult, by_fold: list[Choice], choice: Choice
    ) -> Result:
        assert final.chosen is not None
        metrics = reported_metrics(self.settings.metric, self.data.target).values()
        return Result(
            final.chosen,
            final.panels,
            tuple(folds),
            tuple(self.score(folds, metric=metric) for metric in metrics),
            self.score(folds, ALL_COLUMNS),
            self.curve(folds),
            choice.alpha if self.settings.method == "fixed" else None,
            final.sparse_rate,
            fold_cutoffs=self._cutoffs(folds, by_fold),
        )

    def _cutoffs(self, folds: list[FitResult], by_fold: list[Choice]) -> tuple[float, ...]:
        """Each fold sets its own, on inner folds of its training rows."""
        if (sensitivity := self.settings.sensitivity) is None:
            return ()
        inner = self._inner_splits(self.splits())
        fits = [
            self.fit(f"fold{fold}.{part}", choice, *split)
            for fold, (choice, splits) in enumerate(zip(by_fold, inner, strict=True), 1)
            for part, split in enumerate(splits, 1)
        ]
        results = iter(self.runner.run("Setting the cut-off", fits))
        cutoffs = [cutoff_for(sensitivity, self.data, [next(results) for _ in s]) for s in inner]
        # Without a column, only calling every row positive is sensitive enough.
        return tuple(
            c if len(fold.columns) else 0.0 for c, fold in zip(cutoffs, folds, strict=True)
        )

    def _inner_splits(self, splits: Sequence[Split]) -> list[list[Split]]:
        folds = replace(self.folds, count=INNER_FOLDS)
        return [folds.split(self.data, train) for train, _ in splits]

    def trials(
        self,
        phase: str,
        choices: Sequence[Choice],
        splits: Sequence[Split],
        names: Sequence[str] = (),
    ) -> dict[Choice, list[FitResult]]:
        """Try every choice on every split. One that leaves k open tries every size."""
        names = names or [f"fold{number + 1}" for number in range(len(splits))]
        fits = [
            self.fit(name, choice, *split, curve=self.settings.chooses_size)
            for choice in choices
            for name, split in zip(names, splits, strict=True)
        ]
        results = iter(self.runner.run(phase, fits))
        return {choice: [next(results) for _ in splits] for choice in choices}

    def choose(self, trials: Trials, model: str = PANEL) -> Choice:
        """The best strength, or the smallest size within one standard error of the best."""
        if not self.settings.chooses_size:
            scores = {choice: self.score(results, model) for choice, results in trials.items()}
            return first_adequate(scores, standard_errors=0)
        ((choice, results),) = trials.items()
        curve = self.curve(results)
        scores = {choice._replace(size=point.size): point.deciding for point in curve}
        return first_adequate(scores, share=self.data.target.enough)

    def fit(
        self, split: str, choice: Choice, train: np.ndarray, test: np.ndarray | None, **goal: Any
    ) -> Fit:
        settings = replace(self.settings, penalty=choice.penalty, alpha=choice.alpha)
        return Fit(split, settings, Goal(choice.size, **goal), train, test)

    def final(self, choice: Choice, curve: bool = True) -> Fit:
        return self.fit(FINAL, choice, np.arange(self.data.n_rows), None, curve=curve)

    def score(
        self, results: Sequence[FitResult], model: str = PANEL, metric: Metric | None = None
    ) -> Score:
        metric = metric or self.settings.metric
        scores = (score(metric, self.data, each.rows, each.outputs[model]) for each in results)
        return Score.of(metric_name(metric), scores)

    def curve(self, results: Sequence[FitResult]) -> tuple[CurvePoint, ...]:
        """At each size, every fold stands for its largest panel that is no larger."""
        found = {size for result in results for size, *_ in result.curve}
        ends = {min(found), max(found)} if found else set()
        points, name = [], metric_name(self.settings.metric)
        decider = name if self.settings.metric_is_given else self.data.target.proper_metric
        for size in sorted(found & {*CURVE_SIZES, self.settings.size} | ends):
            places = [
                (each, next((at for at, point in enumerate(each.curve) if point[0] <= size), -1))
                for each in results
            ]
            _, costs, scores, deciding = zip(*(each.curve[at] for each, at in places), strict=True)
            rivals = {
                rival: Score.of(name, (each.other_curves[rival][at] for each, at in places))
                for rival in results[0].other_curves
            }
            own = Score.of(name, scores), Score.of(decider, deciding)
            points.append(CurvePoint(size, float(np.mean(costs)), *own, rivals))
        return tuple(points)

    def _inner_trials(self, choices: Sequence[Choice], splits: Sequence[Split]) -> list[Trials]:
        """For each fold, the trials within its training rows. They all run as one list."""
        inner = self._inner_splits(splits)
        owners = [(fold, part) for fold, parts in enumerate(inner) for part in range(len(parts))]
        trials = self.trials(
            "Choosing k" if self.settings.chooses_size else "Choosing alpha",
            choices,
            [inner[fold][part] for fold, part in owners],
            [f"fold{fold + 1}.{part + 1}" for fold, part in owners],
        )
        queues = {choice: iter(results) for choice, results in trials.items()}
        return [{each: [next(queues[each]) for _ in parts] for each in choices} for parts in inner]

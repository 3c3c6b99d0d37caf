"""Cross-validate, for the score, the curve, the choice of k or alpha, and the final model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.result import (
    ALL_COLUMNS,
    PANEL,
    CurvePoint,
    Final,
    Fold,
    Result,
    Score,
    first_adequate,
    from_block,
)
from kfs._core.selection import Selection
from kfs._core.settings import Metric, PenaltyName, Settings
from kfs._crossval.cutoff import cutoff_for
from kfs._crossval.fits import FINAL, Assessment, BlockTrial, Curve, Fit, Refit, Trial
from kfs._crossval.folds import Folds, Split
from kfs._crossval.inner import (
    InnerSplit,
    for_each_fold,
    own_splits,
    plain_splits,
    shared_splits,
    sizing_splits,
)
from kfs._crossval.runner import Runner
from kfs._crossval.sizes import SplitCurve, best_size, eligible, mean_curve
from kfs._evidence.metrics import fold_score, pooled, reported_metrics
from kfs._selection.method import Given, Method, Sizes

_Fit = TypeVar("_Fit", bound=Fit[Any])


class Choice(NamedTuple):
    """These are the settings that can be tuned."""

    penalty: PenaltyName
    alpha: float | None
    size: int | None


@dataclass(frozen=True)
class Search:
    data: Dataset
    settings: Settings
    method: Method
    folds: Folds
    runner: Runner

    @property
    def given(self) -> Choice:
        return Choice(self.settings.penalty, self.settings.alpha, self.settings.size)

    @property
    def chooses_size(self) -> bool:
        return self.settings.size is None and self.method.has_sizes and self.settings.fdr is None

    def splits(self) -> dict[str, Split]:
        return {f"fold{n}": split for n, split in enumerate(self.folds.outer(self.data), 1)}

    # The whole procedure, with its score

    def run(self, alphas: Sequence[float] = ()) -> Result:
        """What is left open, each fold chooses for itself, on inner folds of its training rows."""
        if self.chooses_size:
            return self._run_with_best_size()
        choices = [self.given._replace(alpha=alpha) for alpha in sorted(set(alphas), reverse=True)]
        if len(choices) > 1:
            return self._run_with_best_strength(choices)
        (choice,) = choices or [self.given]
        return self._run(dict.fromkeys(self.splits(), choice), choice)

    def run_given(self, selections: Mapping[str, Selection]) -> Result:
        """Score columns that were chosen on each fold's training rows, and on all rows."""
        sizes = {name: self.given._replace(size=max(s.size, 1)) for name, s in selections.items()}
        methods = {name: Given(selection) for name, selection in selections.items()}
        return self._run(sizes, sizes[FINAL], methods)

    def _run_with_best_size(self) -> Result:
        shared = shared_splits(self.folds, self.data, self.splits())
        inner = shared or sizing_splits(self.folds, self._sizing.data, self.splits())
        final_splits = [] if self._sizing is self else self._sizing._size_splits()
        curves = self.curves([*inner, *final_splits])
        n_inner = sum(len(split.tests) for split in inner)
        by_fold = {
            fold: self._with_best_size(self.curve(own))
            for fold, own in for_each_fold(inner, curves[:n_inner]).items()
        }
        if shared or final_splits:
            deciding = self.curve(curves if shared else curves[n_inner:])
            return replace(self._run(by_fold, self._with_best_size(deciding)), choice=deciding)
        folds = self.runner.run("Folds", self._assessments(by_fold))
        deciding = self.curve([eligible(fold.curve, self.data.n_rows) for fold in folds])
        choice = self._with_best_size(deciding)
        (final,) = self.runner.run("Final model", [self.refit(choice)])
        return replace(self._result(folds, final, by_fold, choice), choice=deciding)

    def _run_with_best_strength(self, choices: Sequence[Choice]) -> Result:
        inner = {
            choice: self._nested_trials("Choosing alpha", dict.fromkeys(self.splits(), choice))
            for choice in choices
        }
        by_fold = {
            name: self.best({choice: inner[choice][name] for choice in choices})
            for name in self.splits()
        }
        pooled = {c: [fold for part in inner[c].values() for fold in part] for c in choices}
        return self._run(by_fold, self.best(pooled))

    def _run(
        self,
        by_fold: Mapping[str, Choice],
        choice: Choice,
        methods: Mapping[str, Method] | None = None,
    ) -> Result:
        fits: list[Fit[Any]] = [*self._assessments(by_fold), self.refit(choice)]
        if methods:
            fits = [replace(fit, method=methods[fit.split]) for fit in fits]
        *folds, final = self.runner.run("Folds and final model", fits)
        return self._result(folds, final, by_fold, choice)

    def _assessments(self, by_fold: Mapping[str, Choice]) -> list[Assessment]:
        return [
            self.fit(Assessment, by_fold[name], name, *split, by_fold[name].size)
            for name, split in self.splits().items()
        ]

    def _result(
        self, folds: list[Fold], final: Final, by_fold: Mapping[str, Choice], choice: Choice
    ) -> Result:
        folds = self._with_blocks(folds, by_fold)
        metrics = reported_metrics(self.settings.metric, self.data.target).values()
        return Result(
            final.panel,
            final.other_panels,
            tuple(folds),
            tuple(self.score(folds, metric=metric) for metric in metrics),
            (self.score(folds, ALL_COLUMNS),),
            self.curve([fold.curve for fold in folds]),
            final.above_noise,
            is_nested=self.chooses_size or self.settings.fdr is not None,
            alpha=choice.alpha if self.method.has_strength else None,
            sparse_rate=final.sparse_rate,
            fold_cutoffs=self._fold_cutoffs(folds, by_fold),
        )

    def _with_blocks(self, folds: list[Fold], by_fold: Mapping[str, Choice]) -> list[Fold]:
        """Add each fold's outputs for a panel of its size from each block alone."""
        fits = {
            block: [
                self.fit(
                    BlockTrial,
                    by_fold[name],
                    f"{name}.block{number}",
                    *split,
                    max(fold.size, 1),
                    block,
                )
                for (name, split), fold in zip(self.splits().items(), folds, strict=True)
            ]
            for number, block in enumerate(self.data.blocks, 1)
        }
        alone = self.runner.run_groups("Each block alone", fits) if fits else {}
        return [
            replace(
                fold,
                outputs=fold.outputs | {from_block(b): alone[b][at].outputs[PANEL] for b in alone},
            )
            for at, fold in enumerate(folds)
        ]

    def _fold_cutoffs(self, folds: list[Fold], by_fold: Mapping[str, Choice]) -> tuple[float, ...]:
        if (sensitivity := self.settings.sensitivity) is None:
            return ()
        inner = self._nested_trials("Setting the cut-off", by_fold).values()
        # Without a column, only calling every row positive is sensitive enough.
        return tuple(
            cutoff_for(sensitivity, self.data, trials) if len(fold.columns) else 0.0
            for trials, fold in zip(inner, folds, strict=True)
        )

    def _nested_trials(self, phase: str, by_fold: Mapping[str, Choice]) -> dict[str, list[Fold]]:
        """Try each fold's choice on inner folds of its training rows.

        All run as one list.
        """
        splits = own_splits(self.folds, self.data, self.splits())
        fits = {
            fold: [self._trial(by_fold[fold], each.name, each.train, *each.tests) for each in own]
            for fold, own in for_each_fold(splits, splits).items()
        }
        return self.runner.run_groups(phase, fits)

    # Its parts, which the estimators use without the score

    def fit(
        self, kind: type[_Fit], choice: Choice, split: str, train: np.ndarray, *rest: Any
    ) -> _Fit:
        settings = replace(self.settings, penalty=choice.penalty, alpha=choice.alpha)
        return kind(split, self.method, settings, train, *rest)

    def refit(self, choice: Choice, curve: bool = True) -> Refit:
        rows = np.arange(self.data.n_rows)
        return self.fit(Refit, choice, FINAL, rows, Sizes(choice.size, curve))

    def size_curve(self) -> tuple[CurvePoint, ...]:
        """Return the curve from which `run` chooses the final size."""
        return self.curve(self.curves(self._sizing._size_splits()))

    def _size_splits(self) -> list[InnerSplit]:
        outer = self.splits()
        return shared_splits(self.folds, self.data, outer) or plain_splits(outer)

    @property
    def _sizing(self) -> "Search":
        """Return the search whose folds choose k.

        They ignore the order in time, unless they were given.

        Folds that train on the past alone see a part of the rows, and ask for too few columns.
        """
        if self.data.time is None or self.folds.given:
            return self
        return replace(self, data=replace(self.data, time=None))

    def curves(self, splits: Sequence[InnerSplit]) -> list[SplitCurve]:
        """Return one for each test of each split."""
        fits = [self.fit(Curve, self.given, each.name, each.train, each.tests) for each in splits]
        return [curve for curves in self.runner.run("Choosing k", fits) for curve in curves]

    def trials(self, phase: str, choices: Sequence[Choice]) -> dict[Choice, list[Fold]]:
        """Try every choice on every fold."""
        splits = self.splits().items()
        fits = {c: [self._trial(c, name, *split) for name, split in splits] for c in choices}
        return self.runner.run_groups(phase, fits)

    def best(self, trials: Mapping[Choice, Sequence[Fold]], model: str = PANEL) -> Choice:
        """Return the choice that scores best. Of equals, the first wins."""
        scores = {choice: self.score(folds, model) for choice, folds in trials.items()}
        return first_adequate(scores)

    def score(
        self, folds: Sequence[Fold], model: str = PANEL, metric: Metric | None = None
    ) -> Score:
        metric = metric or self.settings.metric
        return pooled(
            metric,
            (fold_score(metric, self.data, f.rows, f.outputs[model], f.guess) for f in folds),
        )

    def curve(self, curves: Sequence[SplitCurve]) -> tuple[CurvePoint, ...]:
        return mean_curve(curves, self.settings, self.data)

    def _with_best_size(self, curve: Sequence[CurvePoint]) -> Choice:
        return self.given._replace(size=best_size(curve, self.data.target))

    def _trial(self, choice: Choice, split: str, train: np.ndarray, test: np.ndarray) -> Trial:
        return self.fit(Trial, choice, split, train, test, choice.size)

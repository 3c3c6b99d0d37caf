"""Rank a model's features, and train and score it on the best so many."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from kfs._core.groups import FeatureGroups
from kfs._elimination.candidates import Candidates
from kfs._elimination.evidence import ColumnTests
from kfs._elimination.path import eliminate
from kfs._elimination.start import screened_evidence, standardised_rows
from kfs.keras._selection import recipe
from kfs.keras._selection.rows import Rows
from kfs.keras._selection.scores import HeldOutScore
from kfs.keras._selection.targets import as_matrix, row_weights
from kfs.keras._selection.tuner import State
from kfs.keras._selection.workbench import Plan, Workbench


class Order(NamedTuple):
    groups: FeatureGroups
    order: np.ndarray  # of the usable groups, the most useful first
    largest: int  # the first size on the path, which is within the budget

    def kept(self, size: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.groups.of_column, self.order[:size]))

    def is_affordable(self, size: int) -> bool:
        return self.groups.cost(self.order[:size]) <= self.groups.budget


class Refitted(NamedTuple):
    bench: Workbench
    state: State
    plan: Plan
    score: HeldOutScore


class SizeSearch:
    """With `afresh`, refits start from new weights, and with `warm` from the user's. Given both,
    the held-out rows decide."""

    def __init__(
        self,
        bench: Workbench,
        groups: FeatureGroups,
        rng: np.random.Generator,
        *,
        afresh: bool,
        warm: bool,
    ) -> None:
        self._bench, self._groups, self._rng = bench, groups, rng
        self._afresh, self._warm = afresh, warm
        self._latest = bench

    def rank(
        self,
        k: int | None,
        *,
        to_the_end: bool = False,
        on_everything: bool = False,
        say: Callable[[str], None] | None = None,
    ) -> Order:
        """Eliminate down to k, or to the budget, or `to_the_end`."""
        root, groups = self._bench, self._groups
        varying = np.unique(root.feature_of_lane[root.net.varies])
        candidates = Candidates(groups, root.feature_of_lane, varying, k)
        values = np.full(len(groups.names), -np.inf)
        values[candidates.members] = 0
        rows = root.split.everything if on_everything else root.split.training
        evidence = self._screen(candidates, rows, values)

        kept = np.unique(root.feature_of_lane[candidates.inputs])
        self._latest = bench = root.narrowed(kept)
        rows = bench.split.everything if on_everything else bench.split.training
        bench.start(kept, rows, self._afresh)
        if self._afresh:
            bench.tuner.run_penalised(min(recipe.WARM_UP, 3 * bench.tuner.path_steps), candidates)
        else:
            bench.warm_up(candidates)
        largest = 0
        for step, selection in enumerate(eliminate(candidates, bench.tuner, evidence), start=1):
            shares = np.bincount(groups.of_column[selection.columns], selection.importance)
            values[candidates.members] = step + shares[candidates.members] / 2
            largest = max(largest, selection.size)
            if say:
                say(f"{selection.size:,} left: loss {bench.tuner.loss():.4g}")
            if not to_the_end and selection.size <= (k or math.inf):
                break
        values[groups.required] = np.inf
        order = np.argsort(-values, kind="stable")[: np.count_nonzero(values > -np.inf)]
        return Order(groups, order, largest)

    def fits(
        self, ranking: Order, sizes: Iterable[int], say: Callable[[str], None] | None = None
    ) -> dict[int, Refitted]:
        """Return, for each size, the model that does best on the held-out rows."""
        fits = {}
        for size in sorted(sizes, reverse=True):
            kept = ranking.kept(size)
            bench, tries = self._bench_for(kept), []
            if self._warm:
                tries.append(bench.refit_until_best(kept, Plan(afresh=False)))
            if self._afresh:
                tries.append(bench.refit_afresh(kept))
            _, plan, state = min(tries, key=lambda each: each.loss)
            fits[size] = Refitted(bench, state, plan, bench.score(kept, state))
            if say:
                say(f"Refitted on {size:,}: held-out loss {fits[size].score.loss:.4g}")
        return fits

    def on_everything(self, ranking: Order, fits: dict[int, Refitted]) -> dict[int, Refitted]:
        """Return the same trainings with the held-out rows too. The scores stay those of `fits`."""
        repeated = {}
        for size in sorted(fits, reverse=True):
            bench = self._bench_for(kept := ranking.kept(size))
            state = bench.refit_on_everything(kept, fits[size].plan)
            repeated[size] = fits[size]._replace(bench=bench, state=state)
        return repeated

    def _bench_for(self, kept: np.ndarray) -> Workbench:
        if not np.isin(kept, self._latest.features).all():
            return self._bench.narrowed(kept)
        self._latest = self._latest.narrowed(kept)
        return self._latest

    def _screen(self, candidates: Candidates, rows: Rows, values: np.ndarray) -> ColumnTests | None:
        """Drop what isn't worth training on. For a table this is the estimators' screening, which
        also gives their evidence, and a place in `values` to order what it drops."""
        net, everything = self._bench.net, self._bench.split.everything
        is_used = rows.holds(everything, net.sampled)
        x, sampled = net.sample[is_used][:, candidates.inputs], net.sampled[is_used]
        y = as_matrix(net.model, everything.part(sampled).y) if net.structure.is_table else None
        # Among many rows the network needs no help, and a sample of them would mislead it.
        if y is None or not everything.are_few or not np.ptp(y, axis=0).any():
            candidates.drop_copies(x)
            return None
        x, signal, weights = standardised_rows(x, y, row_weights(everything.take(sampled)))
        relevance = candidates.largest(np.linalg.norm(x.T @ (signal * weights[:, None]), axis=1))
        values[candidates.members] = relevance / (2 * relevance.max() + 1e-30)
        return screened_evidence(candidates, x, signal, weights, self._rng)

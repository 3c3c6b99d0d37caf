"""The units still in the running, and which of them go next. Every solver shares these rules."""

import numpy as np

from kfs._core.problem import Problem
from kfs._core.saliency import Saliency
from kfs._core.settings import CURVE_SIZES, Settings

SAME_COLUMN = 0.9999  # correlations
NEAR_COPY = 0.97


class Pool:
    """Shrinks from every candidate to one unit, through k and through each size on the curve."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        schema, self._units, self._wanted = problem.schema, settings.units, settings.size
        self._problem, self._removal = problem, settings.recipe.removal
        self._unit_of_any_input = self._units.of_column[schema.column]
        self.members = self._units.candidates(schema.varying)
        self.inputs = np.flatnonzero(np.isin(self._unit_of_any_input, self.members))

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def cost(self) -> float:
        return self._units.cost(self.members)

    @property
    def is_affordable(self) -> bool:
        return self.cost <= self._units.budget

    @property
    def required(self) -> np.ndarray:
        return self._units.required[self.members]

    @property
    def can_shrink(self) -> bool:
        return self.size > max(1, self.required.sum())

    @property
    def unit_of_input(self) -> np.ndarray:
        """For each of `inputs`, its unit's position in `members`."""
        return np.searchsorted(self.members, self._unit_of_any_input[self.inputs])

    def screen(self, most: int) -> None:
        """Cut a very wide table to the units that explain most on their own."""
        most = max(most, 2 * (self._wanted or 0))
        if self.size > most:
            relevance = self.largest(np.maximum(*self._problem.relevance(self.inputs)))
            self.retain(self._survivors(relevance, np.ones(self.size, bool), self.size - most))

    def largest(self, values: np.ndarray) -> np.ndarray:
        """For each member, the largest of its inputs' values, which aren't negative."""
        best = np.zeros(self.size)
        np.maximum.at(best, self.unit_of_input, values)
        return best

    def drop_copies(self, x: np.ndarray) -> np.ndarray:
        """Drop units that repeat a kept, cheaper or earlier one, as far as k allows.

        `x` holds encoded rows. Returns the positions of the inputs that stay.
        """
        is_copy = self._copies(x)
        count = min(is_copy.sum(), self.size - (self._wanted or 1))
        if count <= 0:
            return np.arange(len(self.inputs))
        alive = self._survivors(1.0 - is_copy, np.ones(self.size, bool), count)
        return self.retain(alive | ~is_copy)

    def shrink(self, saliency: Saliency) -> np.ndarray:
        """Take one step down. Returns the positions of the inputs that stay."""
        alive, goal = np.ones(self.size, bool), self._next_size()
        over_budget = not self.is_affordable
        while (excess := alive.sum() - goal) > 0:
            before = alive
            count = 1 if saliency.compensates else excess
            alive = self._survivors(saliency.prices(), alive, count)
            for unit in np.flatnonzero(before & ~alive).tolist():
                saliency.remove(unit)
            if over_budget and self._units.cost(self.members[alive]) <= self._units.budget:
                break  # the largest panel within the budget is a stop of its own
        return self.retain(alive)

    def _next_size(self) -> int:
        stops = (*CURVE_SIZES, self._wanted or 1, int(self.required.sum()))
        next_stop = max(stop for stop in stops if stop < self.size)
        share = self._removal if self.size <= max(CURVE_SIZES) else 0.25
        n_steps = np.ceil(np.log(next_stop / self.size) / np.log(1 - share) - 0.25)
        even_step = round(self.size * (next_stop / self.size) ** (1 / max(n_steps, 1)))
        return min(even_step, self.size - 1)

    def _survivors(self, prices: np.ndarray, alive: np.ndarray, count: int) -> np.ndarray:
        """Remove up to `count` of the least valuable units. Of two equals, the later goes."""
        protected, worth = self.required, prices
        if self._units.cost(self.members[alive]) > self._units.budget:
            assert self._units.costs is not None
            costs = self._units.costs[self.members]
            worth = (prices + 1e-30) / (costs + 1e-6 * costs.mean())
            baskets = [self._basket(key, alive, costs) for key in (worth, prices)]
            protected = max(baskets, key=lambda basket: prices[basket].sum())
        optional = np.flatnonzero(alive & ~protected)[::-1]
        survivors = alive.copy()
        survivors[optional[np.argsort(worth[optional], kind="stable")[:count]]] = False
        return survivors

    def _basket(self, key: np.ndarray, alive: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """Fill the budget in order of `key`, always leaving enough to reach k."""
        basket = self.required
        left = self._units.budget - costs[basket].sum()
        places = (self._wanted or self.size) - basket.sum()
        by_cost = np.argsort(costs, kind="stable")
        cheapest = list(by_cost[(alive & ~basket)[by_cost]][: places if self._wanted else 0])
        for unit in np.argsort(-key, kind="stable"):
            if places == 0:
                break
            if basket[unit] or not alive[unit]:
                continue
            others = [other for other in cheapest if other != unit][: places - 1]
            if costs[unit] + costs[others].sum() <= left:
                basket[unit], cheapest = True, others
                left, places = left - costs[unit], places - 1
        return basket

    def _copies(self, x: np.ndarray) -> np.ndarray:
        x = x - x.mean(axis=0)
        lengths = np.linalg.norm(x, axis=0)
        x /= np.where(lengths > 0, lengths, 1)
        unit_of, required = self.unit_of_input, self.required
        costs = (
            np.zeros(self.size) if self._units.costs is None else self._units.costs[self.members]
        )
        rank = np.argsort(np.lexsort((costs, ~required)))
        is_copy = np.zeros(self.size, bool)
        inputs_of = np.split(np.argsort(unit_of, kind="stable"), np.cumsum(np.bincount(unit_of)))
        near = self._near_inputs(x, NEAR_COPY if costs.any() else SAME_COLUMN)
        for unit in np.argsort(rank):
            originals = [
                {
                    other
                    for j, correlation in near[own]
                    if rank[other := unit_of[j]] < rank[unit]
                    and not is_copy[other]
                    and (correlation > SAME_COLUMN or costs[other] < costs[unit])
                }
                for own in inputs_of[unit]
                if lengths[own] > 0
            ]
            is_copy[unit] = bool(originals and set.intersection(*originals)) and not required[unit]
        return is_copy

    @staticmethod
    def _near_inputs(x: np.ndarray, least: float) -> list[list[tuple[int, float]]]:
        near = []
        for start in range(0, x.shape[1], 1024):
            for row in np.abs(x[:, start : start + 1024].T @ x):
                near.append([(int(j), float(row[j])) for j in np.flatnonzero(row > least)])
        return near

    def retain(self, alive: np.ndarray) -> np.ndarray:
        """Keep the members in this mask. Returns the positions of the inputs that stay."""
        staying = np.flatnonzero(alive[self.unit_of_input])
        self.members, self.inputs = self.members[alive], self.inputs[staying]
        return staying

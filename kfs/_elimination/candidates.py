"""The units still in the running, and which of them go next. Every solver shares these rules."""

import numpy as np

from kfs._core.settings import CURVE_SIZES, Settings
from kfs._elimination.budget import Gains, best_basket, value_for_money
from kfs._elimination.saliency import Saliency
from kfs._encoding.training_set import Problem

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
            optional = ~self._protected(lambda _: relevance)
            self.retain(self._survivors(relevance, optional, self.size - most))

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
        optional = is_copy & ~self._protected(lambda _: 1.0 - is_copy)
        return self.retain(self._survivors(np.zeros(self.size), optional, count))

    def shrink(self, saliency: Saliency) -> np.ndarray:
        """Take one step down. Returns the positions of the inputs that stay."""
        alive, goal = np.ones(self.size, bool), self._next_size()
        optional = ~self._protected(saliency.gains)
        while (excess := alive.sum() - goal) > 0 and (alive & optional).any():
            count = 1 if saliency.compensates else excess
            survivors = self._survivors(saliency.prices(), alive & optional, count)
            for unit in np.flatnonzero(~survivors).tolist():
                saliency.remove(unit)
            alive &= survivors
            if self._units.cost(self.members[alive]) <= self._units.budget < self.cost:
                break  # the largest panel within the budget is a stop of its own
        return self.retain(alive)

    def _next_size(self) -> int:
        stops = (*CURVE_SIZES, self._wanted or 1, int(self.required.sum()))
        next_stop = max(stop for stop in stops if stop < self.size)
        share = self._removal if self.size <= max(CURVE_SIZES) else 0.25
        n_steps = np.ceil(np.log(next_stop / self.size) / np.log(1 - share) - 0.25)
        even_step = round(self.size * (next_stop / self.size) ** (1 / max(n_steps, 1)))
        return min(even_step, self.size - 1)

    def _protected(self, gains: Gains) -> np.ndarray:
        """The required units or, while over budget, the best that the budget can buy."""
        if self.is_affordable:
            return self.required
        return best_basket(gains, self._costs, self.required, self._units.budget, self._wanted)

    def _survivors(self, prices: np.ndarray, optional: np.ndarray, count: int) -> np.ndarray:
        """Drop up to `count` of the least valuable optional units. Of equals, the later goes."""
        worth = prices if self.is_affordable else value_for_money(prices, self._costs)
        candidates = np.flatnonzero(optional)[::-1]
        survivors = np.ones(self.size, bool)
        survivors[candidates[np.argsort(worth[candidates], kind="stable")[:count]]] = False
        return survivors

    @property
    def _costs(self) -> np.ndarray:
        return np.zeros(self.size) if self._units.costs is None else self._units.costs[self.members]

    def _copies(self, x: np.ndarray) -> np.ndarray:
        x = x - x.mean(axis=0)
        lengths = np.linalg.norm(x, axis=0)
        x /= np.where(lengths > 0, lengths, 1)
        unit_of, required = self.unit_of_input, self.required
        costs = self._costs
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

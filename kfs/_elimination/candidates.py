"""Keep track of the feature groups still in the running, and decide which go next."""

from collections.abc import Callable

import numpy as np

from kfs._core import recipe
from kfs._core.groups import FeatureGroups
from kfs._core.order import content_order, name_order
from kfs._core.selection import Selection
from kfs._elimination.budget import Gains, best_basket, value_for_money
from kfs._elimination.copies import correlated_pairs
from kfs._elimination.saliency import Saliency


class Candidates:
    """It shrinks from every usable group to one, through k and through each size on the curve.

    A group has columns, and a column has inputs: rows of a model's first kernel. The methods
    that remove groups return the positions, among `inputs`, of those that stay.
    """

    def __init__(
        self,
        groups: FeatureGroups,
        column_of_input: np.ndarray,
        varying_columns: np.ndarray,
        wanted: int | None,
    ) -> None:
        self._groups, self._column_of_input = groups, column_of_input
        self._wanted = wanted and wanted + groups.n_uncounted
        self.members = groups.usable(varying_columns)
        self.inputs = np.flatnonzero(np.isin(groups.of_column[column_of_input], self.members))

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def is_affordable(self) -> bool:
        return self._groups.cost(self.members) <= self._groups.budget

    @property
    def required(self) -> np.ndarray:
        return self._groups.required[self.members]

    @property
    def can_shrink(self) -> bool:
        return self.size > self._fewest

    @property
    def group_of_input(self) -> np.ndarray:
        """Return, for each of `inputs`, its group's position in `members`."""
        return self._positions_of(self.column_of_input)

    @property
    def column_of_input(self) -> np.ndarray:
        return self._column_of_input[self.inputs]

    @property
    def required_inputs(self) -> np.ndarray:
        return self.required[self.group_of_input]

    @property
    def n_columns(self) -> np.ndarray:
        """Count each member's columns."""
        return np.bincount(self._positions_of(np.unique(self.column_of_input)))

    def recode(self, column_of_input: np.ndarray) -> None:
        """Go on with other inputs for the same columns."""
        self._column_of_input, self.inputs = column_of_input, np.arange(len(column_of_input))

    def sort_by_content(self, x: np.ndarray) -> np.ndarray:
        """Go on in an order that follows from these rows of the inputs, or else from the names."""
        by_name = np.argsort(self._name_ranks[self.group_of_input], kind="stable")
        order = by_name[
            content_order(x[:: len(x) // 1000 + 1, by_name], self.column_of_input[by_name])
        ]
        self.reorder(order)
        return order

    def reorder(self, order: np.ndarray) -> None:
        """Permute the inputs, and the members with them. Ties go to the earlier member."""
        self.inputs = self.inputs[order]
        self.members = self.members[np.argsort(np.unique(self.group_of_input, True)[1])]

    def selection(self, strengths: np.ndarray, is_real: np.ndarray | None = None) -> Selection:
        """Return the members as they stand, given how strongly each input drives the outputs, and
        whether it can be told from noise.
        """
        columns, column_of = np.unique(self.column_of_input, return_inverse=True)
        by_column = np.sqrt(np.bincount(column_of, np.square(strengths))) + 1e-30
        size, cost = self.size - self._groups.n_uncounted, self._groups.cost(self.members)
        above_noise = None if is_real is None else np.bincount(column_of, is_real) > 0
        shares = by_column / by_column.sum()
        return Selection(columns, shares, size, cost, not self.can_shrink, above_noise)

    def largest(self, values: np.ndarray) -> np.ndarray:
        """Return, for each member, the largest of its inputs' values, which aren't negative."""
        best = np.zeros(self.size)
        np.maximum.at(best, self.group_of_input, values)
        return best

    def room_for(self, count: int) -> int:
        """Return so many groups, or enough to leave a choice of k."""
        return max(count, 2 * (self._wanted or 0), 2 * self._fewest)

    def screen(self, relevance: np.ndarray) -> np.ndarray:
        """Cut a very wide table to the groups whose inputs explain most on their own."""
        excess = self.size - self.room_for(recipe.SCREENED)
        return self._drop(excess, self.largest(relevance), np.ones(self.size, bool))

    def drop_copies(self, x: np.ndarray, compared: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Drop groups that repeat a kept, cheaper or shorter-named one, as far as k allows.

        `x` holds rows of the inputs, of which only the `compared` ones count.
        """
        is_copy = self._copies(x[:, compared], self.group_of_input[compared])
        return self._drop(
            min(is_copy.sum(), self.size - (self._wanted or self._fewest)), 1.0 - is_copy, is_copy
        )

    def shrink(
        self, saliency: Saliency, worth: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """Take one step down, by saliency or by the `worth` of the members in a mask."""
        alive, goal, was_affordable = (
            np.ones(self.size, bool),
            self.next_size,
            self.is_affordable,
        )
        optional = ~self._protected(saliency.gains)
        while (excess := alive.sum() - goal) > 0 and (alive & optional).any():
            count = 1 if saliency.compensates else excess
            values = worth(alive) if worth else saliency.values()
            for group in self._least_valuable(count, values, alive & optional).tolist():
                saliency.remove(group)
                alive[group] = False
            if not was_affordable and self._groups.cost(self.members[alive]) <= self._groups.budget:
                break  # the largest panel within the budget is a stop of its own
        return self.retain(alive)

    def retain(self, alive: np.ndarray) -> np.ndarray:
        """Keep the members in this mask."""
        staying = np.flatnonzero(alive[self.group_of_input])
        self.members, self.inputs = self.members[alive], self.inputs[staying]
        return staying

    def _positions_of(self, columns: np.ndarray) -> np.ndarray:
        """Return those of these columns' groups, in `members`."""
        positions = np.empty(len(self._groups.names), int)
        positions[self.members] = np.arange(self.size)
        return positions[self._groups.of_column[columns]]

    @property
    def _fewest(self) -> int:
        return max(1 + self._groups.n_uncounted, int(self.required.sum()))

    @property
    def next_size(self) -> int:
        """Return the size after one more step."""
        on_curve = (size + self._groups.n_uncounted for size in recipe.CURVE_SIZES)
        stops = (*on_curve, self._wanted or 1, self._fewest)
        next_stop = max(stop for stop in stops if stop < self.size)
        share = recipe.REMOVAL if self.size <= recipe.MANY_GROUPS else recipe.EARLY_REMOVAL
        n_steps = np.ceil(np.log(next_stop / self.size) / np.log(1 - share) - 0.25)
        even_step = round(self.size * (next_stop / self.size) ** (1 / max(n_steps, 1)))
        return min(even_step, self.size - 1)

    def _drop(self, count: int, values: np.ndarray, optional: np.ndarray) -> np.ndarray:
        alive = np.ones(self.size, bool)
        if count > 0:
            optional = optional & ~self._protected(lambda _: values)
            alive[self._least_valuable(count, values, optional)] = False
        return self.retain(alive)

    def _protected(self, gains: Gains) -> np.ndarray:
        """Return the required groups or, while over budget, the best that the budget can buy."""
        if self.is_affordable:
            return self.required
        return best_basket(gains, self._costs, self.required, self._groups.budget, self._wanted)

    def _least_valuable(self, count: int, values: np.ndarray, optional: np.ndarray) -> np.ndarray:
        """Return up to `count` of the optional members. Of equals, the later goes first."""
        worth = values if self.is_affordable else value_for_money(values, self._costs)
        choices = np.flatnonzero(optional)[::-1]
        return choices[np.argsort(worth[choices], kind="stable")[:count]]

    @property
    def _name_ranks(self) -> np.ndarray:
        return np.argsort(name_order([self._groups.names[member] for member in self.members]))

    @property
    def _costs(self) -> np.ndarray:
        costs = self._groups.costs
        return np.zeros(self.size) if costs is None else costs[self.members]

    def _copies(self, x: np.ndarray, group_of: np.ndarray) -> np.ndarray:
        """Return the members of which one preferred member repeats every input that varies
        in `x`.
        """
        costs, required = self._costs, self.required
        rank = np.argsort(np.lexsort((self._name_ranks, costs, ~required)))
        least = recipe.NEAR_COPY if costs.any() else recipe.SAME_COLUMN
        pairs, correlations = correlated_pairs(x, least)
        preferred, other = np.take_along_axis(pairs, np.argsort(rank[group_of[pairs]]), axis=1).T
        original, group = group_of[preferred], group_of[other]
        counts = (correlations > recipe.SAME_COLUMN) | (costs[original] < costs[group])
        counts &= (original != group) & ~required[group]
        # For each two members, how many inputs of the one the other repeats.
        repeats = np.unique((other * self.size + original)[counts])
        links = group_of[repeats // self.size] * self.size + repeats % self.size
        links, n_repeated = np.unique(links, return_counts=True)
        n_varying = np.bincount(group_of, np.ptp(x, axis=0) > 0)
        group, original = np.divmod(links[n_repeated == n_varying[links // self.size]], self.size)
        is_copy = np.zeros(self.size, bool)
        for each in sorted(np.unique(group), key=rank.__getitem__):
            originals = original[slice(*np.searchsorted(group, [each, each + 1]))]
            is_copy[each] = not is_copy[originals].all()
        return is_copy

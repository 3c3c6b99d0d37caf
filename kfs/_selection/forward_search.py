"""Choose the columns: add the best group again and again, then try to exchange each."""

import numpy as np

from kfs._core import recipe
from kfs._core.groups import FeatureGroups
from kfs._core.selection import Selection
from kfs._elimination.budget import best_basket
from kfs._models.rebuilding.regression import ComponentRegression


class ForwardSelection:
    def __init__(
        self, regression: ComponentRegression, groups: FeatureGroups, varying_columns: np.ndarray
    ) -> None:
        self._regression, self._groups = regression, groups
        self._costs = np.zeros(len(groups.names)) if groups.costs is None else groups.costs
        self._usable = groups.usable(varying_columns)
        self._order = np.flatnonzero(groups.required).tolist()  # of joining, whatever the cost
        self.fewest = max(len(self._order), 1)
        optional = np.setdiff1d(self._usable, self._order)
        totals = groups.cost(groups.required) + np.cumsum(np.sort(self._costs[optional]))
        self.most = len(self._order) + int(np.count_nonzero(totals <= groups.budget))

    def select(self, size: int, exchanges: bool) -> Selection:
        """Select as near to `size` groups as the constraints allow."""
        size, groups = int(np.clip(size, self.fewest, self.most)), self._groups
        while len(self._order) < size:
            taken = self._mask(self._order)
            self._order.append(self._best(self._regression.gains(taken), ~taken))
        taken = self._mask(self._order[:size])
        if groups.cost(taken) > groups.budget:
            taken = self._within_budget(size)
        for _ in range(recipe.EXCHANGES if exchanges else 0):
            for group in np.flatnonzero(taken & ~groups.required):
                taken[group] = False
                is_affordable = self._costs <= groups.budget - groups.cost(taken)
                is_affordable[group] = True  # whatever the rounding
                taken[self._best(self._regression.gains(taken), ~taken & is_affordable)] = True
        strengths = self._regression.strengths(taken) + 1e-30
        columns, shares = np.flatnonzero(taken[groups.of_column]), strengths / strengths.sum()
        return Selection(columns, shares, size, groups.cost(taken), size == self.fewest)

    def _within_budget(self, size: int) -> np.ndarray:
        usable, groups = self._usable, self._groups
        basket = best_basket(
            lambda basket: self._regression.gains(self._mask(usable[basket]))[usable],
            self._costs[usable],
            groups.required[usable],
            groups.budget,
            size,
        )
        return self._mask(usable[basket])

    def _best(self, gains: np.ndarray, is_open: np.ndarray) -> int:
        """Of equals, take the cheaper and then the earlier."""
        choices = self._usable[is_open[self._usable]]
        choices = choices[gains[choices] >= (1 - 1e-5) * gains[choices].max()]
        return int(choices[self._costs[choices].argmin()])

    def _mask(self, groups: list[int] | np.ndarray) -> np.ndarray:
        mask = np.zeros(len(self._costs), bool)
        mask[groups] = True
        return mask

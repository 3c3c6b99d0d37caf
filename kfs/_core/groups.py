"""What is selected or dropped as one: a column, or a named group of columns."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from kfs._core.errors import InputError, listing

Column = str | int


@dataclass(frozen=True)
class FeatureGroups:
    """The user's constraints, by position. k counts groups, and a lone column is one."""

    of_column: np.ndarray  # each column's group
    names: tuple[str, ...]
    required: np.ndarray
    costs: np.ndarray | None = None
    max_cost: float | None = None
    n_uncounted: int = 0  # so many of the required groups, the covariates, don't count toward k

    @classmethod
    def resolve(
        cls,
        columns: Sequence[str],
        keep: Iterable[Column] | Column | None = None,
        groups: Mapping[str, Iterable[Column]] | None = None,
        costs: Mapping[Column, float] | None = None,
        max_cost: float | None = None,
        unusable: Collection[str] = (),
    ) -> "FeatureGroups":
        """Look the names up. `unusable` columns can never be selected, so they need no cost."""
        finder = _Finder(columns, groups or {})
        owner: dict[int, str] = {}
        for group, members in finder.groups.items():
            for position in members:
                if owner.setdefault(position, group) != group:
                    raise InputError(
                        f"Column {columns[position]!r} is in the groups {owner[position]!r} and "
                        f"{group!r}. Put each column in one group."
                    )
        group_of: dict[str | int, int] = {}
        of_column = np.array(
            [group_of.setdefault(owner.get(j, j), len(group_of)) for j in range(len(columns))]
        )
        names = tuple(key if isinstance(key, str) else columns[key] for key in group_of)
        required = np.zeros(len(names), bool)
        for name in _as_list(keep):
            required[of_column[finder.find(name, "keep")]] = True
        if costs is None:
            if max_cost is not None:
                raise InputError("A budget needs costs. Give feature_costs (--costs) as well.")
            return cls(of_column, names, required)
        if max_cost is not None:
            max_cost = _amount(max_cost, "The budget")
        column_costs = finder.column_costs(costs, unusable)
        return cls(of_column, names, required, np.bincount(of_column, column_costs), max_cost)

    def cost(self, groups: np.ndarray) -> float:
        return 0.0 if self.costs is None else math.fsum(self.costs[groups])

    @property
    def budget(self) -> float:
        # The slack lets costs of 0.1 and 0.2 fit a budget of 0.3.
        return math.inf if self.max_cost is None else self.max_cost * (1 + 1e-9)

    def usable(self, varying_columns: np.ndarray) -> np.ndarray:
        """The groups that are required, or that vary and fit the budget beside those."""
        usable = np.zeros(len(self.names), bool)
        usable[self.of_column[varying_columns]] = True
        if self.costs is not None:
            usable &= self.costs + self.cost(self.required) <= self.budget
        return np.flatnonzero(usable | self.required)

    def check_size(self, size: int | None, varying_columns: np.ndarray) -> None:
        """Refuse a k or a budget that no panel can meet."""
        usable = np.union1d(self.of_column[varying_columns], np.flatnonzero(self.required))
        n_required = int(self.required.sum())
        noun = "columns" if len(self.names) == len(self.of_column) else "groups"
        if not len(varying_columns):
            raise InputError("No column varies, so there is nothing to select from.")
        if size is not None and not 1 <= size <= len(usable):
            raise InputError(
                f"Can't select {size} {noun}: {len(usable)} vary in this data "
                f"(n_features={len(self.of_column)}). Choose k from 1 to {len(usable)}."
            )
        if size is not None and size < n_required:
            raise InputError(
                f"{n_required} {noun} must be kept, but k is {size}. "
                f"Kept {noun} count toward k, so raise it to {n_required} or more."
            )
        if self.costs is not None:
            count = size or max(n_required, 1)
            optional = np.sort(self.costs[usable[~self.required[usable]]])
            least = self.cost(self.required) + optional[: count - n_required].sum()
            if least > self.budget:
                raise InputError(
                    f"The budget of {self.max_cost:g} is too small: the cheapest panel of {count} "
                    f"costs {least:g}. Raise the budget, or ask for fewer {noun}."
                )


class _Finder:
    """Turns the name of a column or group, or a column's position, into column positions."""

    def __init__(self, columns: Sequence[str], groups: Mapping[str, Iterable[Column]]) -> None:
        if not isinstance(groups, Mapping):
            raise InputError("feature_groups must map each group's name to its columns.")
        self.columns = columns
        self.positions = {name: j for j, name in enumerate(columns)}
        self.groups: dict[str, list[int]] = {}
        self.groups = {
            str(group): [
                j for name in _as_list(members) for j in self.find(name, f"group {group!r}")
            ]
            for group, members in groups.items()
        }

    def find(self, name: Column, where: str) -> list[int]:
        if isinstance(name, Integral) and 0 <= int(name) < len(self.columns):
            return [int(name)]
        if name in self.groups:
            return self.groups[str(name)]
        if name in self.positions:
            return [self.positions[str(name)]]
        raise InputError(
            f"Unknown column {name!r} in {where}. The columns are {listing(self.columns)}."
        )

    def column_costs(self, costs: Mapping[Column, float], unusable: Collection[str]) -> np.ndarray:
        if not hasattr(costs, "items"):
            raise InputError("feature_costs must map each column's or group's name to its cost.")
        amounts = np.full(len(self.columns), np.nan)
        for name, cost in costs.items():
            members = self.find(name, "the costs")
            if not np.isnan(amounts[members]).all():
                raise InputError(f"{name!r} is priced twice. Price a group or its columns.")
            amounts[members] = _amount(cost, f"The cost of {name!r}") / max(len(members), 1)
        unpriced = {self.columns[j] for j in np.flatnonzero(np.isnan(amounts)).tolist()} - set(
            unusable
        )
        if unpriced:
            raise InputError(
                f"No cost is given for {listing(sorted(unpriced))}. "
                "Price every column or its group; 0 is allowed."
            )
        return np.nan_to_num(amounts)


def _as_list(names: Iterable[Column] | Column | None) -> list[Column]:
    if names is None:
        return []
    return [names] if isinstance(names, str | int) else list(names)


def _amount(value: object, what: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{what} is {value!r}. It must be a number, 0 or more.")
    return float(value)

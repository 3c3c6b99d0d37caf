"""A group is what is selected or dropped as one: a column, or several under a name."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any

import numpy as np

from kfs._core.errors import InputError, listing

Column = str | int


@dataclass(frozen=True)
class FeatureGroups:
    """These are the user's constraints, by position. k counts groups, and a lone column is one."""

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
        covariates: Sequence[int] = (),
    ) -> "FeatureGroups":
        """Look the names up. `unusable` columns and covariates need no cost."""
        finder = _Finder(columns, {} if groups is None else groups)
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
        required[of_column[finder.find_all(keep, "keep")]] = True
        for position in owner.keys() & covariates:
            raise InputError(
                f"The covariate {columns[position]!r} is in the group {owner[position]!r}. "
                "Covariates are in every model, so leave it out of the groups."
            )
        required[of_column[list(covariates)]] = True
        if costs is None:
            if max_cost is not None:
                raise InputError("A budget needs costs. Give feature_costs (--costs) as well.")
            return cls(of_column, names, required, n_uncounted=len(covariates))
        if max_cost is not None:
            max_cost = _amount(max_cost, "The budget")
        free = {*unusable, *(columns[position] for position in covariates)}
        group_costs = np.bincount(of_column, finder.column_costs(costs, free))
        return cls(of_column, names, required, group_costs, max_cost, len(covariates))

    @property
    def required_columns(self) -> np.ndarray:
        """Return a mask."""
        return self.required[self.of_column]

    def without(self, columns: Collection[int]) -> "FeatureGroups":
        """These columns become groups of their own, so that no group brings them along."""
        shared = [j for j in columns if np.count_nonzero(self.of_column == self.of_column[j]) > 1]
        of_column = self.of_column.copy()
        of_column[shared] = len(self.names) + np.arange(len(shared))
        return replace(
            self,
            of_column=of_column,
            names=(*self.names, *[""] * len(shared)),
            required=np.pad(self.required, (0, len(shared))),
            costs=None if self.costs is None else np.pad(self.costs, (0, len(shared))),
        )

    def cost(self, groups: np.ndarray) -> float:
        return 0.0 if self.costs is None else math.fsum(self.costs[groups])

    @property
    def budget(self) -> float:
        # The slack lets costs of 0.1 and 0.2 fit a budget of 0.3.
        return math.inf if self.max_cost is None else self.max_cost * (1 + 1e-9)

    def usable(self, varying_columns: np.ndarray) -> np.ndarray:
        """Return the groups that are required, or that vary and fit the budget beside those."""
        usable = np.zeros(len(self.names), bool)
        usable[self.of_column[varying_columns]] = True
        if self.costs is not None:
            usable &= self.costs + self.cost(self.required) <= self.budget
        return np.flatnonzero(usable | self.required)

    def check_size(
        self, size: int | None, varying_columns: np.ndarray, set_aside: Collection[str] = ()
    ) -> None:
        """Refuse a k or a budget that no panel can meet."""
        usable = np.union1d(self.of_column[varying_columns], np.flatnonzero(self.required))
        n_required = int(self.required.sum()) - self.n_uncounted
        n_usable = len(usable) - self.n_uncounted
        noun = "columns" if len(self.names) == len(self.of_column) else "groups"
        aside = f" Set aside, unless you allow or keep them: {listing(set_aside)}." * bool(
            set_aside
        )
        if not len(varying_columns) or not n_usable:
            raise InputError(f"No column varies, so there is nothing to select from.{aside}")
        if size is not None and not 1 <= size <= n_usable:
            raise InputError(
                f"Can't select {size} {noun}: {n_usable} vary in this data "
                f"(n_features={len(self.of_column)}). Choose k from 1 to {n_usable}.{aside}"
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


def find_columns(columns: Sequence[str], given: Any, where: str) -> tuple[int, ...]:
    """Return the ascending positions of some names or positions, or of a mask."""
    return tuple(sorted(set(_Finder(columns, {}).find_all(given, where))))


class _Finder:
    """It turns the name of a column or group, or a column's position, into column positions."""

    def __init__(self, columns: Sequence[str], groups: Mapping[str, Iterable[Column]]) -> None:
        if not isinstance(groups, Mapping):
            raise InputError("feature_groups must map each group's name to its columns.")
        self.columns = columns
        self.positions = {name: j for j, name in enumerate(columns)}
        self.groups: dict[str, list[int]] = {}
        self.groups = {
            str(group): self.find_all(members, f"group {group!r}")
            for group, members in groups.items()
        }

    def find_all(self, given: Any, where: str) -> list[int]:
        """Return the columns of one name, of a list of them, or of a mask."""
        names = [] if given is None else _as_list(given)
        if not any(isinstance(name, bool | np.bool_) for name in names):
            return [j for name in self.spelled(names, where) for j in self.find(name, where)]
        if len(names) != len(self.columns) or np.array(names).dtype != bool:
            raise InputError(
                f"As a mask, {where} needs True or False for each of the {len(self.columns):,} "
                f"columns, and it has {listing(names)}."
            )
        return np.flatnonzero(names).tolist()

    def spelled(self, names: list[Any], where: str) -> list[Column]:
        """Whole numbers are positions, unless they can only be a frame's labels, such as 400."""
        numbers = [int(name) for name in names if isinstance(name, Integral)]
        are_labels = all(str(number) in self.positions for number in numbers)
        if are_labels and not all(0 <= number < len(self.columns) for number in numbers):
            return list(map(str, names))
        if are_labels and any(self.positions[str(number)] != number for number in numbers):
            warnings.warn(
                f"The numbers in {where} are taken as positions, though columns have those labels. "
                f"For a label, write it as text: '{numbers[0]}'.",
                stacklevel=2,
            )
        return [int(name) if isinstance(name, Integral) else str(name) for name in names]

    def find(self, name: Column, where: str) -> list[int]:
        if isinstance(name, int) and 0 <= name < len(self.columns):
            return [name]
        if isinstance(name, str):
            if name in self.groups:
                return self.groups[name]
            if name in self.positions:
                return [self.positions[name]]
            alike = [found for group, found in self.groups.items() if _key(group) == _key(name)]
            if len(alike := alike or self._columns_by_key.get(_key(name), [])) == 1:
                return alike[0]
        raise InputError(
            f"Unknown column {name!r} in {where}. The columns are {listing(self.columns)}."
        )

    @cached_property
    def _columns_by_key(self) -> dict[str, list[list[int]]]:
        found: dict[str, list[list[int]]] = {}
        for position, name in enumerate(self.columns):
            found.setdefault(_key(name), []).append([position])
        return found

    def column_costs(self, costs: Mapping[Column, float], unusable: Collection[str]) -> np.ndarray:
        if not hasattr(costs, "items"):
            raise InputError("feature_costs must map each column's or group's name to its cost.")
        amounts = np.full(len(self.columns), np.nan)
        names = self.spelled([name for name, _ in costs.items()], "the costs")
        for name, (_, cost) in zip(names, costs.items(), strict=True):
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


def _key(name: str) -> str:
    return " ".join(name.casefold().split())


def _as_list(given: Any) -> list[Any]:
    if isinstance(given, np.ndarray):
        return given.ravel().tolist()
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _amount(value: object, what: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{what} is {value!r}. It must be a number, 0 or more.")
    return float(value)

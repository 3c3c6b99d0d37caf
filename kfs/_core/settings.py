"""What the user asked for, and what one task asks of a solver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from kfs._core.groups import Units
from kfs._core.recipe import Recipe
from kfs._core.targets import Label

Penalty: TypeAlias = Literal["none", "frobenius", "l21", "l21m2"]
Metric: TypeAlias = str | Callable[..., float]

# The panel sizes that the curve scores and that `-k auto` chooses from.
CURVE_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 75, 100, 150, 200, 300, 500)


@dataclass(frozen=True)
class Settings:
    """A value of None leaves the choice to the solver."""

    units: Units
    metric: Metric
    size: int | None = None  # k, counted in units; None chooses it by cross-validation
    # "neural" follows the shrinking path; "fixed" trains once, and alpha decides what stays.
    method: Literal["neural", "fixed", "orthogonal"] = "neural"
    penalty: Penalty = "l21m2"
    alpha: float | None = None
    penalize_hidden: bool = False
    hidden: tuple[int, ...] | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    batch_size: int | None = None
    epochs: int | None = None
    class_weight: str | Mapping[Label, float] | None = None  # the one string is "balanced"
    seed: int = 0
    recipe: Recipe = field(default_factory=Recipe)


@dataclass(frozen=True)
class Goal:
    """Which models a task needs. None of this changes the columns that the path selects."""

    size: int | None = None  # refit the largest panel that is no larger than this
    brief: bool = False  # only its columns matter, so train its model briefly
    curve: bool = False  # a briefly trained model for every size on the curve
    baseline: bool = False  # a model on all the columns

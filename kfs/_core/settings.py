"""The settings hold what the user asked for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from kfs._core.groups import FeatureGroups
from kfs._core.targets import Label

PenaltyName: TypeAlias = Literal["none", "frobenius", "l21", "l21m2"]
Metric: TypeAlias = str | Callable[..., float]


@dataclass(frozen=True)
class Settings:
    """A value of None leaves the choice to the method."""

    feature_groups: FeatureGroups
    metric: Metric = ""  # empty until the target's family has settled the default
    size: int | None = None  # k, counted in groups; None chooses it by cross-validation
    penalty: PenaltyName = "l21m2"
    alpha: float | None = None
    penalize_hidden: bool = False
    hidden: tuple[int, ...] | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    batch_size: int | None = None
    epochs: int | None = None
    class_weight: str | Mapping[Label, float] | None = None  # the one string is "balanced"
    seed: int = 0
    metric_is_given: bool = False  # then it chooses k, in place of the target's proper metric
    covariates: tuple[int, ...] = ()  # columns in every model, which `feature_groups` requires
    family: str = "auto"  # how the target is distributed
    model: Literal["network", "linear"] = "network"  # the one that ships
    sensitivity: float | None = None  # sets the cut-off
    fdr: float | None = None  # selects by q-value, in place of k
    prevalence: float | None = None  # for the predictive values, in place of the rows' own

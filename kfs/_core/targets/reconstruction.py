"""Without a target, the table's own columns are predicted."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._core.targets.base import Target, Weights


def explained_variance(_: np.ndarray, misses: np.ndarray, weights: Weights) -> float:
    error, deviation = np.average(misses, axis=0, weights=weights)
    return 1 - error / deviation if deviation else np.nan


@dataclass(frozen=True)
class Reconstruction(Target):
    """`values` has no columns, since they would repeat the table.

    For the same reason a fold records two sums of squares for a row, and not its outputs: the
    model's misses, and those of the training means.
    """

    task = "unsupervised"
    metrics: ClassVar = {"explained_variance": explained_variance}
    reported = ("explained_variance",)
    proper_metric = "explained_variance"
    enough = recipe.ENOUGH_VARIANCE

    @classmethod
    def of(cls, n_rows: int, names: tuple[str, ...]) -> "Reconstruction":
        return cls(np.empty((n_rows, 0)), names)

    @property
    def n_outputs(self) -> int:
        return len(self.names)

    def describe(self) -> str:
        return f"reconstruction of all {self.n_outputs:,} columns"

    def check(self, source: str) -> None:
        if self.n_outputs < 2:
            raise InputError(
                f"{source} has {self.n_outputs} column of numbers (n_features={self.n_outputs}). "
                "Selection without a target needs at least two."
            )

"""The readers and the estimators hand a labelled table over as a `Dataset`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np
from scipy import sparse

from kfs._core.targets import Target


@runtime_checkable
class Stream(Protocol):
    """This table stays on disk. It is picklable, and safe to read from several threads."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def blocks(self, columns: np.ndarray) -> Iterator[np.ndarray]:
        """Yield these columns of every row, in file order, in float64 blocks of bounded size."""

    def portable(self) -> "Stream":
        """Return the same table for another machine: it carries its files, unless they are too
        large.
        """


# Floats, with NaN for a gap. A text column holds positions in `Dataset.categories[name]`.
Matrix: TypeAlias = np.ndarray | sparse.csr_array | Stream


@dataclass(frozen=True)
class Annotation:
    """This column stands beside the table. It is no feature and has no role.

    Ids are text, with "" for a gap. The others are floats, with NaN: a date is in seconds, and a
    category is a code.
    """

    kind: Literal["id", "date", "category", "number"]
    values: np.ndarray


@dataclass(frozen=True)
class Sites:
    """These are the hospitals or studies that the rows came from."""

    column: str
    names: tuple[str, ...]
    codes: np.ndarray  # for each row, a position in `names`


@dataclass(frozen=True)
class Dataset:
    """This holds the candidate columns `X`, their target, and what else is known about each row."""

    X: Matrix
    names: tuple[str, ...]
    target: Target
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    groups: np.ndarray | None = None  # one integer a subject
    time: np.ndarray | None = None  # numbers that order the rows
    weights: np.ndarray | None = None
    counted: tuple[int, ...] = ()  # the columns of `X` that were counts, and are now log CPM
    totals: np.ndarray | None = None  # of those counts, for each row
    annotations: Mapping[str, Annotation] = field(default_factory=dict)
    excluded: tuple[int, ...] = ()  # columns that no model may read
    sites: Sites | None = None
    blocks: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the columns of each file

    @property
    def n_rows(self) -> int:
        return self.X.shape[0]

    def block_of(self, column: int) -> str | None:
        return next((name for name, columns in self.blocks.items() if column in columns), None)

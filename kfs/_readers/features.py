"""Turning a table's columns into a matrix: numbers as they are, text as codes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kfs._core.dataset import Matrix
from kfs._core.errors import InputError, listing
from kfs._readers import cells
from kfs._readers.columns import Coding, codings, gap_numbers
from kfs._readers.ids import numeric_reasons
from kfs._readers.parquet import ParquetTable
from kfs._readers.table import ABSENT, ArrayTable, Table

STREAM_ABOVE_BYTES = 128 * 2**20
NOT_REBUILT = "text, and only numbers can be rebuilt"
_SAMPLE_ROWS = 2000  # of a streamed file, these tell which columns are ids or dates

Unseen: TypeAlias = dict[str, dict[str, None]]  # by column, the levels that became gaps


@dataclass
class Features:
    """Which columns are features, and how they are coded."""

    positions: list[int] = field(default_factory=list)
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    set_aside: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ParquetStream:
    """The `Stream` of a large Parquet table."""

    table: ParquetTable
    positions: np.ndarray  # ABSENT for a column that the file lacks
    coded: Sequence[Coding]
    keep: np.ndarray | None = None  # a mask of the file's rows

    @property
    def shape(self) -> tuple[int, int]:
        n_rows = self.table.n_rows if self.keep is None else int(self.keep.sum())
        return n_rows, len(self.positions)

    def blocks(self, columns: np.ndarray, unseen: Unseen | None = None) -> Iterator[np.ndarray]:
        distinct, order = np.unique(columns, return_inverse=True)
        is_present = self.positions[distinct] != ABSENT
        present, coded = distinct[is_present], [self.coded[at] for at in distinct[is_present]]
        for batch in self.table.batches(self.positions[present].tolist() or [0]):
            block = encode(batch, range(len(present)), coded, {} if unseen is None else unseen)
            block = _widened(block, is_present)
            if self.keep is not None:
                block = block[self.keep[batch.first_row : batch.first_row + batch.n_rows]]
            if block.shape[0]:
                yield np.asarray(block.take(order, axis=1), dtype=np.float64)

    def portable(self) -> "ParquetStream":
        return replace(self, table=self.table.portable())


def is_streamed(table: Table, n_columns: int) -> bool:
    return isinstance(table, ParquetTable) and 8 * table.n_rows * n_columns > STREAM_ABOVE_BYTES


def learn_features(
    table: Table,
    positions: Sequence[int],
    categorical: Collection[int],
    covariates: Collection[int],
    keep: np.ndarray,
    numbers_only: bool = False,
) -> tuple[Features, Matrix, int]:
    """Decide what each column is. Return that, the matrix of the kept rows, and its gap count."""
    sample, local = table, positions
    if isinstance(table, ParquetTable) and is_streamed(table, len(positions)):
        sample, local = table.in_memory(positions, _SAMPLE_ROWS), range(len(positions))
    parsed, is_text = sample.numbers(local)
    given = [table.names[position] for position in positions]
    reasons = {} if isinstance(table, ArrayTable) else numeric_reasons(given, parsed)
    features, kept = Features(), []
    for index, position in enumerate(positions):
        name = table.names[position]
        reason = None if position in covariates else reasons.get(index)
        if position in categorical:
            reason = None
            features.categories[name] = tuple(sorted(table.column(position).counts))
        elif is_text[index]:
            column = sample.column(local[index])
            reason = column.why_no_feature()
            if reason is None and sample is not table and column.values.dtype.kind != "b":
                column = table.column(position)
                reason = column.why_no_feature()
            if reason is None and numbers_only and column.levels():
                reason = NOT_REBUILT
            elif reason is None and (levels := column.levels()):
                features.categories[name] = levels
                features.warnings += case_warnings(name, levels)
            elif reason is None:
                column.numbers(may_be_categories=True)
                features.units |= {name: column.unit} if column.unit else {}
        if reason:
            features.set_aside[name] = reason
        else:
            features.positions.append(position)
            kept.append(index)
    if not kept:
        aside = f" Set aside: {listing(features.set_aside)}." if features.set_aside else ""
        raise InputError(
            f"{table.source} has no columns left to select from.{aside} {table.hint}".rstrip()
        )

    names = (table.names[position] for position in features.positions)
    coded = codings(names, features.categories, {"units": features.units})
    if sample is not table:
        return features, *read_matrix(table, features.positions, coded, keep, {})
    if len(kept) < len(positions):
        parsed, is_text = parsed[:, kept], is_text[kept]
    X = _finish(table, features.positions, coded, parsed, is_text, {})
    return features, *_kept_rows(X, keep)


def read_matrix(
    table: Table,
    positions: Sequence[int],
    coded: Sequence[Coding],
    keep: np.ndarray,
    unseen: Unseen,
) -> tuple[Matrix, int]:
    """The kept rows of columns whose coding is known, and how many gaps they have."""
    if not (isinstance(table, ParquetTable) and is_streamed(table, len(positions))):
        is_present = np.not_equal(positions, ABSENT)
        positions, coded = list(compress(positions, is_present)), list(compress(coded, is_present))
        return _kept_rows(_widened(encode(table, positions, coded, unseen), is_present), keep)
    stream = ParquetStream(table, np.array(positions), coded, None if keep.all() else keep)
    # This pass also finds a bad value or a damaged page now, and not an hour into training.
    blocks = stream.blocks(np.arange(len(positions)), unseen)
    return stream, sum(int(np.isnan(block).sum()) for block in blocks)


def encode(
    table: Table, positions: Sequence[int], coded: Sequence[Coding], unseen: Unseen
) -> np.ndarray | sparse.csr_array:
    return _finish(table, positions, coded, *table.numbers(positions), unseen)


def _finish(
    table: Table,
    positions: Sequence[int],
    coded: Sequence[Coding],
    X: np.ndarray | sparse.csr_array,
    is_text: np.ndarray,
    unseen: Unseen,
) -> np.ndarray | sparse.csr_array:
    """Fill in the columns that the fast path left, and refuse what isn't a number."""
    values = X if isinstance(X, np.ndarray) else X.data
    if gaps := gap_numbers(table.na):
        values[np.isin(values, np.array(gaps, values.dtype))] = np.nan
    is_coded = np.array([coding.levels is not None for coding in coded], dtype=bool)
    if not isinstance(X, np.ndarray):
        if is_coded.any():
            raise InputError(f"{table.source} is sparse, so it can't hold categories.")
        for index in X.indices[np.isinf(values)][:1]:
            table.column(positions[index]).numbers()  # raises, naming the row
        return X
    if is_text.any():
        X = X.astype(np.float64, copy=False)
    for index in np.flatnonzero(is_text | is_coded | np.isinf(X).any(axis=0)).tolist():
        column = table.column(positions[index])
        X[:, index], new = coded[index].apply(column)
        if new:
            unseen.setdefault(column.name, {}).update(dict.fromkeys(new))
    return X


def _widened(X: Any, is_present: np.ndarray) -> Any:
    """With empty columns in place of the absent ones."""
    if is_present.all():
        return X
    shape = X.shape[0], len(is_present)
    if sparse.issparse(X):
        return sparse.csr_array((X.data, np.flatnonzero(is_present)[X.indices], X.indptr), shape)
    wide = np.full(shape, np.nan, X.dtype)
    wide[:, is_present] = X
    return wide


def _kept_rows(X: np.ndarray | sparse.csr_array, keep: np.ndarray) -> tuple[Matrix, int]:
    X = X if keep.all() else X[np.flatnonzero(keep)]
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X), int(np.isnan(X).sum())
    return X, int(np.isnan(X.data).sum())


def case_warnings(name: str, levels: Sequence[str]) -> list[str]:
    """Levels aren't merged by case, since the genotypes AA, Aa and aa are different."""
    counts = Counter(map(cells.loose, levels))
    alike = [level for level in levels if counts[cells.loose(level)] > 1]
    message = f"Column {name!r} has levels that differ only in case, kept apart: {listing(alike)}."
    return [message] if alike else []

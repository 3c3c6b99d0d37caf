"""Decide which columns of a training table are features, and how each is coded."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pandas as pd

from kfs._core.dataset import Matrix
from kfs._core.errors import InputError
from kfs._core.matrix import refuse_extremes
from kfs._intake import cells
from kfs._intake.columns import Coding, Column, codings, find_levels, learn_coding
from kfs._intake.features.inserting import inserted
from kfs._intake.features.matrices import count_gaps, kept_rows, plain_numbers, read_matrix
from kfs._intake.formats.parquet import ParquetTable
from kfs._intake.roles.ids import numeric_reasons
from kfs._intake.roles.labelled import Labelled
from kfs._intake.roles.places import Place
from kfs._intake.tables.table import Table

NOT_REBUILT = "text, and only numbers can be rebuilt"
_SAMPLE_ROWS = 2000  # of a streamed file, these tell which columns are ids or dates


@dataclass
class Features:
    X: Matrix = field(init=False)
    n_gaps: int = 0
    positions: list[int] = field(default_factory=list)  # in the table
    names: list[str] = field(default_factory=list)  # with the covariates from elsewhere
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    spellings: dict[str, dict[str, int]] = field(default_factory=dict)  # other ones, with the code
    merged: list[str] = field(default_factory=list)  # where a level had several spellings
    left_behind: list[str] = field(default_factory=list)  # blank in the kept rows, and only there
    set_aside: dict[int, str] = field(default_factory=dict)  # position -> why

    def record(self, column: Column, coding: Coding) -> None:
        if coding.levels is not None:
            self.categories[column.name] = tuple(coding.levels)
            stored = [
                text for text in pd.unique(column.values.astype(object)) if isinstance(text, str)
            ]
            codes = find_levels([*map(cells.to_text, stored)], coding.levels)
            pairs = zip(stored, codes, strict=True)
            if others := {t: at for t, at in pairs if at is not None and t != coding.levels[at]}:
                self.spellings[column.name] = others
            self.merged += [column.name] * (len(coding.levels) < len(column.counts))
        elif coding.unit:
            self.units[column.name] = coding.unit


def learn_features(
    table: Table,
    positions: Sequence[int],
    keep: np.ndarray,
    categorical: Collection[int] = (),
    measured: Collection[int] = (),
    numbers_only: bool = False,
) -> Features:
    """Read these columns of the kept rows. Those in `measured` are no counters or dates."""
    sample, local = table, positions
    if isinstance(table, ParquetTable) and table.is_streamed(len(positions)):
        sample, local = table.in_memory(positions, _SAMPLE_ROWS), range(len(positions))
    is_coded = np.isin(positions, list(categorical))
    X, left = plain_numbers(sample, local, is_coded)
    found, names = Features(), [table.names[position] for position in positions]
    if not table.is_matrix:
        reasons = {positions[index]: why for index, why in numeric_reasons(names, X).items()}
        found.set_aside = {
            at: why for at, why in reasons.items() if at not in {*measured, *categorical}
        }
    for index in left:
        column = sample.column(local[index])
        read = learn_coding(column, is_coded[index])
        if sample is table and not isinstance(read, str):
            X[:, index] = read[1]
        elif not isinstance(read, str) and column.values.dtype.kind != "b":
            read = learn_coding(column := table.column(positions[index]), is_coded[index])
        if isinstance(read, str):
            found.set_aside[positions[index]] = read
        elif numbers_only and read[0].levels and not is_coded[index]:
            found.set_aside[positions[index]] = NOT_REBUILT
        else:
            found.record(column, read[0])

    kept = [index for index, position in enumerate(positions) if position not in found.set_aside]
    found.positions, found.names = [positions[i] for i in kept], [names[i] for i in kept]
    X = X if len(kept) == len(positions) else X[:, kept]
    refuse_extremes(X, found.names)
    if sample is table or not kept:
        found.X, n_gaps = kept_rows(X, keep[: X.shape[0]])
    else:
        coded = codings(found.names, found.categories, {"units": found.units})
        found.X, n_gaps = read_matrix(table, found.positions, coded, keep, {})
    found.n_gaps = int(n_gaps.sum())
    is_left_behind = (n_gaps == found.X.shape[0]) & (count_gaps(X) < X.shape[0])
    found.left_behind = list(compress(found.names, is_left_behind))
    return found


def add_covariates(found: Features, labelled: Labelled, categorical: Sequence[str]) -> None:
    """Those from a labels file or `obs` follow the data's own columns."""
    roles, values = labelled.roles, {}
    as_categories = set(map(roles.find, roles.split(categorical)))
    for place in roles.covariates:
        column = labelled.column(place)
        if not column.counts:
            raise InputError(f"--covariates names {column.name!r}, which has no values.")
        is_own = roles.is_candidate(place)
        read = (
            found.set_aside.get(place.position)
            if is_own
            else learn_coding(column, place in as_categories)
        )
        if isinstance(read, str):
            raise InputError(
                f"--covariates names {place.name!r}, which isn't read as a measurement ({read}). "
                f"Turn it into numbers or, for categories, add --categorical {place.name!r}."
            )
        if read:
            found.record(column, read[0])
            found.n_gaps += int(np.isnan(read[1]).sum())
            values[len(found.names)] = read[1]
            found.names.append(place.name)
    found.X = inserted(found.X, values, has_codes=bool(found.categories))


def describe_covariates(labelled: Labelled) -> dict[str, list[str]]:
    """Return what finding them in another file needs.

    A gene may be named like a covariate, as with the status of TP53, and must never stand for it.
    """
    roles, shadowed = labelled.roles, []
    own_names = roles.data.names[: roles.data.n_candidates]
    for place in roles.covariates:
        (at,) = cells.find_names([place.name], own_names)
        if at is not None and not roles.is_candidate(place):
            texts = (labelled.column(each).texts() for each in (place, Place(roles.data, at)))
            ours, theirs = (list(map(cells.loose, column)) for column in texts)
            shadowed += [place.name] * (ours != theirs)
    found = {"covariates": [place.name for place in roles.covariates], "shadowed": shadowed}
    return {key: names for key, names in found.items() if names}

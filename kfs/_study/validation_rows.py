"""The cohort of a validation: from Python's arrays, and which of its rows can be scored."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from kfs._checks.independence import find_units
from kfs._checks.overlap import repeated_rows, shared_subjects
from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.targets import KINDS, Classification, Multilabel, Regression, Survival, Target
from kfs._deploy.table_rows import as_matrix
from kfs._readers.cohort import Cohort
from kfs._readers.frames import as_pandas

MOST_LEVELS = 50  # of a column that splits the scores


@dataclass(frozen=True)
class Scorable:
    """A cohort that has passed every check which needs no model."""

    cohort: Cohort  # with the subjects or the order in time that were found
    rows: np.ndarray
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def scorable(cohort: Cohort, training: Dataset | None = None) -> Scorable:
    """`training`, in the same columns, leaves out the rows that a model has in effect seen."""
    is_new, notes, warnings = np.ones(cohort.n_rows, bool), [], []
    if training is not None:
        for is_seen, what in (
            (repeated_rows(training, cohort), "repeat training rows"),
            (shared_subjects(training, cohort), "are of subjects in training"),
        ):
            if count := np.count_nonzero(is_seen & is_new):
                counted = f"{count:,} of the {cohort.n_rows:,} rows in {cohort.source} {what}"
                warnings.append(f"{counted}. They would flatter the score, so they are left out.")
                is_new &= ~is_seen
                if is_new.sum() < 2:
                    raise InputError(
                        f"{counted}, which leaves none to test on. Use other subjects."
                    )
    rows = np.flatnonzero(is_new)
    refuse_unscorable(cohort, rows)
    if cohort.groups is None:
        units = find_units(cohort)
        cohort = replace(cohort, groups=units.groups, time=units.time)
        if units.groups is not None or units.time is not None:
            notes.append(
                f"The rows of {cohort.source} aren't independent (found by {units.source}), and "
                "the intervals allow for that."
            )
    return Scorable(cohort, rows, notes, warnings)


def refuse_unscorable(cohort: Cohort, rows: np.ndarray) -> None:
    target, source = cohort.target, cohort.source
    values = target.values[rows]
    if len(rows) < 2:
        raise InputError(f"{source} has {len(rows)} row(s) to score. A score needs at least two.")
    if target.classes and len(present := np.unique(values)) < 2:
        raise InputError(
            f"{source} has only one class, {listing([target.classes[present[0]]])}, and a score "
            "needs at least two. To see what its rows are predicted to be, use kfs-predict."
        )
    if isinstance(target, Survival):
        if not values[:, 0].any():
            raise InputError(f"No row of {source} has an event, and a score needs some.")
    elif values.size and not (np.fmax.reduce(values) > np.fmin.reduce(values)).any():
        raise InputError(f"{listing(target.names)} is the same in every row of {source}.")
    for column, texts in cohort.by.items():
        if (count := len(set(texts))) > MOST_LEVELS:
            raise InputError(
                f"{column!r} has {count:,} different values, and scores can be split by at most "
                f"{MOST_LEVELS}. Name a column such as site or sex. For subjects, use --group."
            )


def from_arrays(card: ModelCard, X: Any, y: Any, groups: Any, by: Any) -> Scorable:
    """`y`, `groups` and `by` may each be the name of a column of `X`."""
    from kfs._estimators import inputs  # it imports scikit-learn, which the command does without

    matrix, frame = as_matrix(X, card), as_pandas(X)
    n_rows = matrix.shape[0]

    def columns(given: Any, role: str) -> pd.DataFrame:
        if isinstance(given, str):
            if frame is None or given not in frame:
                raise InputError(f"{role} names the column {given!r}, which X doesn't have.")
            given = frame[given]
        if (found := as_pandas(given)) is None:
            found = pd.DataFrame(given if hasattr(given, "name") else np.asarray(given))
        if len(found) != n_rows:
            raise InputError(f"X has {n_rows:,} rows, and {role} has {len(found):,}.")
        return found.rename(columns=lambda name: name if isinstance(name, str) else role)

    labels = columns(y, "y")
    is_gap = labels.isna()
    has_target = ~(is_gap.any(axis=1) if card.task == Survival.task else is_gap.all(axis=1))
    rows = np.flatnonzero(has_target)
    if card.task == Survival.task:
        target = inputs.survival_target(labels.iloc[rows])
    else:
        target = _target(card, labels.iloc[rows])
    subjects = None if groups is None else inputs.row_groups(columns(groups, "groups"), n_rows)
    levels = (
        {} if by is None else dict(columns(by, "by").rename(columns={"by": "subgroup"}).items())
    )
    has_ids = frame is not None and not isinstance(frame.index, pd.RangeIndex)
    ids = frame.index.to_numpy() if frame is not None and has_ids else np.arange(1, n_rows + 1)
    cohort = Cohort(
        (matrix if matrix.dtype.kind == "f" else matrix.astype(float))[rows],
        tuple(card.features),
        target,
        {name: tuple(each) for name, each in card.categories.items()},
        groups=None if subjects is None else subjects[rows],
        source="the new cohort",
        absent=(),
        ids=ids[rows],
        by={name: _texts(column)[rows] for name, column in levels.items()},
        notes=[f"Left out {n_rows - len(rows):,} row(s) without a target."] * (len(rows) < n_rows),
    )
    return scorable(cohort)


def _texts(column: pd.Series) -> np.ndarray:
    return np.where(column.isna(), "", column.astype(str)).astype(object)


def _target(card: ModelCard, y: pd.DataFrame) -> Target:
    names = tuple(card.targets or y.columns)
    if y.shape[1] != len(names):
        raise InputError(f"y has {y.shape[1]} columns, and the model predicts {listing(names)}.")
    y = y[list(names)] if set(names) == set(y.columns) else y
    if card.classes:
        return Classification(_codes(card, y.iloc[:, 0]), names, tuple(card.classes))
    try:
        values = y.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"The model predicts numbers, and y has something else: {error}") from None
    if np.isinf(values).any():
        raise InputError("y has an infinite value. Make it a gap (NaN).")
    if card.task == Multilabel.task and not np.isin(values[~np.isnan(values)], (0, 1)).all():
        raise InputError("The model predicts several labels, so y must hold only 0 and 1.")
    return KINDS[card.task or Regression.task](values, names)


def _codes(card: ModelCard, labels: pd.Series) -> np.ndarray:
    """A label matches by its value, so that 1.0 is 1, or else by its text."""
    known = {key: code for code, label in enumerate(card.classes) for key in (str(label), label)}
    codes, present = pd.factorize(labels)
    found = [known.get(label, known.get(str(label))) for label in present]
    if unseen := [label for label, code in zip(present, found, strict=True) if code is None]:
        raise InputError(
            f"y has labels that the model never saw: {listing(unseen)}. "
            f"Its classes are {listing(card.classes, 20)}. Recode them, or leave those rows out."
        )
    return np.array(found, int)[codes]

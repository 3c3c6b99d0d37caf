"""Work out which rows of a cohort can be scored."""

from dataclasses import dataclass, field, replace

import numpy as np

from kfs._checks.independence import find_units
from kfs._checks.overlap import repeated_rows, shared_subjects
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.targets import Survival
from kfs._intake.cohort import Cohort

MOST_LEVELS = 50  # of a column that splits the scores


@dataclass(frozen=True)
class Scorable:
    """This cohort has passed every check which needs no model."""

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

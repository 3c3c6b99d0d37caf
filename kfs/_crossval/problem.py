"""Go from what the user gave to what can be trained on: the checks run here, and are acted on."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from kfs._checks.independence import Units, find_units, subject_columns
from kfs._checks.intervals import start_column
from kfs._checks.restated import restating_columns
from kfs._core.counts import as_counts
from kfs._core.dataset import Dataset, Matrix
from kfs._core.errors import InputError
from kfs._core.result import Splitting
from kfs._core.settings import Settings
from kfs._core.spelling import PYTHON, Spelling
from kfs._core.targets import Classification
from kfs._crossval.cutoff import check_sensitivity
from kfs._crossval.discoveries import check_level
from kfs._crossval.folds import Folds
from kfs._crossval.runner import Runner
from kfs._crossval.search import Search
from kfs._encoding.standardise import varying_columns
from kfs._encoding.training_set import with_family
from kfs._evidence.metrics import checked_metric
from kfs._selection.method import Method


@dataclass(frozen=True)
class Problem:
    data: Dataset
    settings: Settings
    method: Method
    folds: Folds
    splitting: Splitting
    excluded: dict[str, str]  # column -> why no model may read it
    confounders: dict[str, np.ndarray]  # those that no split can tell from the target
    as_read: Matrix  # the table's values, before any counts were normalised

    def search(self, runner: Runner) -> Search:
        return Search(self.data, self.settings, self.method, self.folds, runner)


def pose(
    data: Dataset,
    settings: Settings,
    method: Method,
    folds: Folds,
    *,
    counts: bool = False,
    independent_rows: bool = False,
    allowed: Collection[int] = (),
    spelling: Spelling = PYTHON,
) -> Problem:
    """Columns that are `allowed` or required stay, whatever the checks make of them."""
    groups = settings.feature_groups
    protected = {*allowed, *np.flatnonzero(groups.required_columns).tolist()}
    folds.refuse_leaks(data)
    _refuse_intervals(data, {*allowed}, spelling)
    if folds.runs_forward and data.time is None:  # so that the inner folds do too
        data = replace(data, time=np.arange(data.n_rows, dtype=float))
    units = _units(data, folds, independent_rows, protected)
    reasons = {j: f"it {why}" for j, why in restating_columns(data).items()}
    reasons |= dict.fromkeys(units.columns, "it names the subjects")
    reasons = {column: reasons[column] for column in sorted(reasons.keys() - protected)}
    data = replace(data, groups=units.groups, time=units.time, excluded=tuple(reasons))
    folds = replace(folds, count=min(folds.count, units.most_folds or folds.count))
    if data.time is not None and units.reason:  # the user couldn't know that these folds are fixed
        folds = replace(folds, repeats=1)
    as_read = data.X
    if counts:
        data = as_counts(data, (*settings.covariates, *data.excluded))
    data = with_family(data, np.arange(data.n_rows), settings.family)

    settings = replace(
        settings,
        feature_groups=groups.without(data.excluded),
        metric=checked_metric(settings.metric or None, data),
    )
    if settings.sensitivity is not None:
        check_sensitivity(data, settings.sensitivity)
    if settings.prevalence is not None and len(data.target.classes) != 2:
        raise InputError(f"A prevalence needs two classes, and this is {data.target.describe()}.")
    if settings.fdr is not None:
        check_level(settings.fdr)
    excluded = {data.names[column]: why for column, why in reasons.items()}
    settings.feature_groups.check_size(settings.size, varying_columns(data), excluded)
    method.check(data)
    splitting = _splitting(data, units, spelling)
    return Problem(data, settings, method, folds, splitting, excluded, units.confounders, as_read)


def _refuse_intervals(data: Dataset, allowed: Collection[int], spelling: Spelling) -> None:
    if name := start_column(data, allowed):
        stop = data.target.names[1]
        raise InputError(
            f"Each row seems to be an interval from {name!r} to {stop!r}, and kfs needs one row "
            f"for a subject's whole follow-up. Keep each subject's first row, with the {stop!r} "
            f"and the event of the last. If {name!r} is a measurement, pass "
            f"{spelling.allow([name])}."
        )


def with_positive(target: Classification) -> Classification:
    """Of two classes, one is of interest even if the user named none."""
    is_open = target.n_outputs == 2 and target.positive is None
    return replace(target, positive=target.likely_positive) if is_open else target


def _units(
    data: Dataset, folds: Folds, independent_rows: bool, protected: Collection[int]
) -> Units:
    """Return what the user chose, or else what the table shows."""
    if data.groups is not None or data.time is not None:
        columns = () if data.groups is None else tuple(subject_columns(data))
        source = "the subjects that were given" if data.time is None else "the order that was given"
        return Units(data.groups, data.time, source, columns=columns)
    if independent_rows:
        return Units(source="the rows were declared independent")
    if folds.given or not folds.shuffle:
        return Units(source="the folds that were asked for")
    found = find_units(data, protected)
    if data.sites and (found.time is not None or _are_sites(found.groups, data.sites.codes)):
        return Units()  # what the rows share is their site, which is held out anyway
    return found


def _are_sites(groups: np.ndarray | None, sites: np.ndarray) -> bool:
    return groups is not None and len(np.unique(groups)) <= len(np.unique(sites))


def _splitting(data: Dataset, units: Units, spelling: Spelling) -> Splitting:
    n_subjects = data.n_rows if data.groups is None else len(np.unique(data.groups))
    reason = units.reason and f"{units.reason} {spelling.independent_rows} overrules that."
    if data.sites:
        return Splitting("sites", f"the column {data.sites.column!r}", n_subjects, reason)
    if data.time is not None:
        return Splitting("time", units.source, n_subjects, reason)
    return Splitting(
        "rows" if data.groups is None else "subjects", units.source, n_subjects, reason
    )

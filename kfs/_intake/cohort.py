"""Read labelled rows for a model: a `--test` file, or a cohort to validate on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.matrix import blocks, dense_blocks
from kfs._core.targets import (
    Classification,
    Multilabel,
    Reconstruction,
    Regression,
    Survival,
    Target,
)
from kfs._intake.columns import ID, unseen_warning
from kfs._intake.features.as_trained import open_for, trained_options
from kfs._intake.features.inserting import inserted
from kfs._intake.features.matching import blank_names
from kfs._intake.features.matrices import Unseen, encode_columns, read_matrix
from kfs._intake.files import Files
from kfs._intake.options import ReadOptions
from kfs._intake.ranges import BY_CHANCE
from kfs._intake.roles import ids, targets
from kfs._intake.roles.annotations import read_annotations
from kfs._intake.roles.labelled import Labelled, label
from kfs._intake.roles.places import Roles
from kfs._intake.tables.table import ABSENT


@dataclass(frozen=True, kw_only=True)
class Cohort(Dataset):
    """It has the model's columns and classes. Columns that its file lacks are empty."""

    source: str
    absent: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()  # columns with no value, in ten rows or more
    ids: np.ndarray | None = None
    by: Mapping[str, np.ndarray] = field(default_factory=dict)  # text, with "" for a gap
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def require_candidates(self, training: Dataset) -> None:
        """Refuse a test cohort with no values for a column that training may select."""
        lacking = np.flatnonzero(np.isin(self.names, [*self.absent, *self.blank]))
        columns = np.setdiff1d(lacking, training.excluded).astype(np.int64)
        if not len(columns):
            return
        low, high = np.full((2, len(columns)), np.nan)
        gap_shares = np.zeros(len(columns))
        for block in dense_blocks(training.X, np.arange(training.n_rows), columns):
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
            gap_shares += np.isnan(block).sum(axis=0) / training.n_rows
        is_chance = gap_shares**self.n_rows > BY_CHANCE  # it was seldom measured in training either
        is_chance &= np.isin(np.take(self.names, columns), self.blank)
        needed = {self.names[column] for column in columns[(low < high) & ~is_chance]}
        for assay, own in training.blocks.items():
            if {training.names[at] for at in own} <= set(self.absent):
                raise InputError(
                    f"{self.source} lacks the whole block {assay!r}. Give its file as another "
                    f"--test, or leave the file of {assay!r} out of the training data."
                )
        for problem, found in (("lacks", self.absent), ("has no values in", self.blank)):
            if missing := [name for name in found if name in needed]:
                raise InputError(
                    f"{self.source} {problem} {len(missing):,} of the columns that may be "
                    f"selected: {listing(missing, 20)}. Add them to it, or --drop them."
                )


def load_labelled(
    source: Files | Roles,
    options: ReadOptions,
    card: ModelCard,
    by: Sequence[str] = (),
    subjects: Sequence[str] = (),
    may_lack: bool = False,
) -> Cohort:
    """Read the model's inputs and the target. What `options` don't say is as in training.

    `by` names columns to return as text. The `subjects` of training keep their numbers in `groups`.
    """
    is_assumed = not options.target_names
    options = trained_options(_with_trained_roles(options, card), card)
    options = replace(options, columns=(*options.columns, *by))
    opened = open_for(card, source, options, True, may_lack)
    table, names, coded = opened.roles.data, opened.card.features, opened.coded
    notes, warnings, unseen = [*table.notes, *opened.notes], list[str](), Unseen()
    options = _where_found(options, opened.roles)
    if is_assumed and not _has_target(opened.roles, options):
        if (opened.roles.labels and not opened.roles.is_paired and options.target) or table.targets:
            options = replace(options, target=())  # the file's own, or the labels file's only one
        elif may_lack and options.target_names:
            lacking = f"{table.source} lacks the target {listing(options.target_names)}"
            raise InputError(f"{lacking}. Name the file of labels with --test-labels.")
        else:
            options = replace(options, task=Reconstruction.task, event=None, duration=None)
    options = replace(options, covariates=tuple(p.name for p in opened.described.values()))
    labelled = label(opened.roles, options, notes, warnings)

    own, positions = list(opened.own), list(opened.own.values())
    X, n_gaps = read_matrix(table, positions, [coded[at] for at in own], labelled.keep, unseen)
    columns = {index: labelled.column(place) for index, place in opened.described.items()}
    described = encode_columns(columns, coded, unseen)
    X = inserted(X, described, has_codes=bool(card.categories) and not card.counts)
    if card.counts:
        parts = [opened.inputs(b, card) for b in blocks(X, *map(np.arange, X.shape))]
        X = sparse.vstack(parts, "csr") if sparse.issparse(X) else np.concatenate(parts)
    absent = tuple(names[index] for index, at in opened.own.items() if at == ABSENT)
    n_gaps = np.r_[n_gaps, [np.isnan(values).sum() for values in described.values()]]
    blank = blank_names([names[index] for index in (*own, *described)], n_gaps, X.shape[0])

    is_streamed = table.is_streamed(len(positions))
    set_aside = dict.fromkeys(ids.named_id_columns(table, set(positions), may_repeat=True), ID)
    for name, why in card.reader.get("annotated", {}).items():
        set_aside |= {} if (at := table.find(name)) is None else {at: why}
    groups, _ = labelled.groups(options.group_pattern, subjects)
    splitting = [*opened.roles.by, *(labelled.roles.locate("--by", name) for name in by)]
    return Cohort(
        X,
        tuple(card.features),
        _coded_target(labelled, card),
        {name: tuple(levels) for name, levels in card.categories.items()},
        groups,
        weights=labelled.weights(),
        annotations=read_annotations(labelled, options, set_aside, is_streamed),
        source=table.source,
        absent=absent,
        blank=tuple(name for name in blank if name not in absent and name in card.features),
        ids=labelled.ids(is_streamed),
        by={place.name: labelled.column(place).ids() for place in splitting},
        notes=notes,
        warnings=warnings + [unseen_warning(name, list(new)) for name, new in unseen.items()],
    )


def _has_target(roles: Roles, options: ReadOptions) -> bool:
    """In Python the target is what was passed as `y`. A column without any value is none."""
    places = (
        roles.targets if roles.is_paired else filter(None, map(roles.find, options.target_names))
    )
    return any(place.table.sample(place.position).counts for place in places)


def describe_roles(labelled: Labelled, options: ReadOptions) -> dict[str, object]:
    """Return what a model records, so that `load_labelled` needs no flags."""
    names = [place.name for place in labelled.roles.targets]
    flags = ("event", "duration", "censored", "group_pattern")
    found = {flag: getattr(options, flag) for flag in flags}
    for role, place in (("group", labelled.roles.group), ("weight", labelled.roles.weight)):
        found[role] = place and place.name
    found["target"] = None if options.event else list(options.target) or names
    found["missing_codes"] = list(labelled.missing_codes)
    found["categorical"] = [
        name for name in labelled.roles.split(options.categorical) if name in names
    ]
    return {flag: value for flag, value in found.items() if value}


def _with_trained_roles(options: ReadOptions, card: ModelCard) -> ReadOptions:
    trained = card.reader.get("roles", {})
    options = replace(options, task=card.task, categorical=tuple(trained.get("categorical", ())))
    if card.task == Survival.task:
        event, duration = card.targets
        return replace(
            options,
            event=options.event or trained.get("event", event),
            duration=options.duration or trained.get("duration", duration),
            censored=options.censored or (None if options.event else trained.get("censored")),
        )
    if card.task == Reconstruction.task or options.target:
        return options
    return replace(options, target=tuple(trained.get("target", card.targets)))


def _where_found(options: ReadOptions, roles: Roles) -> ReadOptions:
    """Training's id, weights and subjects apply to a file that has their columns."""
    trained, id_name = options.trained_roles, options.trained.get("id")
    if id_name and not options.id and roles.data.named and roles.data.find(id_name) is not None:
        options = replace(options, id=id_name)
    if (weight := trained.get("weight")) and not options.weight and roles.find(weight):
        options = replace(options, weight=weight)
    subject = trained.get("group", options.id)
    if subject and roles.find(subject) and not (options.group or options.group_pattern):
        return replace(
            options, group=trained.get("group"), group_pattern=trained.get("group_pattern")
        )
    return options


def _coded_target(labelled: Labelled, card: ModelCard) -> Target:
    target, source = labelled.target, labelled.roles.tables[0].source
    if isinstance(target, Reconstruction) and card.task != target.task:
        return target
    if isinstance(target, Classification):
        target = replace(targets.with_classes(target, card.classes, source), positive=card.positive)
    elif not isinstance(target, Reconstruction) and len(target.names) != len(card.targets):
        raise InputError(
            f"{source} has the targets {listing(target.names)}, "
            f"and training had {listing(card.targets)}."
        )
    if card.task in (Regression.task, Multilabel.task) and set(target.names) == set(card.targets):
        order = [target.names.index(name) for name in card.targets]
        target = replace(target, values=target.values[:, order])
    return replace(target, names=tuple(card.targets))

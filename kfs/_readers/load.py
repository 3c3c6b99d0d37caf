"""From a user's files to a `Dataset`, with an account of what was understood."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.targets import KINDS, Classification, Reconstruction, Target
from kfs._readers import covariates, features, ids, matching, row_facts, targets
from kfs._readers.cohort import Cohort
from kfs._readers.columns import ID, codings, unseen_warning
from kfs._readers.files import read_files
from kfs._readers.formats import read_table
from kfs._readers.inserting import inserted
from kfs._readers.labelled import Labelled, label
from kfs._readers.options import ReadOptions
from kfs._readers.roles import Place, Roles
from kfs._readers.table import ABSENT
from kfs._readers.unused import Coded, read_annotations, unused_columns


@dataclass(frozen=True)
class Loaded:
    dataset: Dataset
    notes: list[str] = field(default_factory=list)  # what was understood or decided
    warnings: list[str] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)  # column -> why it is no feature
    n_gaps: int = 0
    ids: np.ndarray | None = None
    image_shape: tuple[int, int] | None = None
    reader: dict[str, Any] = field(default_factory=dict)  # for ModelCard.reader
    covariates: tuple[int, ...] = ()  # positions among the dataset's columns
    unused: dict[str, Coded] = field(default_factory=dict)  # of the labels file or obs
    subjects: tuple[str, ...] = ()  # what the dataset's groups stand for


def load_dataset(path: Path, options: ReadOptions) -> Loaded:
    table, labels = read_files(path, options)
    notes, warnings = list(table.notes), list(table.warnings)
    labelled = label(table, labels, options, KINDS.get(options.task or ""), notes, warnings)
    target, is_rebuilt = labelled.target, options.task == Reconstruction.task
    if not is_rebuilt:
        target.check(table.source)
    roles, id_position = labelled.roles, labelled.id_position
    id_place = None if id_position is None else Place(table, id_position)

    categorical = _positions(roles, "--categorical", options.categorical)
    target_positions = _target_positions(roles)
    reasons = _reasons(labelled, options, categorical)
    taken = reasons.keys() | target_positions
    candidates = [position for position in range(table.n_candidates) if position not in taken]
    own = {place.position for place in roles.covariates if roles.is_candidate(place)}
    found, X, n_gaps = features.learn_features(
        table, candidates, categorical, own, labelled.keep, numbers_only=is_rebuilt
    )
    # A streamed file's ids would be the one thing in memory that outgrows its labels.
    holds_ids = id_place is not None and not isinstance(X, features.ParquetStream)
    names, described = covariates.learn_described(labelled, options, found)
    if is_rebuilt:
        target = replace(target, names=names)
        target.check(table.source)
    X = inserted(X, described, has_codes=bool(found.categories))
    n_gaps += sum(int(np.isnan(values).sum()) for values in described.values())
    set_aside = {table.names[at]: why for at, why in reasons.items() if at not in target_positions}
    set_aside |= found.set_aside
    warnings += found.warnings + _id_warnings(labelled, options, set_aside)

    group = roles.group or (id_place if options.group_pattern else None)
    if options.group_pattern and group in (None, *roles.targets):
        raise InputError("--group-pattern needs a column to apply to. Name it with --group.")
    groups: np.ndarray | None = None
    subjects: tuple[str, ...] = ()
    if group:
        groups, subjects = row_facts.read_groups(labelled.column(group), options.group_pattern)
    dataset = Dataset(
        X,
        names,
        target,
        found.categories,
        groups,
        row_facts.read_time(labelled.column(roles.time)) if roles.time else None,
        row_facts.read_weights(labelled.column(roles.weight)) if roles.weight else None,
        annotations=read_annotations(
            labelled, options, set_aside, features.is_streamed(table, len(candidates))
        ),
    )
    reader = table.reader | matching.describe_layout(table, found.positions, target_positions)
    reader |= {"id": id_place and id_place.name, "named": table.named, "na": list(options.na)}
    reader |= {"flags": options.layout_flags, "units": found.units}
    reader |= covariates.describe(labelled)
    if found.units:
        notes.append(f"Read as numbers, without the unit: {listing(found.units)}.")
    if found.categories:
        notes.append(f"Read as categories: {listing(found.categories, 10)}.")
    return Loaded(
        dataset,
        notes,
        warnings,
        set_aside,
        n_gaps,
        labelled.column(id_place).texts() if id_place and holds_ids else None,
        table.image_shape if len(found.positions) == len(names) == table.n_candidates else None,
        reader,
        tuple(sorted(names.index(place.name) for place in roles.covariates)),
        {} if is_rebuilt else unused_columns(labelled, options),
        subjects,
    )


def load_cohort(
    path: Path, options: ReadOptions, like: Loaded, labels: Path | None = None
) -> Cohort:
    """Read a test cohort with the columns, codes and class order of `like`.

    It may lack columns, so call `require` with those that a model reads before scoring it.
    What the user should know about it is added to `like.notes` and `like.warnings`.
    """
    trained = like.dataset
    as_trained = replace(options, labels=labels, columns=trained.names, reader=like.reader)
    table, label_table = read_files(path, as_trained)
    like.notes.extend(table.notes)
    like.warnings.extend(table.warnings)
    width = len(trained.names)
    positions, described = matching.find_inputs(
        Roles(table, label_table),
        trained.names,
        range(width),
        width,
        like.reader,
        like.notes,
        "--test-labels",
        may_lack=True,
    )
    own = [index for index in range(width) if index not in described]
    is_rebuilt = isinstance(trained.target, Reconstruction)
    if options.labels and labels is None and not (table.targets or is_rebuilt):
        if all(table.find(name) is None for name in trained.target.names):
            raise InputError(f"{table.source} has no labels. Name their file with --test-labels.")
        if not (options.target or options.event):
            options = replace(options, target=trained.target.names)
    id_name = options.id if options.id and table.find(options.id) is not None else None
    group = options.group if Roles(table, label_table).find(options.group or "") else None
    is_id_grouped = bool(options.group_pattern) and not options.group
    options = replace(options, labels=labels, id=id_name, group=group, time=None, weight=None)
    options = replace(options, covariates=tuple(trained.names[index] for index in described))
    labelled = label(table, label_table, options, type(trained.target), like.notes, like.warnings)
    target = labelled.target
    if isinstance(target, Classification):
        target = targets.with_classes(target, trained.target.classes)
    elif not is_rebuilt and target.n_outputs != trained.target.n_outputs:
        raise InputError(
            f"{table.source} has the targets {listing(target.names)}, "
            f"and training had {listing(trained.target.names)}."
        )
    coded = codings(trained.names, trained.categories, like.reader)
    unseen: features.Unseen = {}
    X, _ = features.read_matrix(table, positions, [coded[at] for at in own], labelled.keep, unseen)
    columns = {index: labelled.column(place) for index, place in described.items()}
    X = inserted(X, covariates.encode(columns, coded, unseen), has_codes=bool(trained.categories))
    like.warnings.extend(unseen_warning(name, list(found)) for name, found in unseen.items())
    target = replace(target, names=trained.target.names)
    absent = tuple(
        trained.names[index] for index, at in zip(own, positions, strict=True) if at == ABSENT
    )
    if is_rebuilt and absent:
        like.notes.append(f"{table.source} lacks {listing(absent)}, so its score leaves them out.")
    subject, groups = labelled.roles.group, None
    if is_id_grouped and labelled.id_position is not None:
        subject = Place(table, labelled.id_position)
    if subject:  # a subject of training has the same number here
        column = labelled.column(subject)
        groups, _ = row_facts.read_groups(column, options.group_pattern, like.subjects)
    set_aside = {table.names[at]: ID for at in ids.named_id_columns(table, positions)}
    annotations = read_annotations(
        labelled, options, set_aside | like.set_aside, features.is_streamed(table, len(positions))
    )
    cohort = Cohort(
        X,
        trained.names,
        target,
        trained.categories,
        groups,
        annotations=annotations,
        source=table.source,
        absent=absent,
    )
    like.warnings.extend(cohort.overlap_warnings(trained))
    return cohort


def load_example(options: ReadOptions) -> Loaded:
    """scikit-learn's digits."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    names = tuple(digits.feature_names)
    target: Target = Classification(digits.target, ("digit",), tuple(range(10)))
    if options.task == Reconstruction.task:
        target = Reconstruction.of(len(digits.data), names)
    return Loaded(Dataset(digits.data, names, target), image_shape=(8, 8))


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """The rows of a small two-column table. A header comes back like any other row."""
    table = read_table(path, ReadOptions(header=False))
    if len(table.names) != 2:
        raise InputError(f"{table.source} needs two columns, and has {len(table.names):,}.")
    first, second = table.column(0), table.column(1)
    values = second.texts()
    if table.decimal == ",":
        numbers = zip(second.distinct[1], second.parsed, strict=True)
        respelled = {text: repr(number) for text, number in numbers if number and "," in text}
        values = np.array([respelled.get(text, text) for text in values], dtype=object)
    return list(zip(first.texts(), values, strict=True))


def _positions(roles: Roles, flag: str, given: tuple[str, ...]) -> set[int]:
    """Where these columns are in the data file. They may be in the labels file only."""
    found = set()
    for name in roles.split(given):
        if (position := roles.data.find(name)) is not None:
            found.add(roles.data.names.index(roles.data.names[position]))  # a gene comes first
        elif name not in roles.data.reader.get("dropped", ()):
            roles.locate(flag, name)
    return found


def _target_positions(roles: Roles) -> set[int]:
    """The targets in the data file. A copy there of a target from the labels file is one too."""
    table = roles.data
    found = {place.position for place in roles.targets if place.table is table}
    if table.named and roles.labels is not None and roles.labels.named:
        found |= {at for place in roles.targets if (at := table.find(place.name)) is not None}
    return found


def _reasons(labelled: Labelled, options: ReadOptions, categorical: set[int]) -> dict[int, str]:
    """Why columns of the data file are no features, before their values are read."""
    roles, table = labelled.roles, labelled.roles.data
    reasons = dict.fromkeys(ids.named_id_columns(table, categorical), ID)
    reasons |= dict.fromkeys(set(table.index) - categorical, ID)
    if labelled.id_position is not None:
        reasons[labelled.id_position] = ID
    for why, place in (("group", roles.group), ("time", roles.time), ("weight", roles.weight)):
        if place and (position := table.find(place.name)) is not None:
            reasons[position] = why
    for place in roles.covariates:
        if roles.is_candidate(place):
            reasons.pop(place.position, None)
        elif place.name in table.names[: table.n_candidates]:
            reasons[table.names.index(place.name)] = "namesake of a covariate"
    return reasons | dict.fromkeys(_positions(roles, "--drop", options.drop), "--drop")


def _id_warnings(labelled: Labelled, options: ReadOptions, set_aside: dict[str, str]) -> list[str]:
    table = labelled.roles.data
    named = {table.find(options.id) if options.id else None}
    named |= {table.row_names} if (table.row_names or 0) >= table.n_candidates else set()
    named |= {labelled.id_position} if labelled.label_id is not None else set()  # it joined them
    declared = {table.names[position] for position in named if position is not None}
    warnings = []
    for why, looks in ((ID, "ids"), (ids.ROW_COUNTER, "a row counter")):
        if names := [n for n, reason in set_aside.items() if reason == why and n not in declared]:
            warnings.append(f"Set aside as {looks}, and not a feature: {listing(names)}.")
    return warnings

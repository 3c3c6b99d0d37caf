"""Go from a user's files to a `Dataset`, with an account of what was understood."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.targets import Classification, Reconstruction, Target
from kfs._intake import blocks
from kfs._intake.cohort import Cohort, describe_roles, load_labelled
from kfs._intake.columns import ID
from kfs._intake.features import learning, matching
from kfs._intake.files import Files, read_files
from kfs._intake.formats.opening import read_table
from kfs._intake.options import ReadOptions
from kfs._intake.roles import ids, row_facts
from kfs._intake.roles.annotations import read_annotations
from kfs._intake.roles.bookkeeping import bookkeeping_columns
from kfs._intake.roles.labelled import Labelled, label
from kfs._intake.roles.places import Roles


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
    subjects: tuple[str, ...] = ()  # what the dataset's groups stand for
    rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # of the table, that stayed
    positions: Sequence[int] = ()  # where in the table the features are
    target_notes: Sequence[str] = ()  # those of `notes` about rows left out and labels merged


def load_dataset(files: Files, options: ReadOptions) -> Loaded:
    return dataset_of(read_files(files, options), options)


def dataset_of(files: Roles, options: ReadOptions) -> Loaded:
    """Decide what each column is, whether the tables came from files or from Python."""
    table, notes, warnings = files.data, list(files.data.notes), list[str]()
    labelled = label(files, options, notes, warnings)
    target_notes = notes[len(table.notes) :]
    roles, target = labelled.roles, labelled.target
    is_rebuilt = isinstance(target, Reconstruction)
    if not is_rebuilt:
        _check(target, table.source, notes)

    categorical = roles.in_data("--categorical", options.categorical)
    target_positions = _target_positions(roles)
    allowed = {at for name in roles.split(options.allowed) if (at := table.find(name)) is not None}
    reasons = _reasons(labelled, options, categorical | allowed)
    taken = reasons.keys() | target_positions
    candidates = [position for position in range(table.n_candidates) if position not in taken]
    measured = {place.position for place in roles.covariates if roles.is_candidate(place)}
    found = learning.learn_features(
        table, candidates, labelled.keep, categorical, measured | allowed, is_rebuilt
    )
    reasons = {
        at: why for at, why in reasons.items() if at not in target_positions
    } | found.set_aside
    set_aside = {table.names[position]: why for position, why in reasons.items()}
    if not found.positions:
        aside = f" Set aside: {listing(set_aside)}." if set_aside else ""
        raise InputError(
            f"{table.source} has no columns left to select from.{aside} {table.hint}".rstrip()
        )
    if found.left_behind:
        warnings.append(
            "These columns have values only in rows that were left out, so they can't be selected: "
            f"{listing(found.left_behind, 10)}. Move their values to the rows with the target."
        )
    learning.add_covariates(found, labelled, options.categorical)
    if is_rebuilt:
        _check(target := replace(target, names=tuple(found.names)), table.source, [])

    is_streamed = table.is_streamed(len(candidates))
    groups, subjects = labelled.groups(options.group_pattern)
    dataset = Dataset(
        found.X,
        tuple(found.names),
        target,
        found.categories,
        groups,
        row_facts.read_time(labelled.column(roles.time)) if roles.time else None,
        labelled.weights(),
        annotations=read_annotations(labelled, options, reasons, is_streamed),
        sites=labelled.sites(),
        blocks=blocks.columns_by_block(table, found.names, notes),
    )
    reader = table.reader | matching.describe_layout(table, found.positions, target_positions)
    reader |= {"id": labelled.id and labelled.id.name, "named": table.named, "na": list(options.na)}
    reader |= {"flags": options.layout_flags, "units": found.units}
    reader |= learning.describe_covariates(labelled) | {"roles": describe_roles(labelled, options)}
    reader |= {"spellings": found.spellings} if found.spellings else {}
    reader |= blocks.describe(dataset)
    reader["annotated"] = {n: why for n, why in set_aside.items() if n in dataset.annotations}
    for said, names in (
        ("Read as numbers, without the unit", found.units),
        ("Read as categories", found.categories),
        ("Levels that differ only in case or spacing were merged in", found.merged),
    ):
        notes += [f"{said}: {listing(names, 10)}."] * bool(names)
    is_whole = len(found.positions) == len(found.names) == table.n_candidates
    return Loaded(
        dataset,
        notes,
        warnings,
        set_aside,
        found.n_gaps,
        labelled.ids(is_streamed),
        table.image_shape if is_whole else None,
        reader,
        tuple(sorted(found.names.index(place.name) for place in roles.covariates)),
        subjects,
        np.flatnonzero(labelled.keep),
        found.positions,
        target_notes,
    )


def load_cohort(
    files: Files, options: ReadOptions, like: Loaded, labels: Path | None = None
) -> Cohort:
    """Read a `--test` file for any model that is trained on `like`.

    It may lack columns, so call `require_candidates` once it is known which are excluded.
    """
    trained = like.dataset
    card = ModelCard.of(trained, range(len(trained.names)), like.reader)
    layout = ReadOptions(labels=labels, **options.layout_flags)
    return load_labelled(files, layout, card, subjects=like.subjects, may_lack=True)


def load_example(options: ReadOptions) -> Loaded:
    """Return scikit-learn's digits."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    names = tuple(digits.feature_names)
    target: Target = Classification(digits.target, ("digit",), tuple(range(10)))
    if options.task == Reconstruction.task:
        target = Reconstruction.of(len(digits.data), names)
    return Loaded(Dataset(digits.data, names, target), image_shape=(8, 8))


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """Return the rows of a small two-column table. A header comes back like any other row."""
    table = read_table(path, ReadOptions(header=False, lists_features=True))
    if len(table.names) != 2:
        raise InputError(f"{table.source} needs two columns, and has {len(table.names):,}.")
    first, second = table.column(0), table.column(1)
    values = second.texts()
    if table.decimal == ",":
        numbers = zip(second.distinct[1], second.parsed, strict=True)
        respelled = {text: repr(number) for text, number in numbers if number and "," in text}
        values = np.array([respelled.get(text, text) for text in values], dtype=object)
    return list(zip(first.texts(), values, strict=True))


def _check(target: Target, source: str, notes: list[str]) -> None:
    """A note on a word that was read as a gap may explain why too little is left."""
    try:
        target.check(source)
    except InputError as error:
        said = [note for note in notes if "--categorical" in note]
        raise InputError(" ".join([str(error), *said])) from None


def _target_positions(roles: Roles) -> set[int]:
    """Return the targets in the data file.

    A copy there of a target from the labels file is one too.
    """
    table = roles.data
    found = {place.position for place in roles.targets if place.table is table}
    if table.named and roles.labels is not None and roles.labels.named:
        found |= {at for place in roles.targets if (at := table.find(place.name)) is not None}
    return found


def _reasons(labelled: Labelled, options: ReadOptions, kept: set[int]) -> dict[int, str]:
    """Say why columns of the data file are no features, before their values are read."""
    roles, table = labelled.roles, labelled.roles.data
    added = bookkeeping_columns(table.names[: table.n_candidates])
    reasons = {position: why for position, why in added.items() if position not in kept}
    reasons |= dict.fromkeys(ids.named_id_columns(table, kept), ID)
    reasons |= dict.fromkeys(set(table.index) - kept, ID)
    reasons |= {p.position: ID for p in (labelled.id, *labelled.keys) if p and p.table is table}
    for why in ("group", "site", "time", "weight"):
        if (place := getattr(roles, why)) and (position := table.find(place.name)) is not None:
            reasons[position] = why
    for place in roles.covariates:
        if roles.is_candidate(place):
            reasons.pop(place.position, None)
        elif place.name in table.names[: table.n_candidates]:
            reasons[table.names.index(place.name)] = "namesake of a covariate"
    return reasons | dict.fromkeys(roles.in_data("--drop", options.drop), "--drop")

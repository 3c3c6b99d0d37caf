"""Covariates, which may lie beside the data's own columns: in a labels file or `obs`."""

from collections.abc import Mapping, Sequence

import numpy as np

from kfs._core.errors import InputError
from kfs._readers import cells
from kfs._readers.columns import Coding, Column
from kfs._readers.features import Features, Unseen, case_warnings
from kfs._readers.labelled import Labelled
from kfs._readers.options import ReadOptions
from kfs._readers.roles import Place


def learn_described(
    labelled: Labelled, options: ReadOptions, found: Features
) -> tuple[tuple[str, ...], dict[int, np.ndarray]]:
    """All the dataset's names, and the covariates that follow the data's own columns.

    Their levels, units and warnings are added to `found`.
    """
    roles = labelled.roles
    names, values = [roles.data.names[position] for position in found.positions], {}
    categorical = set(map(roles.find, roles.split(options.categorical)))
    for place in roles.covariates:
        column = labelled.column(place)
        coding = _learn_coding(column, place in categorical)  # it refuses the data's own too
        if not roles.is_candidate(place):
            found.categories |= {place.name: tuple(coding.levels)} if coding.levels else {}
            found.units |= {place.name: coding.unit} if coding.unit else {}
            found.warnings += case_warnings(place.name, coding.levels or ())
            values[len(names)] = coding.apply(column)[0]
            names.append(place.name)
        elif place.name in found.set_aside:
            raise _unusable(place.name, found.set_aside[place.name])
    return tuple(names), values


def describe(labelled: Labelled) -> dict[str, list[str]]:
    """What finding them in another file needs.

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


def encode(
    columns: Mapping[int, Column], coded: Sequence[Coding], unseen: Unseen
) -> dict[int, np.ndarray]:
    """Each column by the coding at its key."""
    encoded = {}
    for position, column in columns.items():
        encoded[position], new = coded[position].apply(column)
        if new:
            unseen.setdefault(column.name, {}).update(dict.fromkeys(new))
    return encoded


def _learn_coding(column: Column, is_categorical: bool) -> Coding:
    if not column.counts:
        raise InputError(f"--covariates names {column.name!r}, which has no values.")
    if is_categorical:
        return Coding(tuple(sorted(column.counts)))
    if reason := column.why_no_feature():
        raise _unusable(column.name, reason)
    if levels := column.levels():
        return Coding(levels)
    column.numbers(may_be_categories=True)
    return Coding(unit=column.unit)


def _unusable(name: str, reason: str) -> InputError:
    return InputError(
        f"--covariates names {name!r}, which isn't read as a measurement ({reason}). "
        f"Turn it into numbers or, if it holds categories, add --categorical {name!r}."
    )

"""Go from flags and small tables to a `Problem`."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from kfs._cli.flags import Flags
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.groups import Column, FeatureGroups, find_columns
from kfs._core.settings import Settings
from kfs._core.spelling import COMMAND
from kfs._core.targets import Classification, Label
from kfs._crossval.folds import Folds
from kfs._crossval.problem import Problem, pose, with_positive
from kfs._intake.cells import find_names
from kfs._intake.load import Loaded, read_pairs
from kfs._intake.options import ReadOptions
from kfs._selection.fixed_strength import FixedStrength
from kfs._selection.method import Method
from kfs._selection.orthogonal import Orthogonal
from kfs._selection.shrinking_path import ShrinkingPath
from kfs._selection.unsupervised import Forward

# These don't change the result, or count through the data that they name.
_INCIDENTAL = {"data", "example", "labels", "test", "test_labels", "feature_groups", "costs"}
_INCIDENTAL |= {"output", "overwrite", "jobs", "scheduler", "quiet", "fewest_in_class"}


def make_problem(flags: Flags, loaded: Loaded) -> Problem:
    data = _with_positive(loaded.dataset, flags.positive)
    allowed = _names("--allow", flags.allow, {name.casefold() for name in data.names}, loaded)
    folds = Folds(
        flags.cv, shuffle=not flags.no_shuffle, seed=flags.seed, repeats=flags.repeats or 1
    ).suited_to(data)
    folds.check(data)
    return pose(
        data,
        _settings(flags, loaded),
        _method(flags),
        folds,
        counts=flags.counts,
        independent_rows=flags.independent_rows,
        allowed=find_columns(data.names, allowed, "--allow"),
        spelling=COMMAND,
    )


def _with_positive(data: Dataset, label: str | None) -> Dataset:
    target = data.target
    if not isinstance(target, Classification) or target.n_outputs != 2:
        if label is not None:
            raise InputError(f"--positive needs two classes, and this is {target.describe()}.")
        return data
    if label is not None:
        names = [str(each) for each in target.classes]
        if (positive := find_names([label], names)[0]) is None:
            raise InputError(f"--positive names {label!r}, but the classes are {listing(names)}.")
        target = replace(target, positive=positive)
    return replace(data, target=with_positive(target))


def _names(flag: str, given: Sequence[str], known: set[str], loaded: Loaded) -> list[str]:
    """`a,b` is two names, unless the table has that one."""
    parts = ([name] if name.casefold() in known else name.split(",") for name in given)
    names, aside = [name.strip() for part in parts for name in part], _set_aside(loaded, known)
    for name in names:
        if why := aside.get(name.casefold()):
            raise InputError(f"{flag} names {name!r}, which was set aside: {why}.")
    return names


def _set_aside(loaded: Loaded, known: set[str]) -> dict[str, str]:
    folded = {name.casefold(): why for name, why in loaded.set_aside.items()}
    return {name: why for name, why in folded.items() if name not in known}


def _settings(flags: Flags, loaded: Loaded) -> Settings:
    data, covariates = loaded.dataset, loaded.covariates
    groups = _groups(flags.feature_groups, data.names) if flags.feature_groups else {}
    known = {name.casefold() for name in (*data.names, *groups)}
    keep, aside = _names("--keep", flags.keep, known, loaded), _set_aside(loaded, known)
    costs = _costs(flags.costs, known, aside) if flags.costs else None
    feature_groups = FeatureGroups.resolve(
        data.names, keep, groups, costs, flags.max_cost, covariates=covariates
    )
    return Settings(
        feature_groups,
        flags.metric or "",
        size=flags.k,
        family=flags.family or "auto",
        model=flags.model or "network",
        penalty=flags.penalty,
        alpha=flags.alpha[0] if flags.alpha else None,
        penalize_hidden=flags.penalize_hidden,
        hidden=flags.hidden or None,
        optimizer=flags.optimizer,
        batch_size=flags.batch_size,
        epochs=flags.epochs,
        class_weight=_class_weight(flags.class_weight, data) if flags.class_weight else None,
        seed=flags.seed,
        metric_is_given=flags.metric is not None,
        covariates=covariates,
        sensitivity=flags.sensitivity,
        fdr=flags.fdr,
        prevalence=flags.prevalence,
    )


def choices(flags: Flags, reading: ReadOptions) -> dict[str, Any]:
    """List the flags that were given and can change the result, for the run's identity."""
    asked = {}
    for name, value in (asdict(reading) | asdict(flags)).items():
        if name not in _INCIDENTAL and value is not None and value is not False and value != ():
            asked["-k" if name == "k" else f"--{name.replace('_', '-')}"] = value
    for flag, path in (("--feature-groups", flags.feature_groups), ("--costs", flags.costs)):
        if path:
            asked[f"{flag} table"] = hashlib.sha256(path.read_bytes()).hexdigest()[:32]
    return asked


def _method(flags: Flags) -> Method:
    if flags.unsupervised:
        return Forward()
    if flags.fixed_strength:
        return FixedStrength()
    return {method.name: method for method in (ShrinkingPath(), Orthogonal())}[flags.method]


def _groups(path: Path, columns: Sequence[str]) -> dict[str, list[Column]]:
    pairs, names = read_pairs(path), {name.casefold() for name in columns}
    is_column = [[cell.casefold() in names for cell in pair] for pair in pairs]
    if pairs and not any(is_column[0]):
        pairs = pairs[1:]  # a header
    if sum(a for a, _ in is_column) < sum(b for _, b in is_column):
        pairs = [(column, group) for group, column in pairs]
    groups: dict[str, list[Column]] = {}
    for column, group in pairs:
        if group:
            groups.setdefault(group, []).append(column)
    return groups


def _costs(path: Path, known: set[str], set_aside: dict[str, str]) -> dict[Column, float]:
    costs: dict[Column, float] = {}
    for row, (name, text) in enumerate(read_pairs(path)):
        if name in costs:
            raise InputError(f"{path} prices {name!r} twice. Keep one of the rows.")
        try:
            costs[name] = float(text)
        except ValueError:
            if row > 0 or name.casefold() in known:  # else a header
                raise InputError(
                    f"{path}: the cost of {name!r} is {text!r}. Write a plain number, such as 12.5."
                ) from None
    return {name: cost for name, cost in costs.items() if str(name).casefold() not in set_aside}


def _class_weight(text: str, data: Dataset) -> str | dict[Label, float]:
    if not data.target.classes:
        raise InputError(f"--class-weight needs classes, and this is a {data.target.task} task.")
    if text == "balanced":
        return text
    labels, weights = {str(label): label for label in data.target.classes}, {}
    for part in text.split(","):
        name, _, number = part.strip().rpartition("=")
        try:
            weights[labels[name]] = weight = float(number)
        except (KeyError, ValueError):
            weight = math.nan
        if not 0 <= weight < math.inf:
            raise InputError(
                f"--class-weight: can't read {part!r}. Write balanced, or LABEL=WEIGHT for some "
                f"of the classes {listing(labels)}."
            )
    return weights

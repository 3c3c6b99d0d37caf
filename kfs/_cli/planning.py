"""From flags and small tables to `Settings`, and to the identity of a run."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from kfs import __version__
from kfs._cli.flags import Flags
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.groups import Column, FeatureGroups
from kfs._core.settings import Method, Settings
from kfs._core.targets import Classification, Label
from kfs._encoding.standardise import varying_columns
from kfs._evidence.metrics import checked_metric
from kfs._readers.cells import find_names
from kfs._readers.load import Loaded, read_pairs
from kfs._readers.options import ReadOptions
from kfs._store.checkpoints import VERSION, Identity, fingerprint
from kfs._validation.cutoff import check_sensitivity
from kfs._validation.discoveries import check_level

# These don't change the result, or count through the data that they name.
_INCIDENTAL = {"data", "example", "labels", "test", "test_labels", "feature_groups", "costs"}
_INCIDENTAL |= {"output", "overwrite", "jobs", "scheduler", "quiet"}


def with_positive(loaded: Loaded, label: str | None) -> Loaded:
    """Settle which of two classes is the one of interest."""
    target = loaded.dataset.target
    if not isinstance(target, Classification) or target.n_outputs != 2:
        if label is not None:
            raise InputError(f"--positive needs two classes, and this is {target.describe()}.")
        return loaded
    names = [str(each) for each in target.classes]
    positive = target.likely_positive if label is None else find_names([label], names)[0]
    if positive is None:
        raise InputError(f"--positive names {label!r}, but the classes are {listing(names)}.")
    target = replace(target, positive=positive)
    return replace(loaded, dataset=replace(loaded.dataset, target=target))


def make_settings(flags: Flags, loaded: Loaded) -> Settings:
    data, covariates = loaded.dataset, loaded.covariates
    if flags.sensitivity is not None:
        check_sensitivity(data, flags.sensitivity)
    if flags.fdr is not None:
        check_level(flags.fdr)
    groups = _groups(flags.feature_groups, data.names) if flags.feature_groups else {}
    known = {name.casefold() for name in (*data.names, *groups)}
    keep = [
        part.strip()
        for name in flags.keep
        for part in ([name] if name.casefold() in known else name.split(","))
    ]
    aside = {name.casefold(): why for name, why in loaded.set_aside.items()}
    aside = {name: why for name, why in aside.items() if name not in known}
    for name in keep:
        if why := aside.get(name.casefold()):
            raise InputError(f"--keep names {name!r}, which was set aside: {why}.")
    costs = _costs(flags.costs, known, aside) if flags.costs else None
    feature_groups = FeatureGroups.resolve(
        data.names, keep, groups, costs, flags.max_cost, covariates=covariates
    )
    feature_groups.check_size(flags.k, varying_columns(data))
    return Settings(
        feature_groups,
        checked_metric(flags.metric, data),
        size=flags.k,
        method=_method(flags),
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
    )


def identify(flags: Flags, reading: ReadOptions, data: Dataset, cohort: Dataset | None) -> Identity:
    identity: Identity = {VERSION: __version__, "data": fingerprint(data)}
    for name, value in (asdict(reading) | asdict(flags)).items():
        if name not in _INCIDENTAL and value is not None and value is not False and value != ():
            identity["-k" if name == "k" else f"--{name.replace('_', '-')}"] = value
    if cohort:
        identity["--test data"] = fingerprint(cohort)
    for flag, path in (("--feature-groups", flags.feature_groups), ("--costs", flags.costs)):
        if path:
            identity[f"{flag} table"] = hashlib.sha256(path.read_bytes()).hexdigest()[:32]
    return identity


def _method(flags: Flags) -> Method:
    if flags.unsupervised:
        return "forward"
    return "fixed" if flags.fixed_strength else flags.method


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

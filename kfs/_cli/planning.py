"""From flags and small tables to `Settings`, and to the identity of a run."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from kfs import __version__
from kfs._cli.flags import Flags
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.groups import Column, FeatureGroups
from kfs._core.settings import Settings
from kfs._core.targets import Label
from kfs._encoding.standardise import varying_columns
from kfs._readers.load import Loaded, read_pairs
from kfs._readers.options import ReadOptions
from kfs._store.checkpoints import VERSION, Identity, fingerprint
from kfs._validation.metrics import checked_metric

# These don't change the result, or count through the data that they name.
_INCIDENTAL = {"data", "example", "labels", "test", "test_labels", "feature_groups", "costs"}
_INCIDENTAL |= {"output", "overwrite", "jobs", "scheduler", "quiet"}


def make_settings(flags: Flags, loaded: Loaded) -> Settings:
    data = loaded.dataset
    groups = _groups(flags.feature_groups, data.names) if flags.feature_groups else {}
    known = {*data.names, *groups}
    keep = [
        part.strip()
        for name in flags.keep
        for part in ([name] if name in known else name.split(","))
    ]
    for name in loaded.set_aside.keys() & keep:
        raise InputError(f"--keep names {name!r}, which was set aside: {loaded.set_aside[name]}.")
    costs = _costs(flags.costs, known, loaded.set_aside) if flags.costs else None
    feature_groups = FeatureGroups.resolve(data.names, keep, groups, costs, flags.max_cost)
    feature_groups.check_size(flags.k, varying_columns(data))
    return Settings(
        feature_groups,
        checked_metric(flags.metric, data),
        size=flags.k,
        method="fixed" if flags.fixed_strength else flags.method,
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


def _groups(path: Path, columns: Sequence[str]) -> dict[str, list[Column]]:
    pairs, names = read_pairs(path), set(columns)
    if pairs and not names & set(pairs[0]):
        pairs = pairs[1:]  # a header
    if sum(a in names for a, _ in pairs) < sum(b in names for _, b in pairs):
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
            if row > 0 or name in known:  # else a header
                raise InputError(
                    f"{path}: the cost of {name!r} is {text!r}. Write a plain number, such as 12.5."
                ) from None
    return {name: cost for name, cost in costs.items() if name not in set_aside}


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

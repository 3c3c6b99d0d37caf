"""Draw the splits on which each fold chooses its k, from its own training rows alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress
from typing import NamedTuple, TypeVar

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.result import repeats_of
from kfs._crossval.folds import Folds, Split

INNER_FOLDS = 3
BLOCKS = (4, 5)  # with fewer, a pair leaves too few rows to train on; more make too many pairs
MANY_ROWS = 1000  # from here on, the pairs of neighbouring folds are enough
VERY_MANY_ROWS = 10_000  # and from here on, just enough pairs for each fold to be in one
_Tested = TypeVar("_Tested")


class InnerSplit(NamedTuple):
    name: str
    train: np.ndarray
    tests: tuple[np.ndarray, ...]
    serves: tuple[tuple[str, ...], ...]  # for each test, the folds that may learn from its score


def for_each_fold(
    splits: Sequence[InnerSplit], outcomes: Sequence[_Tested]
) -> dict[str, list[_Tested]]:
    """Give each fold the outcomes that it may learn from, one for each test of each split."""
    found, served = defaultdict(list), (folds for split in splits for folds in split.serves)
    for outcome, folds in zip(outcomes, served, strict=True):
        for fold in folds:
            found[fold].append(outcome)
    return dict(found)


def plain_splits(outer: Mapping[str, Split]) -> list[InnerSplit]:
    """Return the folds themselves, which can choose only the final k."""
    return [InnerSplit(name, train, (test,), ((),)) for name, (train, test) in outer.items()]


def own_splits(folds: Folds, data: Dataset, outer: Mapping[str, Split]) -> list[InnerSplit]:
    """Each fold's training rows are split anew."""
    inner = replace(folds, count=INNER_FOLDS)
    return [
        InnerSplit(f"{fold}.{number}", train, (test,), ((fold,),))
        for fold, (rows, _) in outer.items()
        for number, (train, test) in enumerate(inner.split(data, rows), 1)
    ]


def sizing_splits(folds: Folds, data: Dataset, outer: Mapping[str, Split]) -> list[InnerSplit]:
    """Take each fold's own splits, or only its last if that tests enough rows to choose k on."""
    splits, found = own_splits(folds, data, outer), []
    for own in for_each_fold(splits, splits).values():
        found += own[-1:] if len(own[-1].tests[0]) >= MANY_ROWS and data.groups is None else own
    return found


def shared_splits(folds: Folds, data: Dataset, outer: Mapping[str, Split]) -> list[InnerSplit]:
    """A fit without two folds is an inner fold of both: each tests it on the other's rows.

    So ten fits give five folds four inner folds each, and test every row four times. More folds
    are joined into five blocks. There are none if the folds can't be recombined.
    """
    if folds.given or data.time is not None or (data.sites and data.groups is not None):
        return []
    repeats, found = repeats_of([test for _, test in outer.values()]), []
    for repeat in np.unique(repeats):
        if len(own := dict(compress(outer.items(), repeats == repeat))) < BLOCKS[0]:
            return []
        found += _pairs_left_out(data, own, f"repeat{repeat + 1}." * bool(repeat))
    return found


def _pairs_left_out(data: Dataset, outer: Mapping[str, Split], prefix: str) -> list[InnerSplit]:
    count = min(len(outer), BLOCKS[1])
    names = [tuple(outer)[block::count] for block in range(count)]
    rows = [np.sort(np.concatenate([outer[fold][1] for fold in block])) for block in names]
    pairs = [
        (a, b)
        for a, b in combinations(range(count), 2)
        if data.n_rows < MANY_ROWS or b - a in (1, count - 1)
    ]
    if data.n_rows >= VERY_MANY_ROWS:
        pairs = [(min(a, count - 2), min(a, count - 2) + 1) for a in range(0, count, 2)]
    return [
        InnerSplit(
            f"{prefix}without{a + 1}and{b + 1}",
            np.sort(np.concatenate([part for at, part in enumerate(rows) if at not in (a, b)])),
            (rows[a], rows[b]),
            (names[b], names[a]),
        )
        for a, b in pairs
    ]

"""What each part of the final model is worth: the held-out score without it, less that with it.

ARENA is the folder of bench_arena.py. All models of a fold read the same ten columns.
"""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from arena_peers import has_classes
from bench_arena import splits, tables, with_errors
from common import on_all_cores, print_header, print_row
from sklearn.metrics import log_loss, r2_score

from kfs import KFSClassifier, KFSRegressor

RECIPE, CALIBRATION = "kfs._core.recipe", "kfs._models.calibration"
CHANGES: dict[str, dict[str, Any]] = {
    "The default": {},
    "No noise on the inputs": {f"{RECIPE}.FINAL_NOISE": 0.0, f"{RECIPE}.OPTIMISM_NOISE": 0.0},
    "No shrinking for optimism": {
        f"{RECIPE}.LITTLE_OPTIMISM": 2.0,
        f"{CALIBRATION}._shares_that_repeat": lambda *_: 1.0,
    },
    "Shrinking by the formula alone": {f"{CALIBRATION}._shares_that_repeat": lambda *_: 0.0},
    "No trends beyond the range": {f"{RECIPE}.EXTRAPOLATION": 0.0},
}


def points(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> dict[str, float]:
    """For each change, R² or the negative log loss, times 100."""
    kind, found = KFSClassifier if has_classes(y) else KFSRegressor, {}
    kept = kind(10, random_state=0).fit(X[train], y[train]).support_
    for title, change in CHANGES.items():
        with ExitStack() as patches:
            for name, value in change.items():
                patches.enter_context(patch(name, value))
            model: Any = kind(10, random_state=0).fit(X[train], y[train])
        assert (model.support_ == kept).all()
        found[title] = (
            -log_loss(y[test], model.predict_proba(X[test]), labels=model.classes_)
            if has_classes(y)
            else r2_score(y[test], model.predict(X[test]))
        )
    return {title: 100 * value for title, value in found.items()}


def trials(arena: Path, seed: int) -> Iterator[tuple[str, tuple[np.ndarray, ...]]]:
    """A regression is also tested on the fifth of the rows that lie highest in its best column."""
    for _, _, X, y in tables(arena):
        yield "Classes" if has_classes(y) else "Numbers", (X, y, *splits(y, 3, seed)[0])
        if not has_classes(y):
            best = KFSRegressor(1, random_state=0).fit(X, y).transform(X)[:, 0]
            train, test = np.split(np.argsort(best, kind="stable"), [len(y) * 4 // 5])
            yield "Numbers, beyond the range", (X, y, np.sort(train), test)


@click.command(help=__doc__)
@click.argument("arena", type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=0)
def main(arena: Path, seed: int) -> None:
    warnings.simplefilter("ignore")
    kinds, cases = zip(*trials(arena, seed), strict=True)
    scores = pd.DataFrame(on_all_cores(points, cases), list(kinds))
    moves = scores.sub(scores.pop("The default"), axis=0)
    print_header("Change", *dict.fromkeys(kinds))
    for title, column in moves.items():
        print_row([title, *with_errors(column[kind] for kind in dict.fromkeys(kinds))])


if __name__ == "__main__":
    main()

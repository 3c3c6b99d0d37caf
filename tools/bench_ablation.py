"""What each part of the path is worth: the judges' score without it, less that with it.

ARENA and DATA are the folders of bench_arena.py and bench_quality.py. LINES picks rows, from 1.
"""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from bench_arena import SIZES, has_classes, points, splits, tables, verdicts
from common import print_header, print_row
from problems import SCOREBOARD, folds, judge
from scipy.stats import sem

from kfs._core import recipe
from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Regression, Target
from kfs._encoding.training_set import TrainingSet
from kfs._validation.methods import selections

# Capitals name a constant of the recipe, and the others a setting.
SMALL_RULES: dict[str, dict[str, Any]] = {
    "No bins": {"PATH_BINS": 1},
    "No F-ratio": {"F_POWER": 0.0},
    "No discount for near-copies": {"NOVELTY_POWER": 0.0},
    "No compensation among the last 50": {"FEW_GROUPS": 0},
    "None of those four": {"PATH_BINS": 1, "F_POWER": 0.0, "NOVELTY_POWER": 0.0, "FEW_GROUPS": 0},
}
CHANGES: dict[str, dict[str, Any]] = {
    "ℓ2,1 for ℓ2,1-2": {"penalty": "l21"},
    "No penalty": {"alpha": 0.0},
    "No trees": {"TREES": 0},
    "No floor under the saliency": {"SALIENCY_FLOOR": 0.0},
    **SMALL_RULES,
}


def select(
    X: np.ndarray, y: np.ndarray, sizes: Iterable[int], **settings: Any
) -> dict[int, np.ndarray]:
    """The columns at each size, from one path."""
    target: Target = Regression(y[:, None], ("y",))
    if has_classes(y):
        target = Classification(y, ("y",), tuple(range(y.max() + 1)))
    data = Dataset(X, tuple(map(str, range(X.shape[1]))), target)
    given = Settings(FeatureGroups.resolve(data.names), "", max(sizes), **settings)
    path = selections(
        TrainingSet.of(data, np.arange(len(y)), given), given, np.random.default_rng(given.seed)
    )
    return {k: next(s.columns for s in path if s.size <= k) for k in sorted(sizes, reverse=True)}


def arena_scores(folder: Path, **settings: Any) -> list[float]:
    scores = []
    for _, _, X, y in tables(folder):
        weights, by_fold = "balanced" if has_classes(y) else None, []
        for train, test in splits(y):
            panels = select(X[train], y[train], SIZES, class_weight=weights, **settings).values()
            judged = (verdicts(X[train][:, kept], y[train], X[test][:, kept]) for kept in panels)
            by_fold.append(np.concatenate(list(judged)))
        scores.append(points(y, by_fold).mean())
    return scores


def scoreboard_scores(folder: Path, **settings: Any) -> list[float]:
    return [
        np.mean(
            [judge(f, select(f.X, f.y, [f.k], **settings)[f.k]) for f in folds(folder, name, 0)]
        ).item()
        for name in SCOREBOARD
    ]


@click.command(help=__doc__)
@click.argument("arena", type=click.Path(exists=True, path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("lines", nargs=-1, type=click.IntRange(1, len(CHANGES)))
@click.option("--seed", default=0)
def main(arena: Path, data: Path, lines: tuple[int, ...], seed: int) -> None:
    def scores(change: dict[str, Any]) -> list[np.ndarray]:
        constants = {name: value for name, value in change.items() if name.isupper()}
        settings = {name: change[name] for name in change.keys() - constants} | {"seed": seed}
        with patch.dict(vars(recipe), constants):
            both = arena_scores(arena, **settings), scoreboard_scores(data, **settings)
        return [*map(np.array, both), np.concatenate(both)]

    warnings.simplefilter("ignore")
    print_header("Change", "Arena", "Scoreboard", "Together")
    default = scores({})
    print_row(["The default's score", *(f"{each.mean():.2f}" for each in default)])
    for line in lines or range(1, len(CHANGES) + 1):
        title, change = list(CHANGES.items())[line - 1]
        moves = (ours - usual for ours, usual in zip(scores(change), default, strict=True))
        print_row([title, *(f"{each.mean():+.2f} ± {sem(each):.2f}" for each in moves)])


if __name__ == "__main__":
    main()

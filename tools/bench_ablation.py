"""What each part of the path is worth: the arena's measures without it, less those with it.

ARENA is the folder of bench_arena.py. LINES picks rows, from 1.
"""

import warnings
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click
import numpy as np
import pandas as pd
from arena_peers import SIZES, Selector, f_test, has_classes
from bench_arena import MEASURES, measure, on_halves, tables, with_errors
from common import on_all_cores, print_header, print_row

from kfs._core import recipe
from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Regression, Target
from kfs._encoding.training_set import TrainingSet
from kfs._selection.method import Sizes
from kfs._selection.shrinking_path import ShrinkingPath

# Capitals name a constant of the recipe, and the others a setting.
SMALL_RULES: dict[str, dict[str, Any]] = {
    "No discount for near-copies": {"COPY_CREDIT": 1e20},  # a copy keeps all its worth
    "No compensation among the last 20": {"FEW_GROUPS": 0},
    "No bins": {"PATH_BINS": 1},
}
CHANGES: dict[str, dict[str, Any]] = {
    "No penalty": {"alpha": 0.0},
    "The same penalty on every column": {"MOST_PENALTY_WEIGHT": 1.0},
    "ℓ2,1 for ℓ2,1-2": {"penalty": "l21"},
    "No test against decoys": {"NOISE_RATE": 1.0},
    "No trees": {"TREES": 0},
    "No memory of earlier steps": {"MEMORY": 0.0},
    "No F-ratio in the ranking": {"CREDIT_POWER": 0.0},
    "The saliency, and not its root": {"NETWORK_POWER": 1.0},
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
    weights = "balanced" if has_classes(y) else None
    given = Settings(FeatureGroups.resolve(data.names), "", class_weight=weights, **settings)
    training = TrainingSet.of(data, np.arange(len(y)), given)
    path = ShrinkingPath().selections(training, given, given.seed, Sizes(curve=True))
    return {k: next(s.columns for s in path if s.size <= k) for k in sorted(sizes, reverse=True)}


def measures(arena: Path, seed: int, change: dict[str, Any]) -> pd.DataFrame:
    """A row for each table."""
    constants = {name: value for name, value in change.items() if name.isupper()}
    settings = {name: change[name] for name in change.keys() - constants}
    selector = partial(select, sizes=SIZES, **settings)

    def line_of(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        with patch.dict(vars(recipe), constants):
            return measure(selector, X, y, seed)

    return pd.DataFrame(on_all_cores(line_of, (table[2:] for table in tables(arena))))[MEASURES]


def decoys_by_chance(selector: Selector, arena: Path, seed: int) -> pd.Series:
    """Each table's percentage of picks that are decoys, once its target is shuffled."""
    rng = np.random.default_rng(seed + 1)
    cases = ((selector, X, rng.permutation(y), seed) for _, _, X, y in tables(arena))
    return pd.Series([100 - each["validity"] for each in on_all_cores(on_halves, cases)])


@click.command(help=__doc__)
@click.argument("arena", type=click.Path(exists=True, path_type=Path))
@click.argument("lines", nargs=-1, type=click.IntRange(1, len(CHANGES)))
@click.option("--seed", default=0)
def main(arena: Path, lines: tuple[int, ...], seed: int) -> None:
    warnings.simplefilter("ignore")
    print_header("Change", *MEASURES)
    default = measures(arena, seed, {})
    print_row(["The default", *(f"{mean:.1f}" for mean in default.mean())])
    for line in lines or range(1, len(CHANGES) + 1):
        title, change = list(CHANGES.items())[line - 1]
        moves = measures(arena, seed, change) - default
        print_row([title, *with_errors(moves[name] for name in MEASURES)])
    print_header("With a shuffled target", "Picks that are decoys, %")
    selectors: dict[str, Selector] = {"kfs": partial(select, sizes=SIZES), "F-test": f_test}
    for name, selector in selectors.items():
        decoys = decoys_by_chance(selector, arena, seed)
        print_row([name, f"{decoys.mean():.0f} ± {decoys.sem():.0f}"])


if __name__ == "__main__":
    main()

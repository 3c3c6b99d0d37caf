"""How much the chosen k moves with the seed, and what the choice scores on held-out rows.

Beside kfs's rule stands the usual one, on the same curves: the smallest size within one standard
error of the best. Scores are balanced accuracy or R², in points, of the curve's quick models.
"""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import pandas as pd
from common import data_file, on_all_cores, print_header, print_row

from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.result import CurvePoint
from kfs._core.settings import Settings
from kfs._crossval.folds import Folds
from kfs._crossval.inner import for_each_fold, plain_splits, shared_splits
from kfs._crossval.runner import Runner
from kfs._crossval.search import Search
from kfs._crossval.sizes import at_most, best_size
from kfs._crossval.workers import joblib_workers
from kfs._encoding.training_set import with_family
from kfs._intake.load import load_dataset
from kfs._intake.options import ReadOptions
from kfs._selection.shrinking_path import ShrinkingPath


def within_one_standard_error(curve: Sequence[CurvePoint]) -> int:
    best = max((point.deciding for point in curve), key=lambda score: score.mean)
    return next(p.size for p in curve if p.deciding.mean >= best.mean - best.standard_error)


def measure(data: Dataset, seed: int, scored: bool) -> dict[str, float]:
    metric = "balanced_accuracy" if data.target.classes else "r2"
    settings = Settings(FeatureGroups.resolve(data.names), metric, seed=seed)
    with joblib_workers(data, 1) as workers:
        search = Search(data, settings, ShrinkingPath(), Folds(seed=seed), Runner(workers))
        splits = shared_splits(search.folds, data, search.splits())
        inner = search.curves(splits)
        outer = search.curves(plain_splits(search.splits()) if scored else [])
    size = best_size(search.curve(inner), data.target)
    served = for_each_fold(splits, inner)
    own = [search.curve(served[fold]) for fold in search.splits()]
    sizes = np.array([best_size(curve, data.target) for curve in own])
    found = {"k": size, "folds near": np.mean(np.abs(np.log2(sizes / size)) <= 1)}
    if not scored:
        return found

    def held_out(chosen: Sequence[int]) -> float:
        return 100 * float(
            np.mean([at_most(*pair).score for pair in zip(chosen, outer, strict=True)])
        )

    return found | {
        "score": held_out(sizes.tolist()),
        "usual k": within_one_standard_error(search.curve(outer)),
        "usual score": held_out(list(map(within_one_standard_error, own))),
    }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("tables", nargs=-1)
@click.option("--seed", default=0, help="The first of five.")
@click.option("--scored", default=5, help="How many of the seeds also get a score.")
def main(folder: Path, tables: tuple[str, ...], seed: int, scored: int) -> None:
    tasks, rows = pd.read_csv(folder / "index.csv", index_col="name").task, []
    print_header("Table", "k", "Usual k", "Score", "Usual score")
    for name in tables or tasks.index[tasks != "survival"]:
        data = load_dataset(data_file(folder, name), ReadOptions(task=tasks[name])).dataset
        data = with_family(data, np.arange(data.n_rows))
        runs = pd.DataFrame(on_all_cores(measure, ((data, seed + n, n < scored) for n in range(5))))
        sizes = runs.reindex(columns=["k", "usual k"])
        rows.append(runs.mean().to_dict() | {"steady": runs.k.max() <= 2 * runs.k.min()})
        listed = (", ".join(f"{k:.0f}" for k in sizes[rule].dropna()) for rule in sizes)
        scores = (f"{rows[-1].get(key, np.nan):.1f}" for key in ("score", "usual score"))
        print_row([name, *listed, *scores])
    table = pd.DataFrame(rows)
    print(f"\nThe largest k is at most twice the smallest on {table.steady.sum()} of {len(table)}.")
    print(f"A fold's own k is within a factor of two of it in {table['folds near'].mean():.0%}.")
    if scored:
        lead = table.score - table["usual score"]
        print(f"The score is {lead.mean():+.2f} ± {lead.sem():.2f} points from the usual rule's.")


if __name__ == "__main__":
    main()

"""KFSSurvival beside Cox models with as many columns, by concordance.

ARENA and DATA are the folders of bench_arena.py and bench_quality.py. It needs scikit-survival,
from the `peers` extra, which also scores all three.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
from bench_arena import SIZES
from common import print_header, print_row
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv

from kfs import KFSSurvival

L1_RATIOS = {"Elastic-net Cox": 0.5, "Lasso Cox": 1.0}


def tables(arena: Path, data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """The name, X, and the times beside the events."""
    for name in pd.read_csv(arena / "index.csv").query("task == 'survival'").name:
        arrays = np.load(arena / f"{name}.npz")
        yield name, arrays["X"].astype(float), arrays["y"]
    X, y = (pd.read_csv(data / f"hnscc_{part}.csv").to_numpy() for part in "xy")
    yield "Head and neck", X, y


def cox_risks(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, l1_ratio: float
) -> list[np.ndarray]:
    """For each size, at the weakest penalty before the path first exceeds it."""
    scaler = StandardScaler().fit(X)
    path = CoxnetSurvivalAnalysis(l1_ratio=l1_ratio, alpha_min_ratio=0.05)
    path.fit(scaler.transform(X), y)
    counts = np.maximum.accumulate(np.count_nonzero(path.coef_, axis=0))
    steps = [np.flatnonzero(counts <= k)[-1] for k in SIZES]
    return [scaler.transform(X_test) @ path.coef_[:, step] for step in steps]


def concordances(X: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Models × sizes, as means over five folds repeated three times."""
    time, event = outcome[:, 0], outcome[:, 1] == 1
    y, scores = Surv.from_arrays(event, time), []
    for train, test in RepeatedStratifiedKFold(n_repeats=3, random_state=0).split(X, event):
        models = (KFSSurvival(k, random_state=0).fit(X[train], y[train]) for k in SIZES)
        risks = [model.predict(X[test]) for model in models]
        for l1_ratio in L1_RATIOS.values():
            risks += cox_risks(X[train], y[train], X[test], l1_ratio)
        scores.append([concordance_index_censored(event[test], time[test], r)[0] for r in risks])
    return np.mean(scores, axis=0).reshape(-1, len(SIZES))


@click.command(help=__doc__)
@click.argument("arena", type=click.Path(exists=True, path_type=Path))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(arena: Path, data: Path) -> None:
    warnings.simplefilter("ignore")
    print_header("Table", "kfs", *L1_RATIOS)
    table = []
    for name, X, outcome in tables(arena, data):
        table.append(concordances(X, outcome))
        print_row([name, *(" / ".join(f"{s:.3f}" for s in by_size) for by_size in table[-1])])
    print_row(["Mean", *(f"{mean:.3f}" for mean in np.mean(table, axis=(0, 2)))])


if __name__ == "__main__":
    main()

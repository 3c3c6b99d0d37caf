"""How many of five planted signals the path finds at k = 5, without each of its small rules."""

from collections.abc import Callable
from unittest.mock import patch

import numpy as np
from bench_ablation import SMALL_RULES, select
from common import print_header, print_row

from kfs._core import recipe

REPEATS = 12
Planted = tuple[np.ndarray, np.ndarray, int]  # X, y, and the columns of each signal, which lead X


def near_copies(rng: np.random.Generator) -> Planted:
    signals = rng.normal(size=(500, 5))
    copies = np.repeat(signals, 5, axis=1) + 0.2 * rng.normal(size=(500, 25))
    X = np.c_[copies, rng.normal(size=(500, 50))]
    return X, signals @ [5, 4, 3, 1, 0.7] + 0.3 * rng.normal(size=500), 5


def u_shapes(rng: np.random.Generator) -> Planted:
    X = rng.normal(size=(300, 500))
    distance = np.abs(X[:, :5]).sum(axis=1)
    return X, (distance > np.median(distance)).astype(int), 1


def few_rows(rng: np.random.Generator) -> Planted:
    X, y = rng.normal(size=(80, 2000)), np.arange(80) % 2
    X[:, :5] += 0.9 * y[:, None]
    return X, y, 1


def found(make: Callable[[np.random.Generator], Planted], seed: int) -> int:
    X, y, n_copies = make(np.random.default_rng(seed))
    return int(np.isin(range(5), select(X.astype("f4"), y, [5])[5] // n_copies).sum())


if __name__ == "__main__":
    print_header("Change", "Near-copies, 500 × 75", "U-shapes, 300 × 500", "Few rows, 80 × 2,000")
    for title, constants in [("The default", {}), *SMALL_RULES.items()]:
        with patch.dict(vars(recipe), constants):
            means = [
                np.mean([found(make, seed) for seed in range(REPEATS)])
                for make in (near_copies, u_shapes, few_rows)
            ]
        print_row([title, *(f"{mean:.1f}" for mean in means)])

"""The selection problems of the benchmarks, and how a panel is judged."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from common import arrays
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


class Case(NamedTuple):
    file: str
    k: int
    folds: int  # how many of five are scored
    rows: int | None = None


class Fold(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    k: int


SCOREBOARD = {
    "MNIST10k": Case("MNIST", 50, 1, 10_000),
    "USPS": Case("USPS", 25, 1),
    "Isolet": Case("Isolet", 50, 2),
    "COIL20": Case("COIL20", 10, 2),
    "ORL": Case("ORL", 25, 3),
    "Yale": Case("Yale", 25, 5),
    "madelon": Case("madelon", 5, 2),
    "Prostate-GE": Case("Prostate-GE", 10, 5),
    "PCMAC": Case("PCMAC", 50, 1),
}
# Few rows, and 600 more to test on: file, training rows, classes, k.
SUBSAMPLES = {
    "text": ("PCMAC", 200, [0, 1], 20),
    "digits": ("MNIST", 120, [3, 5, 8], 10),
    "letters": ("Isolet", 120, [1, 2, 3, 4, 6, 15], 10),
}
WIDE = ("Prostate-GE", "genes2", "genes4", *SUBSAMPLES)


def folds(folder: Path, name: str, seed: int) -> Iterator[Fold]:
    """Standardised training and test rows. Seed 0 gives the scoreboard's own folds."""
    if name in SCOREBOARD or name not in WIDE:
        case = SCOREBOARD.get(name, Case(name, 10, 5))  # or any other file in the folder
        X, y = (values[: case.rows] for values in arrays(folder, case.file))
        splits = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y))
        yield from (_fold(X, y, train, test, case.k) for train, test in splits[: case.folds])
        return
    for repeat in range(3):
        rng = np.random.default_rng([seed, repeat])
        if name in SUBSAMPLES:
            file, n_rows, classes, k = SUBSAMPLES[name]
            X, y = arrays(folder, file)
            rows = rng.permutation(np.flatnonzero(np.isin(y, classes)))
        else:
            n_rows, n_classes, k = (80, 2, 10) if name == "genes2" else (120, 4, 20)
            X, y = _genes(n_rows + 600, n_classes, rng)
            rows = np.arange(len(y))
        yield _fold(X, y, rows[:n_rows], rows[n_rows : n_rows + 600], k)


def judge(fold: Fold, kept: np.ndarray) -> list[float]:
    """The accuracies, in percent, of two learners that the selector can't influence."""
    return [
        100 * learner.fit(fold.X[:, kept], fold.y).score(fold.X_test[:, kept], fold.y_test)
        for learner in (ExtraTreesClassifier(50, random_state=0), SVC())
    ]


def _fold(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray, k: int) -> Fold:
    scaler = StandardScaler().fit(X[train])
    return Fold(scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test], k)


def _genes(n_rows: int, n_classes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """4,000 heavy-tailed genes in modules of 20, with batch effects. 60 differ by class."""
    y = np.arange(n_rows) % n_classes
    X = np.repeat(rng.standard_normal((n_rows, 200)), 20, axis=1) * 0.7
    X += rng.standard_t(4, X.shape) * 0.5
    X += rng.standard_normal((n_rows, 3)) @ rng.standard_normal((3, 4000)) * 0.3
    X[:, rng.choice(4000, 60, replace=False)] += 0.45 * rng.standard_normal((n_classes, 60))[y]
    return X.astype(np.float32), y

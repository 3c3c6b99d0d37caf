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


def folds(folder: Path, name: str, seed: int) -> Iterator[Fold]:
    """Standardised training and test rows. Seed 0 gives the scoreboard's own folds."""
    case = SCOREBOARD[name]
    X, y = (values[: case.rows] for values in arrays(folder, case.file))
    splits = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y))
    for train, test in splits[: case.folds]:
        scaler = StandardScaler().fit(X[train])
        yield Fold(scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test], case.k)


def judge(fold: Fold, kept: np.ndarray) -> list[float]:
    """The accuracies, in percent, of two learners that the selector can't influence."""
    return [
        100 * learner.fit(fold.X[:, kept], fold.y).score(fold.X_test[:, kept], fold.y_test)
        for learner in (ExtraTreesClassifier(50, random_state=0), SVC())
    ]

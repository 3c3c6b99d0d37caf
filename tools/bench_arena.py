"""kfs on many real tables, beside the recorded scores of its peers.

FOLDER holds `index.csv` (name, family, task), `peers.csv` (name, selector, score) and, for each
name, an .npz file with `X` and `y`. docs/benchmarks.md describes the protocol.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path
from time import process_time
from typing import Any

import click
import numpy as np
import pandas as pd
from common import print_header, print_row
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.svm import SVC, SVR

from kfs import KFSClassifier, KFSRegressor

SIZES = (5, 10, 25)


def tables(folder: Path) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """The name, family, X and y of each table of classes or numbers."""
    for row in pd.read_csv(folder / "index.csv").query("task != 'survival'").itertuples():
        arrays = np.load(folder / f"{row.name}.npz")
        yield str(row.name), str(row.family), arrays["X"], arrays["y"]


def has_classes(y: np.ndarray) -> bool:
    return y.dtype.kind in "iu"


def splits(y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    folds = (StratifiedKFold if has_classes(y) else KFold)(5, shuffle=True, random_state=0)
    return list(folds.split(y, y))[: 5 if len(y) <= 500 else 2]


def verdicts(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> list[np.ndarray]:
    """The predictions of the two judges."""
    trees: Any = ExtraTreesRegressor(50, random_state=0)
    kernel: Any = TransformedTargetRegressor(SVR(C=3), transformer=StandardScaler())
    if has_classes(y):
        leaves = 1 + len(y) // 400
        trees = ExtraTreesClassifier(
            50, min_samples_leaf=leaves, class_weight="balanced", random_state=0
        )
        kernel = SVC(class_weight="balanced")
    ranks = QuantileTransformer(n_quantiles=min(len(y), 200))
    filling = SimpleImputer(strategy="median", keep_empty_features=True)
    judges = (make_pipeline(filling, trees), make_pipeline(filling, ranks, kernel))
    return [judge.fit(X, y).predict(X_test) for judge in judges]


def points(y: np.ndarray, by_fold: list[Any]) -> np.ndarray:
    """The score of each predictor, from its predictions pooled over the folds."""
    truth = np.concatenate([y[test] for _, test in splits(y)])
    metric = balanced_accuracy_score if has_classes(y) else r2_score
    return np.array([100 * max(0, metric(truth, each)) for each in np.hstack(by_fold)])


def measure(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    by_size, losses, seconds = [], [], []
    for k in SIZES:
        by_fold = []
        for train, test in splits(y):
            model: Any = KFSRegressor(k, random_state=seed)
            if has_classes(y):
                model = KFSClassifier(k, class_weight="balanced", random_state=seed)
            start = process_time()
            kept = model.fit(X[train], y[train]).get_support()
            seconds.append(process_time() - start)
            judged = verdicts(X[train][:, kept], y[train], X[test][:, kept])
            by_fold.append([*judged, model.predict(X[test])])
            if has_classes(y):
                even = {
                    "sample_weight": 1 / np.bincount(y[test])[y[test]],
                    "labels": model.classes_,
                }
                loss = log_loss(y[test], model.predict_proba(X[test]), **even)
                losses.append(loss / np.log(len(model.classes_)))
        by_size.append(points(y, by_fold))
    *judges, own = np.mean(by_size, axis=0)
    return {
        "score": np.mean(judges),
        "own": own - max(judges),
        "log loss": np.mean(losses) if losses else np.nan,
        "seconds": np.mean(seconds),
    }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=0)
def main(folder: Path, seed: int) -> None:
    warnings.simplefilter("ignore")
    lines, families = {}, {}
    print_header("Table", "Score", "Own model", "Log loss", "Seconds")
    for name, family, X, y in tables(folder):
        families[name] = family
        lines[name] = measure(X, y, seed)
        print_row([name, *(f"{value:.2f}" for value in lines[name].values())])
    ours = pd.DataFrame(lines).T
    peers = pd.read_csv(folder / "peers.csv").pivot(
        index="name", columns="selector", values="score"
    )
    margins = peers.loc[ours.index].rsub(ours.score, axis=0).assign(own=ours.own)
    print_header("Points ahead", *margins)
    for family, part in [*margins.groupby(families), ("All", margins)]:
        print_row(
            [family, *(f"{part[peer].mean():+.1f} ± {part[peer].sem():.1f}" for peer in part)]
        )
    print(
        f"Own model at worst {ours.own.min():+.1f}, log loss at worst {ours['log loss'].max():.2f}"
    )
    print(f"A fit takes {ours.seconds.mean():.2f} s")


if __name__ == "__main__":
    main()

"""The score, stability and validity of kfs and its peers on many real tables.

FOLDER holds `index.csv` (name, family, task) and, for each name, an .npz file with `X` and `y`.
docs/benchmarks.md describes the protocol. Try an idea on one seed, and believe it on a new one.
"""

import secrets
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from time import process_time
from typing import Any

import click
import numpy as np
import pandas as pd
from arena_peers import PEERS, SIZES, Panels, Selector, filling, forest, has_classes
from common import on_all_cores, print_header, print_row
from joblib import Memory
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import balanced_accuracy_score, log_loss, r2_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.svm import SVC, SVR

from kfs import KFSClassifier, KFSRegressor

MEASURES = ["score", "stability", "validity"]


def tables(folder: Path) -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """The name, family, X and y of each table of classes or numbers."""
    for row in pd.read_csv(folder / "index.csv").query("task != 'survival'").itertuples():
        arrays = np.load(folder / f"{row.name}.npz")
        yield str(row.name), str(row.family), arrays["X"], arrays["y"]


def splits(y: np.ndarray, count: int, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
    kind = StratifiedKFold if has_classes(y) else KFold
    return list(kind(count, shuffle=True, random_state=seed).split(y, y))


def verdicts(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> list[np.ndarray]:
    """The predictions of the two judges."""
    trees = forest(y, 50, min_samples_leaf=1 + has_classes(y) * (len(y) // 400))
    kernel: Any = TransformedTargetRegressor(SVR(C=3), transformer=StandardScaler())
    if has_classes(y):
        kernel = SVC(class_weight="balanced")
    ranks = QuantileTransformer(n_quantiles=min(len(y), 200))
    judges = (make_pipeline(filling(), trees), make_pipeline(filling(), ranks, kernel))
    return [judge.fit(X, y).predict(X_test) for judge in judges]


def with_kfs(X: np.ndarray, y: np.ndarray) -> Panels:
    if has_classes(y):  # the judges weigh the classes evenly too
        return {
            k: KFSClassifier(k, class_weight="balanced", random_state=0).fit(X, y) for k in SIZES
        }
    return {k: KFSRegressor(k, random_state=0).fit(X, y) for k in SIZES}


def measure(select: Selector, X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    return _on_folds(select, X, y, seed) | on_halves(select, X, y, seed)


def _on_folds(select: Selector, X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    folds = splits(y, 5, seed)[: 5 if len(y) <= 500 else 2]
    predictions, losses, seconds = [], [], []
    for train, test in folds:
        start = process_time()
        panels = select(X[train], y[train])
        seconds.append(process_time() - start)
        by_size = []
        for panel in panels.values():
            kept = X[:, _columns(panel)]
            by_size.append(verdicts(kept[train], y[train], kept[test]))
            if hasattr(panel, "predict"):
                by_size[-1].append(panel.predict(X[test]))
            if hasattr(panel, "predict_proba"):
                even = {"sample_weight": 1 / np.bincount(y[test])[y[test]]}
                loss = log_loss(y[test], panel.predict_proba(X[test]), labels=np.unique(y), **even)
                losses.append(loss / np.log(len(panel.classes_)))
        predictions.append(by_size)
    truth = np.concatenate([y[test] for _, test in folds])
    metric = balanced_accuracy_score if has_classes(y) else r2_score
    scores = np.apply_along_axis(lambda each: metric(truth, each), 2, np.dstack(predictions))
    judges, own = np.split(100 * scores.clip(0).mean(axis=0), [2])
    return {
        "score": judges.mean(),
        "shipped": own[0] if len(own) else judges.max(),
        "own model": own[0] - judges.max() if len(own) else np.nan,
        "log loss": np.mean(losses) if losses else np.nan,
        "seconds": float(np.mean(seconds)),
    }


def on_halves(select: Selector, X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    """Every column gets a shuffled copy. They are mixed, so that no tie favours the real ones."""
    rng, n_real, halves = np.random.default_rng(seed), X.shape[1], []
    origin = rng.permutation(2 * n_real)
    for rows, _ in splits(y, 2, seed):
        panels = select(np.c_[X[rows], rng.permuted(X[rows], axis=0)][:, origin], y[rows])
        halves.append([origin[_columns(panels[k])] for k in SIZES])
    overlap = np.array([np.isin(*both).mean() for both in zip(*halves, strict=True)])
    expected = np.divide(SIZES, len(origin))
    real = [np.mean(columns < n_real) for half in halves for columns in half]
    return {
        "stability": 100 * np.mean((overlap - expected) / (1 - expected)),
        "validity": 100 * np.mean(real),
    }


def _columns(panel: Any) -> np.ndarray:
    return panel.get_support(indices=True) if hasattr(panel, "predict") else np.sort(panel)


def with_errors(differences: Iterable[pd.Series]) -> list[str]:
    return [f"{each.mean():+.1f} ± {each.sem():.1f}" for each in differences]


def _print_leads(results: pd.DataFrame) -> None:
    for name in [*MEASURES, "shipped"]:  # kfs ships its own model, and a peer the better judge
        values = results[name].unstack("selector")
        leads = values.drop(columns="kfs").rsub(values.kfs, axis=0)
        print_header(f"Lead in {name}", *leads)
        for family, part in [*leads.groupby("family"), ("All", leads)]:
            print_row([family, *with_errors(part[peer] for peer in part)])
    ours = results.xs("kfs", level="selector")
    print(f"\nOwn model at worst {ours['own model'].min():+.1f}")
    print(f"Log loss at worst {ours['log loss'].max():.2f}")


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("selectors", nargs=-1, type=click.Choice(["kfs", *PEERS]))
@click.option("--seed", default=secrets.randbelow(10**6), help="By default, a new one.")
@click.option("--cache", help="A folder that keeps the peers' results.")
def main(folder: Path, selectors: tuple[str, ...], seed: int, cache: str | None) -> None:
    warnings.simplefilter("ignore")
    selectors, remembered = selectors or ("kfs", *PEERS), Memory(cache, verbose=0).cache(measure)

    def line_of(selector: str, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
        peer = PEERS.get(selector)
        return remembered(peer, X, y, seed) if peer else measure(with_kfs, X, y, seed)

    cases = {
        (family, name, selector): (selector, X, y)
        for name, family, X, y in tables(folder)
        for selector in selectors
    }
    lines = {}
    print_header(f"Seed {seed}", "Selector", *MEASURES)
    for key, line in zip(cases, on_all_cores(line_of, cases.values()), strict=True):
        print_row([*key[1:], *(f"{line[each]:.1f}" for each in MEASURES)])
        lines[key] = line
    results = pd.DataFrame(lines).T.rename_axis(["family", "table", "selector"])
    print_header("Mean", *results)
    for selector, means in results.groupby("selector").mean().iterrows():
        print_row([selector, *(f"{mean:.2f}" for mean in means)])
    if "kfs" in selectors:
        _print_leads(results)


if __name__ == "__main__":
    main()

"""Selection without a target, beside three classic selectors, and on a large sparse table."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import pandas as pd
from bench_arena import has_classes, tables
from common import arrays, measure, print_header, print_row
from scipy import linalg, sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from kfs import UnsupervisedSelector

folder = click.Path(exists=True, path_type=Path)


def greedy(X: np.ndarray, k: int) -> np.ndarray:
    """Each step takes the standardised column that explains the most of what is left."""
    left, taken = StandardScaler().fit_transform(X), []
    left = linalg.qr(left, mode="r")[0][: X.shape[1]]  # the same products, from fewer rows
    for _ in range(k):
        lengths = np.square(left).sum(axis=0)
        gains = (left * (left @ left.T @ left)).sum(axis=0) / lengths.clip(1e-9) * (lengths > 1e-6)
        taken.append(int(gains.argmax()))
        left -= np.outer(left[:, taken[-1]], left[:, taken[-1]] @ left / lengths[taken[-1]])
    return np.array(taken)


SELECTORS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "kfs": lambda X, k: UnsupervisedSelector(k, random_state=0).fit(X).get_support(indices=True),
    "Greedy": greedy,
    "Pivoted QR": lambda X, k: linalg.qr(X - X.mean(axis=0), mode="r", pivoting=True)[1][:k],
    "Highest variance": lambda X, k: np.argsort(-X.var(axis=0))[:k],
}


def problems(arena: Path, data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, int]]:
    for name in ("MNIST", "Isolet", "COIL20"):
        X, y = arrays(data, name)
        yield name, X[:10_000], y[:10_000], 50
    for name, family, X, y in tables(arena):
        if (family == "omics" or name == "mice-protein") and has_classes(y):
            yield name, X, y, 10 if X.shape[1] < 200 else 20


def judge(X: np.ndarray, y: np.ndarray, k: int, select: Callable[..., np.ndarray]) -> np.ndarray:
    """In percent: the standardised and the raw variance that a ridge explains, and accuracy."""
    scores, splits = [], list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
    for train, test in splits[: 5 if len(y) <= 500 else 2]:
        filled = SimpleImputer(keep_empty_features=True).fit(X[train]).transform(X).astype(float)
        kept, scaler = select(filled[train], k), StandardScaler().fit(filled[train])
        z = scaler.transform(filled).clip(-10, 10)
        ridge = RidgeCV(np.geomspace(0.01, 1000, 11)).fit(z[train][:, kept], z[train])
        errors = np.square(ridge.predict(z[test][:, kept]) - z[test]).sum(axis=0)
        totals = np.square(z[test]).sum(axis=0)
        trees = ExtraTreesClassifier(100, random_state=0).fit(filled[train][:, kept], y[train])
        explained = [1 - errors @ unit / (totals @ unit) for unit in (scaler.var_ > 0, scaler.var_)]
        scores.append([*explained, trees.score(filled[test][:, kept], y[test])])
    return 100 * np.mean(scores, axis=0)


@click.group(help=__doc__)
def main() -> None:
    warnings.simplefilter("ignore")


@main.command()
@click.argument("arena", type=folder)
@click.argument("data", type=folder)
def quality(arena: Path, data: Path) -> None:
    """Each cell holds the three scores of `judge`."""
    print_header("Data", "k", *SELECTORS)
    table = []
    for name, X, y, k in problems(arena, data):
        table.append([judge(X, y, k, select) for select in SELECTORS.values()])
        print_row([name, k, *(" / ".join(f"{s:.1f}" for s in cell) for cell in table[-1])])
    means, leads = np.mean(table, axis=0), np.array(table)[:, :1] - table
    print_row(["Mean", "", *(" / ".join(f"{s:.1f}" for s in cell) for cell in means)])
    errors = (pd.DataFrame(lead).sem() for lead in leads.swapaxes(0, 1))
    print_row(
        ["Standard error of the lead", "", *(" / ".join(f"{s:.1f}" for s in e) for e in errors)]
    )


@main.command()
@click.argument("data", type=folder)
def mnist(data: Path) -> None:
    """Full MNIST on its official split, k = 50, judged by extremely randomised trees."""
    X, y = arrays(data, "MNIST")
    panel = UnsupervisedSelector(50, random_state=0).fit(X[:60_000]).transform(X)
    trees = ExtraTreesClassifier(random_state=0).fit(panel[:60_000], y[:60_000])
    print(f"Accuracy: {trees.score(panel[60_000:], y[60_000:]):.2%}")


@main.command()
def cells() -> None:
    """A whole `kfs-train` on made-up counts of 20,000 genes, of which about 5% aren't zero."""
    rng = np.random.default_rng(0)
    types = np.exp(rng.normal(-4.2, 1.5, 20_000) + rng.normal(0, 0.7, (20, 20_000)))
    print_header("Cells", "Seconds", "Peak MB")
    with TemporaryDirectory() as scratch:
        for n_rows in (5000, 50_000):
            means = (types[rng.integers(len(types), size=500)] for _ in range(n_rows // 500))
            parts = [sparse.csr_array(rng.poisson(part).astype("f4")) for part in means]
            sparse.save_npz(path := Path(scratch, f"{n_rows}.npz"), sparse.vstack(parts), False)
            flags = ["--unsupervised", "--counts", "-k", 50, "--quiet", "-o", path.with_suffix("")]
            seconds, _, peak = measure(["kfs-train", path, *flags])
            print_row([f"{n_rows:,}", f"{seconds:.0f}", f"{peak:,.0f}"])


if __name__ == "__main__":
    main()

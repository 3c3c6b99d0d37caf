"""How good the selected columns are. Each command takes the folder of data sets."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from common import ROOT, arrays, print_header, print_row
from matplotlib.figure import Figure
from problems import SCOREBOARD, WIDE, Fold, folds, judge
from selectors_compared import SELECTORS
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from kfs import KFSClassifier
from kfs._core.dataset import Dataset
from kfs._core.groups import Units
from kfs._core.recipe import Recipe
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Regression
from kfs._encoding.training_set import Problem
from kfs._network.path import shrinking_path

ABLATIONS: dict[str, dict[str, Any]] = {
    "The default": {},
    "ℓ2,1 for ℓ2,1-2": {"penalty": "l21"},
    "No penalty": {"alpha": 0.0},
    "No input noise": {"noise": 0.0},
    "No label smoothing": {"smoothing": 0.0},
    "No allowance for correlations": {"most_correlated": 0},
    "Weights alone, without sensitivity": {"weigh_by_sensitivity": False},
    "No rules for wide tables": {"prior": 0.0, "doubt": 0.0, "fewest_steps": (45, 45)},
    "No head start": {"head_start": 0.0},
}
ABLATED = ("Isolet", "COIL20", "ORL", "madelon", "Prostate-GE", "PCMAC")
data_folder = click.argument("folder", type=click.Path(exists=True, path_type=Path))
seed_count = click.option("--seeds", default=3, help="Each seed has its own folds.")
peer_names = click.option("--peers", default="f-test,tree-rfe")


@click.group(help=__doc__)
def main() -> None:
    warnings.simplefilter("ignore")  # the F-test's, about constant columns


@main.command()
@data_folder
@seed_count
def scoreboard(folder: Path, seeds: int) -> None:
    """The judges' scores on kfs's columns, and the score of the network that kfs exports."""
    print_header("Data", "Seed 0", "Mean of the seeds", "Better judge", "Exported network")
    table = []
    for name in SCOREBOARD:
        by_seed = np.array([_judged_fits(folder, name, seed) for seed in range(seeds)])
        judges, network = by_seed[:, :2], by_seed[:, 2]
        table.append([judges[0].mean(), judges.mean(), judges.mean(axis=0).max(), network.mean()])
        print_row([name, *(f"{value:.1f}" for value in table[-1])])
    print_row(["Mean", *(f"{value:.2f}" for value in np.mean(table, axis=0))])


def _judged_fits(folder: Path, name: str, seed: int) -> np.ndarray:
    scores = []
    for fold in folds(folder, name, seed):
        model = KFSClassifier(fold.k, random_state=seed).fit(fold.X, fold.y)
        network = 100 * model.score(fold.X_test, fold.y_test)
        scores.append([*judge(fold, model.get_support(indices=True)), network])
    return np.mean(scores, axis=0)


@main.command()
@data_folder
@seed_count
@peer_names
@click.argument("files", nargs=-1)
def wide(folder: Path, seeds: int, peers: str, files: tuple[str, ...]) -> None:
    """Few rows and many columns, beside the peers. FILES names other data sets in the folder."""
    names = ["kfs", *peers.split(",")]
    print_header("Problem", *names)
    for problem in files or WIDE:
        cases = [fold for seed in range(seeds) for fold in folds(folder, problem, seed)]
        scores = (np.mean([judge(f, SELECTORS[name](f)) for f in cases]) for name in names)
        print_row([problem, *(f"{score:.1f}" for score in scores)])


@main.command()
@data_folder
@seed_count
@click.argument("lines", nargs=-1, type=click.IntRange(0, len(ABLATIONS) - 1))
def ablation(folder: Path, seeds: int, lines: tuple[int, ...]) -> None:
    """Take one idea out at a time. LINES picks rows of the table, from 0."""
    suites = [
        [[f for seed in range(seeds) for f in folds(folder, name, seed)] for name in names]
        for names in (ABLATED, ("genes2", "text"))
    ]
    print_header("Change", "Six sets", "Wide", "Noisy labels", "Friedman")
    for line in lines or range(len(ABLATIONS)):
        title, change = list(ABLATIONS.items())[line]
        scores = [
            np.mean(
                [np.mean([judge(f, _select(f.X, f.y, f.k, change)) for f in fs]) for fs in suite]
            )
            for suite in suites
        ]
        found = np.mean([_recovered(np.random.default_rng(seed), change) for seed in range(4)], 0)
        print_row([title, *(f"{s:.1f}" for s in scores), *(f"{share:.0%}" for share in found)])


def _recovered(rng: np.random.Generator, change: dict[str, Any]) -> list[np.floating]:
    """The share of the planted columns, the last ones, that are found in two problems."""
    X, U = rng.standard_normal((400, 40)), rng.random((500, 505))
    noisy = (X[:, -4:].sum(axis=1) + 2.5 * rng.standard_normal(400) > 0).astype(int)
    a, b, c, d, e = U[:, -5:].T
    friedman = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    friedman += rng.standard_normal(500)
    return [
        np.mean(_select(X, noisy, 4, change) >= 36),
        np.mean(_select(U, friedman, 5, change) >= 500),
    ]


def _select(X: np.ndarray, y: np.ndarray, k: int, change: dict[str, Any]) -> np.ndarray:
    target = Regression(y[:, None], ("y",))
    if y.dtype.kind == "i":
        target = Classification(y, ("y",), tuple(range(y.max() + 1)))
    data = Dataset(X, tuple(map(str, range(X.shape[1]))), target)
    settings = Settings(Units.resolve(data.names), "accuracy", size=k)
    change = change if "penalty" in change else {"recipe": Recipe(**change)}
    settings = replace(settings, **change)
    problem = Problem.of(data, np.arange(len(y)), settings)
    stage = next(each for each in shrinking_path(problem, settings, 0) if each.size <= k)
    return problem.schema.column[stage.inputs]


@main.command()
@data_folder
@peer_names
def curve(folder: Path, peers: str) -> None:
    """Draw accuracy against k, on the first fold of three data sets."""
    sizes, figure = [5, 10, 25, 50], Figure((10, 3.1), layout="constrained")
    for axes, problem in zip(figure.subplots(1, 3), ("Isolet", "COIL20", "ORL"), strict=True):
        fold = next(folds(folder, problem, 0))
        cases: list[Fold] = [fold._replace(k=k) for k in sizes]
        for name in ("kfs", *peers.split(",")):
            scores = [np.mean(judge(case, SELECTORS[name](case))) for case in cases]
            axes.plot(sizes, scores, "o-", label=name, lw=2.5 if name == "kfs" else 1.2, ms=4)
        axes.set(title=problem, xlabel="columns selected, k", xscale="log")
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("accuracy of the judges, %")
    figure.axes[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    figure.savefig(ROOT / "docs/images/accuracy_against_k.png", dpi=110)


@main.command()
@data_folder
def mnist(folder: Path) -> None:
    """Full MNIST on its official split, k = 50, judged by a default SVC."""
    X, y = arrays(folder, "MNIST")
    kept = KFSClassifier(50, random_state=0).fit(X[:60_000], y[:60_000]).get_support()
    panel = MinMaxScaler().fit(X[:60_000, kept]).transform(X[:, kept])
    accuracy = SVC().fit(panel[:60_000], y[:60_000]).score(panel[60_000:], y[60_000:])
    print(f"Accuracy: {accuracy:.2%}")


@main.command()
@data_folder
@click.argument("names", nargs=-1)
def thesis(folder: Path, names: tuple[str, ...]) -> None:
    """kfs's defaults on the thesis's unshuffled folds, with half the columns (MNIST: a quarter)."""
    sizes = {"COIL20": 512, "MNIST": 196, "ORL": 512, "USPS": 128, "Yale": 512}
    print_header("Data", "k", "Accuracy")
    for name in names or sizes:
        model = KFSClassifier(sizes[name], random_state=0)
        scores = 100 * cross_val_score(model, *arrays(folder, name), cv=StratifiedKFold(5))
        print_row([name, sizes[name], f"{scores.mean():.2f} ± {scores.std():.2f}"])


if __name__ == "__main__":
    main()

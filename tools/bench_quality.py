"""How good the selected columns are. Each command takes the folder of data sets."""

import warnings
from pathlib import Path

import click
import numpy as np
from common import arrays, print_header, print_row
from problems import SCOREBOARD, folds, judge
from selectors_compared import SELECTORS
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from kfs import KFSClassifier

data_folder = click.argument("folder", type=click.Path(exists=True, path_type=Path))
seed_count = click.option("--seeds", default=3, help="Each seed has its own folds.")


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
@click.argument("name", type=click.Choice(list(SELECTORS)))
def selector(folder: Path, name: str) -> None:
    """The judges' scores on the columns of one selector, on the scoreboard's folds of seed 0."""
    print_header("Data", name)
    for problem in SCOREBOARD:
        scores = [judge(fold, SELECTORS[name](fold)) for fold in folds(folder, problem, 0)]
        print_row([problem, f"{np.mean(scores):.1f}"])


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

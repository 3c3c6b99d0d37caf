"""Whether the evidence can be believed: coverage, false discoveries, and the baselines' time.

python tools/bench_evidence.py coverage [COHORTS]
python tools/bench_evidence.py fdr DATA [REPEATS]     DATA holds the gene tables; needs ipss
python tools/bench_evidence.py time DATA
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import common
import numpy as np
from scipy.signal import lfilter

from kfs import StabilitySelector
from kfs._cli import train
from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.result import PANEL
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Regression
from kfs._evidence.intervals import Bootstrap
from kfs._evidence.metrics import score
from kfs._validation import fits
from kfs._validation.folds import Folds
from kfs._validation.runner import Runner, joblib_workers
from kfs._validation.search import Search

NEW_ROWS, WIDTH, SIZE = 10_000, 30, 3
STRENGTHS = (0.0, 0.5, 1.0, 2.0)  # of the signal, beside noise of 1
LEVEL = 0.1
GENE_TABLES = ("alon-colon", "golub-leukemia", "Prostate-GE")
Problem = tuple[np.ndarray, np.ndarray, np.ndarray]  # X, y and the true columns


def correlated(n_rows: int, n_columns: int, rho: float, rng: np.random.Generator) -> np.ndarray:
    """Columns that are j apart correlate by rho to the power of j."""
    noise = rng.standard_normal((n_rows, n_columns))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise, axis=1)


def cohort(n_rows: int, number: int) -> Dataset:
    """`n_rows`, then the new rows. Cohorts take turns in strength, and in what is predicted."""
    rng, total = np.random.default_rng([n_rows, number]), n_rows + NEW_ROWS
    X = correlated(total, WIDTH, 0.5, rng)
    signal = X[:, rng.choice(WIDTH, 4, replace=False)] @ rng.uniform(0.5, 1, 4)
    y = STRENGTHS[number % 4] * signal / signal.std() + rng.standard_normal(total)
    kind, names = number // 4 % 5, tuple(map(str, range(WIDTH)))
    if kind == 4:
        return Dataset(X, names, Regression(y[:, None], ("y",)))
    is_case = y > np.quantile(y, 0.5 if kind < 2 else 0.7)
    return Dataset(X, names, Classification(is_case.astype(int), ("y",), (0, 1)))


def coverage(count: str = "200") -> None:
    common.print_header("Rows", "Metric", "Cohorts", "Covered", "Too high", "Too low", "Width")
    for n_rows in (60, 300):
        found: dict[str, list[tuple[float, float, float]]] = {}
        for number in range(int(count)):
            for metric, *values in _intervals_and_truths(cohort(n_rows, number), n_rows, number):
                found.setdefault(metric, []).append(tuple(values))  # type: ignore[arg-type]
        for metric, rows in found.items():
            low, high, truth = np.array(rows).T
            shares = (low <= truth) & (truth <= high), truth < low, truth > high
            cells = [f"{share.mean():.1%}" for share in shares]
            common.print_row([n_rows, metric, len(rows), *cells, f"{np.median(high - low):.2f}"])


def _intervals_and_truths(
    data: Dataset, n_rows: int, seed: int
) -> Iterator[tuple[str, float, float, float]]:
    """The folds and the final model of `kfs-train -k 3`, without the curve and the baselines."""
    rows, new = np.arange(n_rows), np.arange(n_rows, data.n_rows)
    groups, metrics = FeatureGroups.resolve(data.names), data.target.reported
    settings = Settings(groups, metrics[0], SIZE, seed=seed)
    with joblib_workers(data, 1) as workers:
        search = Search(data, settings, Folds(seed=seed), Runner(workers))
        splits = search.folds.split(data, rows)
        folds = search.trials("Folds", [search.given], splits)[search.given]
        (final,) = search.runner.run("Final", [search.fit(fits.FINAL, search.given, rows, None)])
    assert final.chosen is not None
    outputs = final.chosen.model.predict_rows(data.X, new)
    bootstrap = Bootstrap(data, [fold.rows for fold in folds], seed)
    for metric in metrics:
        low, high = bootstrap.score(metric, [fold.outputs[PANEL] for fold in folds]).interval
        yield metric, low, high, score(metric, data, new, outputs)


def planted(X: np.ndarray, n_true: int, shape: str, rng: np.random.Generator) -> Problem:
    """The signal has twice the variance of the noise."""
    true = rng.choice(X.shape[1], n_true, replace=False)
    parts = X[:, true]
    if shape == "curved":  # half are bumps, and half are steps
        parts = np.c_[np.exp(-(parts[:, ::2] ** 2)), np.tanh(2 * parts[:, 1::2])]
    weights = rng.uniform(0.5, 1, n_true) * rng.choice([-1, 1], n_true)
    signal = (parts - parts.mean(axis=0)) / parts.std(axis=0) @ weights
    y = signal + rng.standard_normal(len(X)) * signal.std() / np.sqrt(2)
    return X, (y > np.median(y)).astype(int) if shape == "classes" else y, true


def fdr(folder: str, repeats: str = "3") -> None:
    from ipss import ipss

    def ours(X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
        return StabilitySelector(fdr=LEVEL, random_state=seed).fit(X, y).get_support(indices=True)

    def theirs(X: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
        np.random.seed(seed)  # it draws from the global generator
        return np.array(ipss(X, y, target_fdr=LEVEL)["selected_features"], int)

    def simulated(shape: str, n: int, p: int, rho: float, n_true: int) -> Callable[..., Problem]:
        return lambda rng: planted(correlated(n, p, rho, rng), n_true, shape, rng)

    def shuffled(name: str) -> Callable[..., Problem]:
        X, y = common.arrays(Path(folder), name)
        return lambda rng: (X, rng.permutation(y), np.empty(0, int))

    problems = {
        "Linear, 300 × 500, ρ 0.5, 10 true": simulated("linear", 300, 500, 0.5, 10),
        "Curved, 300 × 500, ρ 0.5, 10 true": simulated("curved", 300, 500, 0.5, 10),
        "Classes, 300 × 30, ρ 0.8, 5 true": simulated("classes", 300, 30, 0.8, 5),
        "Linear, 150 × 2,000, ρ 0.7, 5 true": simulated("linear", 150, 2000, 0.7, 5),
    } | {f"{name}, shuffled": shuffled(name) for name in GENE_TABLES}
    measures = ("true", "FDR", "seconds")
    common.print_header(
        "Problem", *(f"{who} {what}" for who in ("kfs", "ipss") for what in measures)
    )
    for number, (name, make) in enumerate(problems.items()):
        cells = []
        for select in (ours, theirs):
            trials = []
            for seed in range(int(repeats)):
                X, y, true = make(np.random.default_rng([number, seed]))
                start = time.process_time()
                is_true = np.isin(select(X, y, seed), true)
                share = (~is_true).sum() / max(len(is_true), 1)
                trials.append((is_true.sum(), share, time.process_time() - start))
            n_true, share, seconds = np.mean(trials, axis=0)
            cells += [f"{n_true:.1f}", f"{share:.2f}", f"{seconds:.0f}"]
        common.print_row([name, *cells])


def baselines_time(folder: str) -> None:
    """Of a default run in this process, so the start of TensorFlow doesn't dilute the share."""
    import tensorflow  # noqa: F401

    spent, outputs = [0.0], fits.baseline_outputs

    def timed(*arguments: Any) -> dict[str, np.ndarray]:
        start = time.process_time()
        found = outputs(*arguments)
        spent[0] += time.process_time() - start
        return found

    common.print_header("Data", "Run, s", "Baselines, s", "Added")
    sources = {"digits": ["--example", "digits"]}
    sources |= {name: [str(common.data_file(Path(folder), name))] for name in GENE_TABLES[:1]}
    for name, source in sources.items():
        spent[0], start = 0.0, time.process_time()
        with TemporaryDirectory() as run, patch.object(fits, "baseline_outputs", timed):
            arguments = [*source, "--jobs", "1", "--quiet", "-o", run]
            with redirect_stdout(StringIO()):
                train.main(arguments, standalone_mode=False)
        total = time.process_time() - start
        common.print_row(
            [name, f"{total:.0f}", f"{spent[0]:.1f}", f"{spent[0] / (total - spent[0]):.0%}"]
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    commands: dict[str, Callable[..., None]] = {
        "coverage": coverage,
        "fdr": fdr,
        "time": baselines_time,
    }
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        raise SystemExit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])

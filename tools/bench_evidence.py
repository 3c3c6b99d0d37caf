"""Whether the evidence can be believed: coverage, false discoveries, and the baselines' time.

python tools/bench_evidence.py coverage [kfs|stand-in] [COHORTS] [CACHE]
python tools/bench_evidence.py validate [ROWS]
python tools/bench_evidence.py fdr DATA [REPEATS]     DATA holds the gene tables; needs ipss
python tools/bench_evidence.py time DATA
"""

import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from io import StringIO
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import common
import numpy as np
import pandas as pd
from joblib import Memory
from scipy.signal import lfilter
from sklearn.feature_selection import r_regression
from sklearn.linear_model import LogisticRegression, Ridge

from kfs import KFSClassifier, KFSRegressor, KFSSurvival, StabilitySelector
from kfs._cli import train
from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.result import PANEL
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Regression, Target
from kfs._crossval.folds import Folds
from kfs._crossval.runner import Runner
from kfs._crossval.search import Search
from kfs._crossval.workers import joblib_workers
from kfs._evidence.chance import beats_chance
from kfs._evidence.jackknife import Jackknife
from kfs._evidence.metrics import score
from kfs._models import predictors
from kfs._selection.shrinking_path import ShrinkingPath

NEW_ROWS, WIDTH, SIZE = 10_000, 30, 3
STRENGTHS = (0.0, 0.5, 1.0, 2.0)  # of the signal, beside noise of 1
LEVEL = 0.1
GENE_TABLES = ("alon-colon", "golub-leukemia", "Prostate-GE")
Predicted = tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]  # the folds, and the new rows
Problem = tuple[np.ndarray, np.ndarray, np.ndarray]  # X, y and the true columns


def correlated(n_rows: int, n_columns: int, rho: float, rng: np.random.Generator) -> np.ndarray:
    """Columns that are j apart correlate by rho to the power of j."""
    noise = rng.standard_normal((n_rows, n_columns))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise, axis=1)


def cohort(n_rows: int, number: int) -> tuple[Dataset, Dataset]:
    """The rows, and new ones. Cohorts take turns in strength, and in what is predicted."""
    rng, total = np.random.default_rng([n_rows, number]), n_rows + NEW_ROWS
    X = correlated(total, WIDTH, 0.5, rng)
    signal = X[:, rng.choice(WIDTH, 4, replace=False)] @ rng.uniform(0.5, 1, 4)
    y = STRENGTHS[number % 4] * signal / signal.std() + rng.standard_normal(total)
    kind, names = number // 4 % 4, tuple(map(str, range(WIDTH)))
    target: Target = Regression(y[:, None], ("y",))
    if kind % 2 == 0:
        is_case = y > np.quantile(y, 0.7 if kind else 0.5)
        target = Classification(is_case.astype(int), ("y",), (0, 1), positive=1)
    old, new = (
        Dataset(X[rows], names, replace(target, values=target.values[rows]))
        for rows in (slice(n_rows), slice(n_rows, None))
    )
    return old, new


def by_kfs(data: Dataset, new: np.ndarray, seed: int) -> Predicted:
    """The folds and the final model of `kfs-train -k 3`, without the curve and the baselines."""
    groups = FeatureGroups.resolve(data.names)
    settings = Settings(groups, data.target.reported[0], SIZE, seed=seed)
    with joblib_workers(data, 1) as workers:
        search = Search(data, settings, ShrinkingPath(), Folds(seed=seed), Runner(workers))
        folds = search.trials("Folds", [search.given])[search.given]
        (final,) = search.runner.run("Final", [search.refit(search.given, curve=False)])
    model = final.panel.model
    return [(fold.rows, fold.outputs[PANEL]) for fold in folds], model.predict(
        new[:, model.columns]
    )


def by_stand_in(data: Dataset, new: np.ndarray, seed: int) -> Predicted:
    """The columns that correlate most, and a linear model. It affords many more cohorts."""
    X, y = np.asarray(data.X), data.target.values

    def outputs(train: np.ndarray | slice, rows: np.ndarray) -> np.ndarray:
        best = np.argsort(-np.abs(r_regression(X[train], y[train].ravel())))[:SIZE]
        if not data.target.classes:
            return Ridge().fit(X[train][:, best], y[train]).predict(rows[:, best]).reshape(-1, 1)
        return LogisticRegression().fit(X[train][:, best], y[train]).predict_proba(rows[:, best])

    folds = [(test, outputs(train, X[test])) for train, test in Folds(seed=seed).outer(data)]
    return folds, outputs(slice(None), new)


def coverage(model: str = "kfs", count: str = "200", cache: str | None = None) -> None:
    """With a cache, a changed formula is scored again without training."""
    predicted = Memory(cache, verbose=0).cache(_predicted)
    found: dict[tuple[int, str], list[tuple[float, ...]]] = {}
    cases = [(model, n_rows, number) for number, n_rows in product(range(int(count)), (60, 300))]
    trained = common.on_all_cores(predicted, cases)
    for (_, n_rows, number), (folds, final) in zip(cases, trained, strict=True):
        data, new = cohort(n_rows, number)
        rows, outputs = zip(*folds, strict=True)
        jackknife, target = Jackknife(data, rows), data.target
        for metric in target.reported:
            own = jackknife.scored(metric, outputs)
            truth = score(metric, new, np.arange(NEW_ROWS), final)
            claims = np.nan
            if metric == target.ranking_metric and not STRENGTHS[number % 4]:
                guess = jackknife.scored(metric, [_guess(data, test) for test in rows])
                lead = jackknife.lead(own, guess)
                claims = beats_chance(data, rows, outputs, jackknife.score(own), lead)
            row = *jackknife.score(own).interval, truth, claims
            found.setdefault((n_rows, metric), []).append(row)
    common.print_header(
        "Rows", "Metric", "Cohorts", "Covered", "Too high", "Too low", "Width", "False signals"
    )
    for key, values in sorted(found.items()):
        low, high, truths, false = np.array(values).T
        shares = (low <= truths) & (truths <= high), truths < low, truths > high
        cells = [*(f"{share.mean():.1%}" for share in shares), f"{np.median(high - low):.2f}"]
        cells.append(f"{np.nansum(false):.0f} of {np.isfinite(false).sum()}")
        common.print_row([*key, len(values), *cells])


def _predicted(model: str, n_rows: int, number: int) -> Predicted:
    data, new = cohort(n_rows, number)
    return {"kfs": by_kfs, "stand-in": by_stand_in}[model](data, np.asarray(new.X), number)


def _guess(data: Dataset, test: np.ndarray) -> np.ndarray:
    others = np.delete(data.target.values, test, axis=0)
    mean = np.bincount(others) / len(others) if data.target.classes else others.mean(axis=0)
    return np.tile(mean, (len(test), 1))


def validation_time(n_rows: str = "100000") -> None:
    """Processor time of the two commands on a narrow table, where predicting is quickest."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((int(n_rows), 10))).add_prefix("c").round(4)
    risk = X.c0 + X.c1 - X.c2 + rng.standard_normal(len(X))
    times = {"event": rng.integers(2, size=len(X)), "time": np.exp(-risk).round(3) + 0.01}
    cases = {
        "Two classes": (KFSClassifier, pd.DataFrame({"y": np.where(risk > 0, "case", "control")})),
        "Numbers": (KFSRegressor, pd.DataFrame({"y": risk.round(3)})),
        "Survival": (KFSSurvival, pd.DataFrame(times)),
    }
    common.print_header("Target", "kfs-predict, s", "kfs-validate, s", "Ratio")
    for name, (kind, y) in cases.items():
        with TemporaryDirectory() as folder, chdir(folder):
            kind(SIZE, random_state=0).fit(X[:200], y[:200].squeeze()).export("model.onnx")
            X.join(y).rename(index="s{}".format).to_csv("rows.csv", index_label="id")
            seconds = [
                min(_seconds(command, "model.onnx", "rows.csv", "-o", command) for _ in range(2))
                for command in ("kfs-predict", "kfs-validate")
            ]
        cells = (f"{value:.1f}" for value in (*seconds, seconds[1] / seconds[0]))
        common.print_row([name, *cells])


def _seconds(command: str, *arguments: str) -> float:
    before = os.times()
    line = [str(Path(sys.executable).with_name(command)), *arguments]
    subprocess.run(line, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - sum(before[2:4])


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

    spent, outputs = [0.0], predictors.baseline_outputs

    def timed(*arguments: Any) -> Any:
        start = time.process_time()
        found = outputs(*arguments)
        spent[0] += time.process_time() - start
        return found

    common.print_header("Data", "Run, s", "Baselines, s", "Added")
    sources = {"digits": ["--example", "digits"]}
    sources |= {name: [str(common.data_file(Path(folder), name))] for name in GENE_TABLES[:1]}
    for name, source in sources.items():
        spent[0], start = 0.0, time.process_time()
        with TemporaryDirectory() as run, patch.object(predictors, "baseline_outputs", timed):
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
        "validate": validation_time,
        "fdr": fdr,
        "time": baselines_time,
    }
    if len(sys.argv) < 2 or sys.argv[1] not in commands:
        raise SystemExit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])

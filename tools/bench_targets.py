#!/usr/bin/env python3
"""Targets that are mistyped, skewed, counted, graded, incomplete or tied: 20 seeds of each.

    python tools/bench_targets.py [TABLE ...] [--seeds 20] [--first-seed 0] [--model linear]
    python tools/bench_targets.py --real FOLDER

Every table has its signal in the same three columns, and kfs is asked for three. Each line gives
the families chosen, how often the columns were the true ones, and scores on 2,000 new rows.
`--real` lists the families that random training parts of the arena's .npz tables get.
"""

import argparse
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, r2_score
from statsmodels.duration.survfunc import SurvfuncRight

from kfs import KFSClassifier, KFSRegressor, KFSSurvival
from kfs._core.dataset import Dataset
from kfs._core.targets import Classification, Regression, Target
from kfs._encoding.training_set import with_family

TRUE, NEW_ROWS = [1, 4, 7], 2000
Fitted = tuple[Any, dict[str, float]]


def table(rng: np.random.Generator, n_rows: int, n_columns: int) -> tuple[np.ndarray, ...]:
    """The training rows and then the new ones, their signal, and noise."""
    X = rng.normal(size=(n_rows + NEW_ROWS, n_columns))
    return X, X[:, TRUE] @ [1, 1, -1] / np.sqrt(3), rng.normal(size=len(X))


def spoiled(
    spoil: Callable[[np.ndarray, np.random.Generator], np.ndarray],
) -> Callable[..., Fitted]:
    def run(rng: np.random.Generator, **options: Any) -> Fitted:
        X, signal, noise = table(rng, 300, 50)
        y = 20 + 3 * signal + noise
        model = KFSRegressor(3, **options).fit(X[:300], spoil(y[:300], rng))
        return model, {"R²": model.score(X[300:], y[300:])}

    return run


def skewed(rng: np.random.Generator, **options: Any) -> Fitted:
    X, signal, noise = table(rng, 150, 300)
    y = np.exp(2 * signal + 0.7 * noise)
    model = KFSRegressor(3, **options).fit(X[:150], y[:150])
    guess, truth = model.predict(X[150:]), y[150:]
    return model, {
        "R² of logs": r2_score(np.log(truth), np.log(guess.clip(1e-3))),
        "truth / prediction": np.mean(truth / guess),
        "share positive": np.mean(guess > 0),
    }


def event_counts(rng: np.random.Generator, **options: Any) -> Fitted:
    X, signal, _ = table(rng, 600, 30)
    y = rng.poisson(np.exp(0.3 + 1.2 * signal))
    model = KFSRegressor(3, **options).fit(X[:600], y[:600])
    guess = model.predict(X[600:])
    peer = PoissonRegressor(alpha=0).fit(X[:600, TRUE], y[:600]).predict(X[600:, TRUE])
    ours, theirs = (mean_poisson_deviance(y[600:], each.clip(1e-3)) for each in (guess, peer))
    return model, {"deviance / Poisson's": ours / theirs, "share positive": np.mean(guess > 0)}


def grades(rng: np.random.Generator, **options: Any) -> Fitted:
    X, signal, noise = table(rng, 70, 300)
    score = signal + 0.6 * noise
    y = np.digitize(score, np.quantile(score[:70], np.arange(1, 7) / 7))
    model = KFSClassifier(3, **options).fit(X[:70], y[:70])
    chances = model.predict_proba(X[70:])
    return model, {
        "Spearman": spearmanr(chances @ np.arange(7), y[70:]).statistic,
        "log loss": -np.log(chances[np.arange(NEW_ROWS), y[70:]]).mean(),
    }


def targets_with_gaps(rng: np.random.Generator, **options: Any) -> Fitted:
    X, signal, _ = table(rng, 200, 50)
    y = signal[:, None] + 0.5 * rng.normal(size=(len(X), 4))
    gappy = np.where(rng.random((200, 4)) < 0.3, np.nan, y[:200])
    model = KFSRegressor(3, **options).fit(X[:200], gappy)
    return model, {"R²": model.score(X[200:], y[200:])}


def whole_years(rng: np.random.Generator, **options: Any) -> Fitted:
    X, signal, _ = table(rng, 800, 10)
    life = np.ceil(rng.exponential(1.4 * np.exp(-0.8 * signal)))
    died, years, times = life <= 5, np.minimum(life, 5), np.arange(1, 6)
    model = KFSSurvival(3, **options).fit(X[:800], np.c_[died, years][:800])
    gaps = {}
    for name, rows in (("training rows", slice(800)), ("new rows", slice(800, None))):
        curve = np.mean(model.predict_survival(X[rows], times), axis=0)
        observed = SurvfuncRight(years[rows], died[rows]).surv_prob
        gaps[f"largest gap to Kaplan-Meier, {name}"] = np.abs(curve - observed).max()
    return model, gaps


TABLES: dict[str, Callable[..., Fitted]] = {
    "clean": spoiled(lambda y, rng: y),
    "one_typo": spoiled(lambda y, rng: np.where(np.arange(300) == 17, 100 * y, y)),
    "missing_code": spoiled(lambda y, rng: np.where(np.arange(300) % 15, y, -99)),
    "wild_noise": spoiled(lambda y, rng: y + rng.standard_cauchy(300)),
    **{run.__name__: run for run in (skewed, event_counts, grades, targets_with_gaps, whole_years)},
}


def list_families(folder: Path, seeds: range) -> None:
    for path in sorted(folder.glob("*.npz")):
        X, y = (np.load(path)[key] for key in "Xy")
        if "survival" in path.name:
            continue
        target: Target = Regression(y[:, None], ("y",))
        if y.dtype.kind in "iu":
            target = Classification(y, ("y",), tuple(range(y.max() + 1)))
        data = Dataset(X, tuple(map(str, range(X.shape[1]))), target)
        parts = (np.random.default_rng(n).permutation(len(y))[len(y) // 5 :] for n in seeds)
        print(path.stem, dict(Counter(with_family(data, rows).target.family for rows in parts)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--model")
    parser.add_argument("--family")
    parser.add_argument("--real", type=Path)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "'y' (is|has) ")  # the outliers are planted
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    if given.real:
        return list_families(given.real, seeds)
    options = {name: value for name in ("model", "family") if (value := getattr(given, name))}
    for name in given.tables:
        fits = [TABLES[name](np.random.default_rng(n), random_state=n, **options) for n in seeds]
        found = sum(model.get_support(indices=True).tolist() == TRUE for model, _ in fits)
        families = Counter(model.family_ for model, _ in fits)
        scores = pd.DataFrame([figures for _, figures in fits])
        shown = (
            f"{key} {s.mean():.3f} ({s.min():.3f} to {s.max():.3f})" for key, s in scores.items()
        )
        print(
            f"{name}: {dict(families)}; true columns {found}/{len(fits)}; {'; '.join(shown)}",
            flush=True,
        )


if __name__ == "__main__":
    main()

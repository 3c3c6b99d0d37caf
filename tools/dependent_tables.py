"""Simulated tables whose rows or columns would flatter a score, with or without a real signal."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

TRUE = ["m1", "m4", "m7"]
TARGETS = ("two classes", "three classes", "number", "count", "survival", "two labels")
Rng = np.random.Generator


class Table(NamedTuple):
    """`signal` is what the true columns say of each row, and `rest` what else makes its target."""

    X: pd.DataFrame
    signal: np.ndarray
    rest: np.ndarray  # two independent columns
    restate: bool = False


def measurements(values: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("m")


def combined(values: np.ndarray) -> np.ndarray:
    total = values[:, 1] + values[:, 4] - values[:, 7]
    return (total - total.mean()) / total.std()


def independent(rng: Rng) -> Table:
    values = rng.normal(size=(rng.integers(120, 220), rng.integers(15, 60)))
    return Table(measurements(values), combined(values), rng.normal(size=(len(values), 2)))


def restated(rng: Rng) -> Table:
    return independent(rng)._replace(restate=True)


def visits(rng: Rng, noise: float) -> tuple[Table, np.ndarray]:
    """60 to 90 subjects with 1 to 6 rows each, and each row's subject."""
    n_subjects, n_columns = rng.integers(60, 90), rng.integers(20, 60)
    subject = np.repeat(np.arange(n_subjects), rng.integers(1, 7, n_subjects))
    own = rng.normal(size=(n_subjects, n_columns))
    values = own[subject] + noise * rng.normal(size=(len(subject), n_columns))
    rest = rng.normal(size=(n_subjects, 2))[subject]
    return Table(measurements(values), combined(own)[subject], rest), subject


def shuffled(table: Table, rng: Rng) -> Table:
    order = rng.permutation(len(table.X))
    return Table(table.X.iloc[order].reset_index(drop=True), table.signal[order], table.rest[order])


def subjects_in_ids(rng: Rng) -> Table:
    table, subject = visits(rng, rng.uniform(0.3, 0.8))
    visit = pd.Series(subject).groupby(subject).cumcount() + 1
    pattern = rng.choice(["P{}_{}", "TCGA-A2-{:04}-0{}A", "s{:03}v{}", "{1}.mouse{0}"])
    table.X["sample_id"] = [pattern.format(*pair) for pair in zip(subject, visit, strict=True)]
    return shuffled(table, rng)


def subjects_in_numbers(rng: Rng) -> Table:
    table, subject = visits(rng, rng.uniform(0.3, 0.8))
    table.X["code"] = rng.choice(10**6, subject.max() + 1, replace=False)[subject]
    return shuffled(table, rng)


def subjects_in_text(rng: Rng) -> Table:
    table, subject = visits(rng, rng.uniform(0.3, 0.8))
    table.X["who"] = [f"D{each}" for each in subject]
    return shuffled(table, rng)


def unmarked_visits(rng: Rng) -> Table:
    return shuffled(visits(rng, rng.uniform(0, 0.5))[0], rng)


def consecutive_visits(rng: Rng) -> Table:
    return visits(rng, rng.uniform(0.5, 1))[0]


def drift_in_order(rng: Rng) -> Table:
    """Random walks, each measured with an error."""
    shape = rng.integers(250, 400), rng.integers(10, 30) + 2
    walks = rng.normal(size=shape).cumsum(axis=0)
    values = (walks - walks.mean(axis=0)) / walks.std(axis=0)
    values += rng.uniform(0.1, 0.7) * rng.normal(size=shape)
    return Table(measurements(values[:, 2:]), combined(values[:, 2:]), values[:, :2])


def drift_by_date(rng: Rng) -> Table:
    table = drift_in_order(rng)
    table.X["date"] = pd.date_range("2024-01-01", periods=len(table.X))
    return shuffled(table, rng)


def uneven_depth(rng: Rng) -> Table:
    """Counts, whose depth follows the part of the target that the true columns don't explain."""
    n_rows, n_columns = rng.integers(150, 250), rng.integers(40, 100)
    levels, rest = rng.normal(size=(n_rows, n_columns)), rng.normal(size=(n_rows, 2))
    depth = np.exp(0.4 * rest[:, 0] + 0.3 * rng.normal(size=n_rows))
    means = depth[:, None] * rng.lognormal(3.5, 0.7, n_columns) * np.exp(0.4 * levels)
    return Table(measurements(rng.poisson(means)), combined(levels), rest)


KINDS: dict[str, Callable[[Rng], Table]] = {
    kind.__name__.replace("_", " "): kind
    for kind in (
        independent, restated, subjects_in_ids, subjects_in_numbers, subjects_in_text,
        unmarked_visits, consecutive_visits, drift_in_order, drift_by_date, uneven_depth,
    )
}  # fmt: skip


def simulate(kind: str, target: str, strength: float, rng: Rng) -> tuple[pd.DataFrame, Any]:
    """`strength` is the spread of the true columns' effect, over that of the rest of the target."""
    table = KINDS[kind](rng)
    hidden = strength * table.signal[:, None] + table.rest / table.rest.std(axis=0)
    first = (hidden[:, 0] - hidden[:, 0].mean()) / hidden[:, 0].std()
    y: Any
    if target == "two classes":
        y = np.where(first > np.median(first), "case", "control")
        twin = (y == "case").astype(int)
    elif target == "three classes":
        twin = pd.qcut(first, 3, labels=False)
        y = np.array(["low", "middle", "high"])[twin]
    elif target == "number":
        y = 20 + 3 * first
        twin = np.round(1.8 * y + 32, 1)
    elif target == "count":
        y = np.floor(np.exp(2 + 0.7 * first))
        twin = np.log1p(y)
    elif target == "survival":
        life = np.exp(-first)
        end = np.quantile(life, 0.8)
        y = pd.DataFrame({"event": life <= end, "time": np.minimum(life, end)})
        twin = np.round(365 * y["time"])
    else:
        y = pd.DataFrame(hidden > np.median(hidden, axis=0), columns=["a", "b"]).astype(int)
        twin = np.where(y.a, "yes", "no")
    return table.X.assign(extra=twin) if table.restate else table.X, y

from dataclasses import replace

import numpy as np
import pytest
from checks.tables import dataset, shared_rows, visits
from scipy import sparse

from kfs._checks.confounders import TOTALS, find_confounders
from kfs._checks.independence import find_units
from kfs._checks.restated import restating_columns
from kfs._core.dataset import Annotation, Dataset
from kfs._core.targets import Classification, Reconstruction, Regression, Survival
from kfs._crossval.folds import Folds


def odd_table(rng):
    n_rows, n_columns = rng.choice([10, 13, 21, 45, 90]), rng.choice([1, 2, 5, 17, 40])
    subject = np.sort(rng.integers(rng.choice([2, 7, 30, 1000]), size=n_rows))
    X = rng.normal(size=(1000, n_columns))[subject]
    X = X + rng.choice([0, 0.3]) * rng.normal(size=X.shape)
    X = [X, X.cumsum(axis=0), np.abs(X).round(), 1e150 * X, (X > 1.5) * 1.0][rng.integers(5)]
    X[rng.random(X.shape) < rng.choice([0, 0, 0.3, 0.95])] = np.nan
    names = tuple(["day", "patient"] * rng.integers(2) + [f"m{j}" for j in range(40)])[:n_columns]
    number = [rng.normal(size=1000)[subject], rng.normal(size=n_rows).cumsum()][rng.integers(2)]
    classes = np.argsort(np.argsort(number)) * 2 // n_rows
    target = [
        Classification(classes, ("y",), (0, 1)),
        Regression(number[:, None], ("y",)),
        Survival(np.c_[classes, np.abs(number)], ("event", "time")),
        Reconstruction.of(n_rows, names),
    ][rng.integers(4)]
    beside = {
        "id": Annotation("id", np.array([f"{each}-" * (each % 3) for each in subject], object)),
        "date": Annotation("date", np.where(subject % 9 == 1, np.nan, subject * 86400.0)),
        "weight": Annotation("number", X[:, -1]),
    }
    annotations = {name: each for name, each in beside.items() if rng.random() < 0.3}
    table = sparse.csr_array(X) if rng.random() < 0.3 else X
    return Dataset(table, names, target, annotations=annotations)


@pytest.mark.filterwarnings("error")
def test_whatever_is_found_can_be_split(rng):
    for _ in range(60):
        data = odd_table(rng)
        units, restated = find_units(data), restating_columns(data)
        assert max(len(restated), len(units.columns)) < len(data.names)
        data = replace(data, groups=units.groups, time=units.time)
        folds = Folds(units.most_folds or 5)
        folds.check(data)
        for train, test in folds.outer(data):
            assert (
                units.groups is None or not np.isin(units.groups[test], units.groups[train]).any()
            )
            assert units.time is None or units.time[train].max() < units.time[test].min()
        assert all(np.isfinite(x).all() for x in find_confounders(data).values())
        assert len(shared_rows(*[replace(data, groups=None)] * 2)) == data.n_rows


class Streamed:
    def __init__(self, values):
        self.values, self.shape = values, values.shape

    def blocks(self, columns):
        return iter(np.array_split(self.values[:, columns], 4))


@pytest.mark.parametrize("stored", [Streamed, sparse.csr_array])
def test_how_a_table_is_stored_is_moot(rng, stored):
    X, y, subject = visits(rng)
    X = np.exp(X.add(2 + y, axis=0)).round().assign(code=1000 + subject, sick=y)
    dense = dataset(X, y)
    for data in (dense, replace(dense, X=stored(dense.X))):
        assert (find_units(data).columns, list(restating_columns(data))) == ((40,), [41])
        assert list(find_confounders(replace(data, excluded=(40, 41)))) == [TOTALS]

"""Small tables for the checks, as the readers hand them over."""

from dataclasses import replace

import numpy as np
import pandas as pd
from support import read_frame

from kfs._checks.overlap import repeated_rows, shared_subjects
from kfs._core.dataset import Dataset
from kfs._core.targets import Classification, Reconstruction, Regression, Target


def noise(rng, n_rows, n_columns):
    return pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("m")


def dataset(X, y=None, /, **fields):
    """Floats are numbers to predict, and other values are classes."""
    table = read_frame(X.reset_index(drop=True)).dataset
    if y is None:
        target = Reconstruction.of(len(X), table.names)
    elif isinstance(y, Target):
        target = y
    elif (y := np.asarray(y)).dtype.kind == "f":
        target = Regression(y.reshape(len(y), -1), ("y",))
    else:
        classes, codes = np.unique(y, return_inverse=True)
        target = Classification(codes, ("y",), tuple(classes.tolist()))
    data = Dataset(table.X, table.names, target, table.categories, annotations=table.annotations)
    return replace(data, **fields)


def shared_rows(training, cohort):
    return repeated_rows(training, cohort) | shared_subjects(training, cohort)


def visits(rng, n_subjects=40, most=6, n_columns=40, error=0.4, even=False, shuffle=True):
    """Measurements, a coin toss for each subject, and each row's subject."""
    sizes = np.full(n_subjects, most) if even else rng.integers(1, most + 1, n_subjects)
    subject = np.repeat(np.arange(n_subjects), sizes)
    subject = rng.permutation(subject) if shuffle else subject
    own = noise(rng, n_subjects, n_columns).to_numpy()
    X = error * noise(rng, len(subject), n_columns) + own[subject]
    return X, rng.permutation(np.arange(n_subjects) % 2)[subject], subject


def walks(rng, n_rows=300, n_columns=20):
    return noise(rng, n_rows, n_columns).cumsum(), rng.normal(size=n_rows).cumsum()


def counts(rng, depth, level=4.0, n_columns=100):
    return pd.DataFrame(
        rng.poisson(np.outer(depth, rng.lognormal(level, 1, n_columns)))
    ).add_prefix("m")

"""Check what scikit-learn asks of an estimator's arguments, beyond what kfs's intake reads."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d, validate_data

from kfs._core.errors import InputError
from kfs._core.targets import Classification
from kfs._crossval.folds import Folds
from kfs._intake.load import Loaded

Table: TypeAlias = np.ndarray | sparse.csr_array


def read_array(estimator: BaseEstimator, X: Any, reset: bool) -> Table:
    matrix = validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite="allow-nan",
    )
    if not sparse.issparse(matrix):
        return matrix
    matrix = sparse.csr_array(matrix, copy=not matrix.has_canonical_format)
    matrix.sum_duplicates()
    return matrix


def as_array(y: Any) -> np.ndarray:
    """Return the values in their own type. Nullable whole numbers would otherwise be objects."""
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if values.dtype == object and not pd.isna(values).any():
        return pd.Series(values.ravel()).infer_objects().to_numpy().reshape(values.shape)
    return values


def refuse_amounts(y: Any) -> None:
    """Refuse labels that scikit-learn takes for numbers, and warn of a column as it does."""
    values = as_array(y)
    values = column_or_1d(values, warn=True) if values.ndim == 2 else values
    known = as_array(values[~pd.isna(values)])
    if known.dtype.kind in "fc" and (kind := type_of_target(known, "y")) == "continuous":
        raise InputError(f"Unknown label type: {kind}. For a numeric target, use KFSRegressor.")


def with_own_labels(loaded: Loaded, y: Any) -> tuple[Loaded, np.ndarray]:
    """Spell each class as most of its rows in `y` do, in scikit-learn's order. Also give those."""
    labels = y.astype(object) if isinstance(y, pd.Series) and y.hasnans else y  # or 1 becomes 1.0
    target, given = loaded.dataset.target, as_array(as_array(labels).ravel()[loaded.rows])
    spellings = pd.DataFrame({"code": target.values, "text": pd.factorize(given)[0]})
    counts = spellings.groupby(["code", "text"]).code.transform("size")
    usual = given[counts.groupby(spellings.code).idxmax().to_numpy()]
    try:
        classes, codes = np.unique(usual, return_inverse=True)
    except TypeError:
        raise InputError("y mixes text and numbers. Give every label the same type.") from None
    own = Classification(codes[target.values], target.names, tuple(classes.tolist()))
    return replace(loaded, dataset=replace(loaded.dataset, target=own)), classes


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def folds_of(cv: Any, X: Any, y: Any, groups: Any, loaded: Loaded, seed: int) -> Folds:
    """A splitter sees the rows as they were given. Its folds then lose those without a target."""
    if cv is None or isinstance(cv, Integral):
        return Folds(int(cv or Folds.count), seed=seed)
    target, n_given = loaded.dataset.target, np.shape(X)[0]
    if target.classes and len(loaded.rows) < n_given:  # gaps can't be stratified
        y = np.bincount(loaded.rows, target.values, n_given)
    splitter, rows = check_cv(cv, y, classifier=bool(target.classes)), np.arange(n_given)
    with warnings.catch_warnings():  # `refuse_leaks` says so, where it matters
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        pairs = list(splitter.split(X, y) if groups is None else splitter.split(X, y, groups))
    place = np.full(n_given, -1)
    place[loaded.rows] = np.arange(len(loaded.rows))

    def kept(chosen: Any) -> np.ndarray:
        return np.sort(place[rows[chosen]][place[rows[chosen]] >= 0])

    given = tuple((kept(train), kept(test)) for train, test in pairs)
    if not given or any(np.isin(test, train).any() for train, test in given):
        raise InputError("cv must give folds whose test rows aren't among their training rows.")
    return Folds(seed=seed, given=given)

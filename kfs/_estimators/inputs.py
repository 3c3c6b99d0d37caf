"""From the arrays and DataFrames that scikit-learn users pass, to kfs's own values."""

import warnings
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from kfs._core.errors import InputError
from kfs._core.matrix import refuse_extremes
from kfs._core.targets import Classification, Multilabel, Regression, Survival, Target
from kfs._readers.frames import as_pandas, frame_column
from kfs._readers.roles.row_facts import read_time
from kfs._validation.folds import Folds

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


def plain_target(y: Any) -> Any:
    """A column or a frame as an array of its own type. scikit-learn would make `Int64` floats."""
    frame = as_pandas(y)
    if frame is None and not hasattr(y, "to_numpy"):
        return y
    values = np.asarray(y if frame is None else frame)
    _refuse_gaps(values)
    if values.dtype == object and values.ndim == 2:
        values = np.where(pd.isna(values), np.nan, values)
    return np.array(values.tolist()) if _has_numbers_as_objects(values) else values


def _has_numbers_as_objects(values: np.ndarray) -> bool:
    kinds = ("boolean", "integer", "floating", "mixed-integer-float")
    return values.dtype == object and pd.api.types.infer_dtype(values.ravel()) in kinds


def class_target(y: Any) -> tuple[Target, np.ndarray]:
    """Return the target, and `classes_`."""
    values = _with_gaps(y, dtype=None, accept_sparse=True)
    if values.ndim == 2 and values.shape[1] > 1:
        is_known = ~pd.isna(values)
        if not np.isin(values[is_known], (0, 1)).all():
            raise InputError("With several columns, y must hold only 0 and 1 (multilabel).")
        flags = values.astype(np.int8 if is_known.all() else float)
        return Multilabel(flags, _target_names(y, values.shape[1])), np.arange(values.shape[1])
    values = column_or_1d(values, warn=True)
    if (kind := type_of_target(values, "y", raise_unknown=True)) not in ("binary", "multiclass"):
        raise InputError(f"Unknown label type: {kind}. For a numeric target, use KFSRegressor.")
    classes, codes = np.unique(values, return_inverse=True)
    labels = tuple(classes.tolist())
    if len(labels) < 2:
        raise InputError(f"y has only one class, {labels[0]!r}. Selection needs at least two.")
    return Classification(codes, _target_names(y, 1), labels), classes


def numeric_target(y: Any) -> Target:
    values = _with_gaps(y, dtype=np.float64)
    values = values.reshape(len(values), -1)
    names = _target_names(y, values.shape[1])
    refuse_extremes(values, names)
    return Regression(values, names)


def _with_gaps(y: Any, **options: Any) -> np.ndarray:
    options |= {"ensure_2d": False, "ensure_all_finite": "allow-nan", "input_name": "y"}
    values = check_array(plain_target(y), **options)
    values = values.toarray() if sparse.issparse(values) else values
    _refuse_gaps(values)
    return values


def _refuse_gaps(values: np.ndarray) -> None:
    """Several targets may have gaps, since each is learned from its own rows."""
    is_gap = pd.isna(values)
    if is_gap.any() and (values.ndim == 1 or values.shape[1] == 1 or is_gap.all(axis=0).any()):
        raise InputError("y has gaps: it contains NaN. Leave out the rows that have no target.")


def survival_target(y: Any) -> Target:
    """`y` is a structured array, as in scikit-survival, or has two columns: event, then time."""
    table = as_pandas(y)
    if table is None and np.asarray(y).ndim in (1, 2):
        table = pd.DataFrame(np.asarray(y)).infer_objects()
    if table is None or table.shape[1] != 2:
        raise InputError("y must have two fields or columns: the event (0 or 1), then the time.")
    if table.isna().any(axis=None):
        raise InputError("y has gaps (NaN). Leave out the rows that lack the event or the time.")
    columns = (c / pd.Timedelta(days=1) if c.dtype.kind == "m" else c for _, c in table.items())
    values = check_array(np.column_stack(list(columns)), dtype=np.float64, input_name="y")
    if not np.isin(values[:, 0], (0, 1)).all():
        raise InputError("The first field of y must be the event, 0 or 1. The time comes second.")
    if (values[:, 1] < 0).any():
        raise InputError(f"Row {values[:, 1].argmin()} of y has a negative time.")
    is_named = all(isinstance(name, str) for name in table.columns)
    return Survival(values, tuple(table.columns) if is_named else ("event", "time"))


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, dtype=float, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (n_rows,) or (weights < 0).any():
        raise InputError(f"sample_weight must hold {n_rows} numbers, none of them negative.")
    return weights


def row_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    codes = pd.factorize(np.asarray(groups).ravel(), sort=True)[0]
    if len(codes) != n_rows or (codes < 0).any():
        raise InputError(f"groups must name the subject of each of the {n_rows} rows.")
    return codes


def row_times(time: Any, n_rows: int) -> np.ndarray | None:
    if time is None:
        return None
    if np.shape(time) != (n_rows,):
        raise InputError(f"time must hold a number or a date for each of the {n_rows} rows.")
    return read_time(frame_column(pd.Series(time).to_frame(), 0, "time"))


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def folds_of(cv: Any, X: Any, y: Any, groups: Any, seed: int, is_classifier: bool) -> Folds:
    if cv is None or isinstance(cv, Integral):
        return Folds(int(cv or Folds.count), seed=seed)
    splitter, rows = check_cv(cv, y, classifier=is_classifier), np.arange(np.shape(X)[0])
    with warnings.catch_warnings():  # `refuse_leaks` says so, where it matters
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        pairs = list(splitter.split(X, y) if groups is None else splitter.split(X, y, groups))
    given = tuple((np.sort(rows[train]), np.sort(rows[test])) for train, test in pairs)
    if not given or any(np.isin(test, train).any() for train, test in given):
        raise InputError("cv must give folds whose test rows aren't among their training rows.")
    return Folds(seed=seed, given=given)


def _target_names(y: Any, count: int) -> tuple[str, ...]:
    if (frame := as_pandas(y)) is not None:
        return tuple(map(str, frame.columns))
    if count == 1:
        return (str(getattr(y, "name", None) or "y"),)
    return tuple(f"y{j}" for j in range(count))

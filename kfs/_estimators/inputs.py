"""From the arrays and DataFrames that scikit-learn users pass, to kfs's own values."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from kfs._core.errors import InputError
from kfs._core.targets import Classification, Multilabel, Regression, Survival, Target
from kfs._readers.frames import as_pandas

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
    if pd.isna(values).any():
        raise InputError("y has gaps (NaN). Leave out the rows that have no target.")
    return np.array(values.tolist()) if _has_numbers_as_objects(values) else values


def _has_numbers_as_objects(values: np.ndarray) -> bool:
    kinds = ("boolean", "integer", "floating", "mixed-integer-float")
    return values.dtype == object and pd.api.types.infer_dtype(values.ravel()) in kinds


def class_target(y: Any) -> tuple[Target, np.ndarray]:
    """Return the target, and `classes_`."""
    values = check_array(
        plain_target(y), dtype=None, ensure_2d=False, accept_sparse=True, input_name="y"
    )
    values = values.toarray() if sparse.issparse(values) else values
    if pd.isna(values).any():
        raise InputError("y has gaps. Leave out the rows that have no label.")
    if values.ndim == 2 and values.shape[1] > 1:
        if not np.isin(values, (0, 1)).all():
            raise InputError("With several columns, y must hold only 0 and 1 (multilabel).")
        target = Multilabel(values.astype(np.int8), _target_names(y, values.shape[1]))
        return target, np.arange(values.shape[1])
    values = column_or_1d(values, warn=True)
    if (kind := type_of_target(values, "y", raise_unknown=True)) not in ("binary", "multiclass"):
        raise InputError(f"Unknown label type: {kind}. For a numeric target, use KFSRegressor.")
    classes, codes = np.unique(values, return_inverse=True)
    labels = tuple(classes.tolist())
    if len(labels) < 2:
        raise InputError(f"y has only one class, {labels[0]!r}. Selection needs at least two.")
    return Classification(codes, _target_names(y, 1), labels), classes


def numeric_target(y: Any) -> Target:
    values = check_array(plain_target(y), dtype=np.float64, ensure_2d=False, input_name="y")
    values = values.reshape(len(values), -1)
    return Regression(values, _target_names(y, values.shape[1]))


def survival_target(y: Any) -> Target:
    """`y` is a structured array, as in scikit-survival, or has two columns: event, then time."""
    values = np.asarray(plain_target(y))
    if values.dtype.names:
        values = np.column_stack([values[name] for name in values.dtype.names])
    if values.ndim != 2 or values.shape[1] != 2:
        raise InputError("y must have two fields or columns: the event (0 or 1), then the time.")
    values = check_array(values, dtype=np.float64, input_name="y")
    if not np.isin(values[:, 0], (0, 1)).all():
        raise InputError("The first field of y must be the event, 0 or 1. The time comes second.")
    if (values[:, 1] < 0).any():
        raise InputError(f"Row {values[:, 1].argmin()} of y has a negative time.")
    return Survival(values, ("event", "time"))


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


def _target_names(y: Any, count: int) -> tuple[str, ...]:
    if (frame := as_pandas(y)) is not None:
        return tuple(map(str, frame.columns))
    if count == 1:
        return (str(getattr(y, "name", None) or "y"),)
    return tuple(f"y{j}" for j in range(count))

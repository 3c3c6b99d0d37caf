"""Go from a table and its targets to one importance a column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import orth

from kfs._core.errors import InputError
from kfs._core.order import content_order, name_order
from kfs._elimination.copies import correlated_pairs
from kfs._selection.olsr.problem import LeastSquares, row_norms
from kfs._selection.olsr.solve import StopReason, solve

TOL = 1e-4
MAX_ITER = 300


@dataclass(frozen=True)
class OrthogonalFit:
    """This holds the model Y ≈ scale · X · components + intercept, and the columns' order."""

    components: np.ndarray  # zero rows for constant columns and copies
    scale: float
    intercept: np.ndarray
    alpha: float
    objective: np.ndarray
    stop_reason: StopReason
    importances: np.ndarray
    order: np.ndarray  # the columns that vary, best first


def column_importance(
    X: np.ndarray,
    Y: np.ndarray,
    alpha: float | None,
    weights: np.ndarray | None = None,
    **options: Any,
) -> np.ndarray:
    """Return one non-negative score a column, higher for better. Y is one-hot, or numbers, n × m.

    `options` are those of `rank_columns`.
    """
    if weights is not None and np.ptp(weights):  # weighted least squares
        # Mirrored rows have mean 0, so that centring them again changes nothing.
        roots = np.sqrt(weights / 2)[:, None]
        X, Y = ((Z - np.average(Z, axis=0, weights=weights)) * roots for Z in (X, Y))
        alpha = automatic_alpha(Y * np.sqrt(2), X.shape[1]) if alpha is None else alpha
        X, Y = np.r_[X, -X], np.r_[Y, -Y]
    return rank_columns(X, Y, alpha, **options).importances


def rank_columns(
    X: np.ndarray,
    Y: np.ndarray,
    alpha: float | None,
    *,
    names: Sequence[str] | None = None,
    fit_scale: bool = True,
    solver: str = "auto",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> OrthogonalFit:
    """Solve on the centred columns that vary and aren't copies. `alpha=None` is automatic.

    Of copies, the first by name counts, or else the earliest.
    """
    if alpha is not None and not 0 <= alpha < np.inf:
        raise InputError(f"alpha is {alpha}. Give a finite number of 0 or more.")
    Y = np.asarray(Y, dtype=float).reshape(len(Y), -1)
    Y = Y[:, varying_columns(Y)]  # a fold can lack a class
    if not Y.size:
        raise InputError("The target is the same in every row, so there is nothing to select for.")
    varying = varying_columns(X)
    means = X.mean(axis=0, dtype=float)
    # Columns that differ only in units or sign would share their weight.
    by_name = np.arange(X.shape[1]) if names is None else name_order(names)
    copies = by_name[np.argsort(by_name)[correlated_pairs(X, 1 - 1e-9)[0]].max(axis=1)]
    varying = by_name[np.isin(by_name, varying)]
    varying = varying[content_order(X[:, varying])]
    is_copy = np.isin(varying, copies)
    distinct = varying[~is_copy]
    _require_enough_columns(X.shape[1], len(distinct), Y.shape[1])

    centred = np.ascontiguousarray(X[:, distinct] - means[distinct])
    targets = Y - Y.mean(axis=0)
    strength = automatic_alpha(targets, len(distinct)) if alpha is None else float(alpha)
    solution = solve(LeastSquares(centred, targets, strength, fit_scale), solver, tol, max_iter)

    components = np.zeros((X.shape[1], Y.shape[1]))
    components[distinct] = solution.components
    # W has a spare direction wherever Y has none, and it lands on columns that predict nothing.
    # For one-hot Y, leaving it out is the same as taking each row's mean off.
    importances = row_norms(components @ orth(targets.T))
    candidates = np.concatenate([distinct, varying[is_copy]])
    return OrthogonalFit(
        components=components,
        scale=solution.scale,
        intercept=Y.mean(axis=0) - solution.scale * means @ components,
        alpha=strength,
        objective=solution.objective,
        stop_reason=solution.stop_reason,
        importances=importances,
        order=candidates[np.argsort(-importances[candidates], kind="stable")],
    )


def automatic_alpha(targets: np.ndarray, n_columns: int) -> float:
    """Return σ² √n (√c + √(2 log d)), for targets of mean variance σ².

    This is the group lasso's usual threshold, the pull of the luckiest of d noise columns, times
    σ for the size of γW. The units of X don't enter, because γ absorbs them.
    """
    n_rows, n_outputs = targets.shape
    luckiest = np.sqrt(n_outputs) + np.sqrt(2 * np.log(n_columns))
    return float(targets.var(axis=0).mean() * np.sqrt(n_rows) * luckiest)


def varying_columns(X: np.ndarray) -> np.ndarray:
    return np.flatnonzero(X.max(axis=0) > X.min(axis=0))


def _require_enough_columns(n_columns: int, n_usable: int, n_outputs: int) -> None:
    if n_usable >= n_outputs:
        return
    usable = "" if n_usable == n_columns else f", only {n_usable} without constants and copies"
    raise InputError(
        "The orthogonal selector needs at least as many columns as classes (or targets), but got "
        f"{n_columns} feature(s){usable}, and {n_outputs} classes. "
        "Add columns, merge classes, or use the neural method."
    )

"""From a table and its targets to one importance a column."""

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
from scipy.linalg import orth

from kfs._core.errors import InputError
from kfs._linear.problem import Problem, row_norms
from kfs._linear.solve import StopReason, solve

TOL = 1e-4
MAX_ITER = 300
ALPHA_SHARE = 0.1


@dataclass(frozen=True)
class Ranking:
    """The fitted model  Y ≈ scale · X · components + intercept,  and the columns' order by it."""

    components: np.ndarray  # zero rows for constant columns and copies
    scale: float
    intercept: np.ndarray
    alpha: float
    objective: np.ndarray
    stop_reason: StopReason
    importances: np.ndarray
    order: np.ndarray  # the columns that vary, best first; a tie goes to the earlier one


def column_importance(X: np.ndarray, Y: np.ndarray, alpha: float | None) -> np.ndarray:
    """One non-negative score a column, higher for better. Y is one-hot, or numbers, n × m."""
    return rank_columns(X, Y, alpha).importances


def rank_columns(
    X: np.ndarray,
    Y: np.ndarray,
    alpha: float | None,
    *,
    fit_scale: bool = True,
    solver: str = "auto",
    tol: float = TOL,
    max_iter: int = MAX_ITER,
) -> Ranking:
    """Solve on the centred columns that vary and aren't copies. `alpha=None` is automatic."""
    if alpha is not None and not 0 <= alpha < np.inf:
        raise InputError(f"alpha is {alpha}. Give a finite number of 0 or more.")
    Y = np.asarray(Y, dtype=float).reshape(len(Y), -1)
    Y = Y[:, varying_columns(Y)]  # a fold can lack a class
    if not Y.size:
        raise InputError("The target is the same in every row, so there is nothing to select for.")
    varying = varying_columns(X)
    distinct = _without_copies(X, varying)
    _require_enough_columns(X.shape[1], len(distinct), Y.shape[1])

    centred = np.ascontiguousarray(X[:, distinct], dtype=float)
    means, targets = centred.mean(axis=0), Y - Y.mean(axis=0)
    centred -= means
    strength = automatic_alpha(targets) if alpha is None else float(alpha)
    solution = solve(Problem(centred, targets, strength, fit_scale), solver, tol, max_iter)

    components = np.zeros((X.shape[1], Y.shape[1]))
    components[distinct] = solution.components
    # W has a spare direction wherever Y has none, and it lands on columns that predict nothing.
    # For one-hot Y, leaving it out is the same as taking each row's mean off.
    importances = row_norms(components @ orth(targets.T))
    candidates = np.concatenate([distinct, np.setdiff1d(varying, distinct)])
    return Ranking(
        components=components,
        scale=solution.scale,
        intercept=Y.mean(axis=0) - solution.scale * means @ solution.components,
        alpha=strength,
        objective=solution.objective,
        stop_reason=solution.stop_reason,
        importances=importances,
        order=candidates[np.argsort(-importances[candidates], kind="stable")],
    )


def automatic_alpha(targets: np.ndarray) -> float:
    return ALPHA_SHARE * float(np.vdot(targets, targets)) / targets.shape[1]


def varying_columns(X: np.ndarray) -> np.ndarray:
    return np.flatnonzero(X.max(axis=0) > X.min(axis=0))


def _without_copies(X: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Keep the first of identical columns. The solver would share their weight between them."""
    first: dict[bytes, int] = {}
    for column in columns:
        values = X[:, column] + 0.0  # turns −0 into 0
        first.setdefault(blake2b(values.tobytes()).digest(), column)
    return np.fromiter(first.values(), dtype=np.intp)


def _require_enough_columns(n_columns: int, n_usable: int, n_outputs: int) -> None:
    if n_usable >= n_outputs:
        return
    usable = "" if n_usable == n_columns else f", only {n_usable} without constants and copies"
    raise InputError(
        "The orthogonal selector needs at least as many columns as classes (or targets), but got "
        f"{n_columns} feature(s){usable}, and {n_outputs} classes. "
        "Add columns, merge classes, or use the neural method."
    )

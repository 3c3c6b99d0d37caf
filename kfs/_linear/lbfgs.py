"""The default solver: L-BFGS on row norms that are smoothed less and less."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize

from kfs._linear.problem import Problem, polar, row_norms

STEPS_A_ROUND = 15
REMEMBERED_STEPS = 5
# Smoothing is relative to the norm of a typical row.
FIRST_SMOOTHING = 0.5
LAST_SMOOTHING = 1e-8
SMOOTHING_DECAY = 0.5


def smoothed_lbfgs(problem: Problem, W: np.ndarray) -> Iterator[np.ndarray]:
    """Yield ever better W, one for each round of steps that lowers the unsmoothed objective."""
    typical_row = np.sqrt(W.shape[1] / W.shape[0])
    smoothing, lowest = FIRST_SMOOTHING, problem.objective(W)
    while True:
        W = _descend(problem, W, smoothing * typical_row)
        objective = problem.objective(W)
        if objective < lowest:
            lowest = objective
            yield W
        elif smoothing == LAST_SMOOTHING or problem.alpha == 0:
            return
        smoothing = max(smoothing * SMOOTHING_DECAY, LAST_SMOOTHING)


def _descend(problem: Problem, W: np.ndarray, smoothing: float) -> np.ndarray:
    """Minimise over polar(W + step), which is orthonormal whatever the step."""
    # Rows near zero are far stiffer than the rest, so each row moves in units of its own.
    curvature = 2 * problem.loss(W).scale ** 2 * problem.column_squares
    curvature += problem.alpha / row_norms(W, smoothing)
    if not curvature.all():  # no penalty and a scale of zero: the gradient is zero too
        return W
    # Dividing by ‖Y‖² makes the steps the same in any units of Y.
    units = np.sqrt(problem.target_squares / curvature)[:, None]

    def value_and_gradient(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = smoothed_objective(problem, W + units * step.reshape(W.shape), smoothing)
        return value / problem.target_squares, (gradient * units).ravel() / problem.target_squares

    options = {"maxiter": STEPS_A_ROUND, "maxcor": REMEMBERED_STEPS, "ftol": 0, "gtol": 0}
    found = minimize(
        value_and_gradient, np.zeros(W.size), jac=True, method="L-BFGS-B", options=options
    )
    return polar(W + units * found.x.reshape(W.shape))


def smoothed_objective(
    problem: Problem, free: np.ndarray, smoothing: float
) -> tuple[float, np.ndarray]:
    """The smoothed objective at W = polar(free), and its gradient with respect to `free`."""
    # The polar factor by way of a c × c matrix, several times faster than an SVD.
    squares, axes = np.linalg.eigh(free.T @ free)
    lengths = np.sqrt(np.maximum(squares, squares[-1] * np.finfo(float).eps))
    inverse_root = (axes / lengths) @ axes.T
    W = free @ inverse_root

    loss, norms = problem.loss(W), row_norms(W, smoothing)
    gradient = loss.gradient + (problem.alpha / norms)[:, None] * W

    # The chain rule through the inverse root is a Sylvester equation, diagonal on these axes.
    inner = axes.T @ (W.T @ gradient) @ axes / lengths
    solved = (inner + inner.T) / np.add.outer(lengths, lengths)
    through_root = axes @ (lengths[:, None] * solved) @ axes.T
    value = loss.value + problem.alpha * float(norms.sum())
    return value, gradient @ inverse_root - W @ through_root

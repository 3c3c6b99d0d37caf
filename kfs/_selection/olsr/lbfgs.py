"""The default solver is L-BFGS on orthonormal matrices, with row norms smoothed less and less.

SciPy's L-BFGS takes neither the constraint nor a preconditioner, and the speed comes from those.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kfs._selection.olsr.curvature import Curvature
from kfs._selection.olsr.problem import LeastSquares, row_norms

STEPS_A_ROUND = 10
REMEMBERED_STEPS = 5
MOST_HALVINGS = 30
SUFFICIENT_DECREASE = 1e-4
FIRST_SMOOTHING = 0.5  # of the norm of a typical row
SMOOTHING_DECAY = 0.4
SETTLED = 0.05  # a round's gain, as a share of the error that smoothing adds
SHARP_ENOUGH = 1e-12  # of the objective


class Point(NamedTuple):
    W: np.ndarray
    value: float  # the smoothed objective
    gradient: np.ndarray  # along the constraint


class Secant(NamedTuple):
    step: np.ndarray
    gradient_change: np.ndarray
    product: float


def smoothed_lbfgs(problem: LeastSquares, W: np.ndarray, tol: float) -> Iterator[np.ndarray]:
    """Yield W after each round of steps that lowers the unsmoothed objective.

    A round that gains less than `tol` would end the fit, so it is first tried with less smoothing.
    """
    curvature = Curvature(problem)
    typical_row = np.sqrt(W.shape[1] / W.shape[0])
    smoothing, lowest = FIRST_SMOOTHING * typical_row, problem.objective(W)
    while True:
        first = _evaluate(problem, W, smoothing)
        last = _descend(problem, curvature, first, smoothing)
        W, objective = last.W, problem.objective(last.W)
        smoothing_error = last.value - objective
        is_sharp = smoothing_error <= max(tol, SHARP_ENOUGH) * objective
        has_gained = lowest - objective > tol * lowest
        if has_gained or is_sharp:
            lowest = objective
            yield W
        # Sharpening too early would pin rows at zero before they had a chance to grow.
        has_settled = first.value - last.value <= SETTLED * smoothing_error
        if not is_sharp and (has_settled or not has_gained):
            smoothing *= SMOOTHING_DECAY


def _descend(problem: LeastSquares, curvature: Curvature, point: Point, smoothing: float) -> Point:
    """Take one round of steps at a fixed smoothing."""
    if not point.gradient.any():
        return point
    row_weights = problem.alpha / row_norms(point.W, smoothing)
    precondition = curvature.inverse(problem.loss(point.W).scale, row_weights)
    memory: deque[Secant] = deque(maxlen=REMEMBERED_STEPS)
    for _ in range(STEPS_A_ROUND):
        direction = _tangent(point.W, -_two_loop(point.gradient, memory, precondition))
        reached = _line_search(problem, point, direction, smoothing)
        if reached is None:
            break
        step, change = reached.W - point.W, reached.gradient - point.gradient
        if (product := float(np.vdot(step, change))) > 0:
            memory.append(Secant(step, change, product))
        point = reached
    return point


def _two_loop(
    gradient: np.ndarray,
    memory: Sequence[Secant],
    precondition: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Multiply by the L-BFGS inverse Hessian (Nocedal and Wright, algorithm 7.4)."""
    result, shares = gradient.copy(), []
    for step, change, product in reversed(memory):
        shares.append(np.vdot(step, result) / product)
        result -= shares[-1] * change
    result = precondition(result)
    for (step, change, product), share in zip(memory, reversed(shares), strict=True):
        result += (share - np.vdot(change, result) / product) * step
    return result


def _line_search(
    problem: LeastSquares, point: Point, direction: np.ndarray, smoothing: float
) -> Point | None:
    """Halve the step until the value falls enough. None means that it never did."""
    slope = float(np.vdot(point.gradient, direction))
    if slope >= 0:
        return None
    # No longer than W itself, beyond which a step only changes direction.
    length = min(1.0, float(np.linalg.norm(point.W) / np.linalg.norm(direction)))
    for _ in range(MOST_HALVINGS):
        trial = _evaluate(problem, _retract(point.W + length * direction), smoothing)
        if trial.value < point.value + SUFFICIENT_DECREASE * length * slope:
            return trial
        length /= 2
    return None


def _evaluate(problem: LeastSquares, W: np.ndarray, smoothing: float) -> Point:
    loss, norms = problem.loss(W), row_norms(W, smoothing)
    gradient = loss.gradient + (problem.alpha / norms)[:, None] * W
    return Point(W, loss.value + problem.alpha * float(norms.sum()), _tangent(W, gradient))


def _tangent(W: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the part of a direction that keeps W orthonormal, to first order."""
    overlap = W.T @ direction
    return direction - W @ ((overlap + overlap.T) / 2)


def _retract(moved: np.ndarray) -> np.ndarray:
    """Return the polar factor without an SVD, which is accurate for W plus a short tangent step."""
    squares, axes = np.linalg.eigh(moved.T @ moved)
    return moved @ ((axes / np.sqrt(squares)) @ axes.T)

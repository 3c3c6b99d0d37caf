"""Every solver has the same loop and the same stopping rule."""

from copy import copy
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from kfs._selection.olsr.lbfgs import smoothed_lbfgs
from kfs._selection.olsr.peb import expansion_balanced
from kfs._selection.olsr.problem import LeastSquares

StopReason: TypeAlias = Literal["tol", "max_iter"]

SOLVERS = ("auto", "peb")


@dataclass(frozen=True)
class Solution:
    components: np.ndarray  # W
    scale: float  # γ
    objective: np.ndarray  # after each iteration
    stop_reason: StopReason


def solve(problem: LeastSquares, solver: str, tol: float, max_iter: int) -> Solution:
    """Iterate until the objective changes by less than the fraction `tol`, or `max_iter` times."""

    def run(problem: LeastSquares, start: np.ndarray) -> Solution:
        return _iterate(problem, solver, start, tol, max_iter)

    solution = run(problem, problem.start())
    if problem.fit_scale and problem.alpha == 0:
        # OLSR-OS is at least as good as OLSR at the optimum, but a solver can stop short of it.
        fixed_scale = copy(problem)
        fixed_scale.fit_scale = False
        rival = run(fixed_scale, problem.start())
        if rival.objective[-1] < solution.objective[-1]:
            return run(problem, rival.components)
    return solution


def _iterate(
    problem: LeastSquares, solver: str, W: np.ndarray, tol: float, max_iter: int
) -> Solution:
    proposals = (
        expansion_balanced(problem, W) if solver == "peb" else smoothed_lbfgs(problem, W, tol)
    )
    history = [problem.objective(W)]
    stop_reason: StopReason = "max_iter"
    for _ in range(max_iter):
        proposal = next(proposals)
        before, after = history[-1], problem.objective(proposal)
        if after < before:  # at the optimum, rounding can make a step go uphill
            W = proposal
        history.append(min(before, after))
        if before - after <= tol * before:
            stop_reason = "tol"
            break
    return Solution(W, problem.loss(W).scale, np.array(history[1:]), stop_reason)

"""Eliminate backward: train a little, remove the least useful groups, and go on from there."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from kfs._core import recipe
from kfs._core.selection import Selection
from kfs._elimination.candidates import Candidates
from kfs._elimination.evidence import ColumnTests
from kfs._elimination.redundancy import Redundancy
from kfs._elimination.saliency import Saliency


class Trained(NamedTuple):
    """This is all that elimination needs to know of a model after a stretch of training."""

    kernel: np.ndarray  # a row for each of the candidates' inputs
    sensitivity: Any  # see `Saliency`
    x: np.ndarray  # a sample of the inputs
    noisiness: float  # from 0 for an exact fit, to 1


class Learner(Protocol):
    """This is all that differs between kfs's own network and a user's model."""

    def train(self, candidates: Candidates, weights: np.ndarray) -> Trained:
        """The penalty on each member is multiplied by its weight."""

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        """Keep only these inputs, and go on from their rows of `kernel`."""


class Elimination:
    """This makes the decisions between two stretches of training.

    The members with the least worth go, where

        worth = (saliency + floor) ^ power × factors × novelty

    The saliency is the squared size of a member's weights, less what correlated members can make
    up for. The factors are its importance in trees, its F-ratio, and how nearly it passed its test.
    The novelty is 1 − r² with the most similar better member. `shrink` explains the rest.
    """

    def __init__(self, candidates: Candidates, evidence: ColumnTests | None) -> None:
        self._candidates, self._evidence = candidates, evidence
        self._earlier = np.zeros(candidates.size)  # each one's saliency so far, over the mean

    def review(self, trained: Trained) -> Saliency:
        """Measure the model as a stretch of training has left it."""
        candidates, (kernel, sensitivity, x, self._noisiness) = self._candidates, trained
        self._spread = x.std(axis=0).clip(recipe.LEAST_SPREAD)[:, None]
        self._x, covariance = (x - x.mean(axis=0)) / self._spread.T, None
        is_few = candidates.size <= recipe.FEW_GROUPS or not candidates.is_affordable
        if is_few and x.shape[1] <= recipe.MOST_CORRELATED:
            covariance = (self._x.T @ self._x / len(x)).astype(float)
        ridge = max(self._noisiness**2 * recipe.RIDGE, recipe.LEAST_RIDGE)
        groups = candidates.group_of_input
        return Saliency(kernel * self._spread, groups, covariance, sensitivity, ridge)

    def shrink(self, saliency: Saliency) -> tuple[np.ndarray, np.ndarray]:
        """Step down. Return the inputs that stay, and a kernel that makes up for the rest."""
        candidates, earlier, noisiness = self._candidates, self._earlier, self._noisiness
        values, members = saliency.values(), candidates.members
        floor, factors = np.zeros(candidates.size), np.ones(candidates.size)
        if self._evidence:
            floor, factors = self._evidence.floors_and_factors(candidates, noisiness)
            # One short stretch can leave a good column at zero, and no factor would lift that. So
            # each member starts from its own fading saliency of earlier steps, plus a share of the
            # average member's. That share is smaller if it failed its test, or the fit is exact.
            # All is in units of this step's mean saliency, which `1 + earlier.mean()` stands for.
            floor = (floor * (1 + earlier.mean()) + earlier) * values.mean()
        redundancy = Redundancy(candidates, self._x, noisiness)
        # Which of several useful members the network prefers is largely chance.
        power = recipe.NETWORK_POWER if self._evidence else 1
        worth = partial(_worth, saliency, floor, power, factors, redundancy)
        staying = candidates.shrink(saliency, worth)
        earlier = earlier + values / values.mean().clip(1e-30)
        self._earlier = recipe.MEMORY * earlier[np.isin(members, candidates.members)]
        return staying, saliency.kernel / self._spread


def eliminate(
    candidates: Candidates, learner: Learner, evidence: ColumnTests | None = None
) -> Iterator[Selection]:
    """Yield ever smaller selections within the budget. The caller stops when it has its sizes."""
    elimination = Elimination(candidates, evidence)
    while True:
        weights = evidence.penalty_weights(candidates) if evidence else np.ones(candidates.size)
        saliency = elimination.review(learner.train(candidates, weights))
        if candidates.is_affordable:
            is_real = evidence.is_real(candidates) if evidence else None
            yield candidates.selection(saliency.strengths(), is_real)
        if not candidates.can_shrink:
            return
        learner.narrow(*elimination.shrink(saliency))


def _worth(
    saliency: Saliency,
    floor: np.ndarray,
    power: float,
    factors: np.ndarray,
    redundancy: Redundancy,
    alive: np.ndarray,
) -> np.ndarray:
    worth = (saliency.values() + floor) ** power * factors
    return worth * redundancy.novelty(worth, alive)


def by_ranking(candidates: Candidates, scores: np.ndarray) -> Iterator[Selection]:
    """Return the same schedule and constraints, for one score an input that never changes."""
    while True:
        if candidates.is_affordable:
            yield candidates.selection(scores)
        if not candidates.can_shrink:
            return
        scores = scores[candidates.shrink(Saliency(scores[:, None], candidates.group_of_input))]


def by_evidence(candidates: Candidates, evidence: ColumnTests) -> Iterator[Selection]:
    """Return the large selections that come before any training, while most candidates are
    noise.
    """
    while candidates.can_shrink and candidates.next_size >= evidence.n_trained:
        strengths = np.sqrt(evidence.strengths(candidates))
        if candidates.is_affordable:
            yield candidates.selection(strengths, evidence.is_real(candidates))
        by_group = np.sqrt(candidates.largest(np.square(strengths)))
        candidates.shrink(Saliency(by_group[:, None], np.arange(candidates.size)))

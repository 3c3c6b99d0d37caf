"""Backward elimination: train a little, remove the least salient groups, and go on from there."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from kfs._core import recipe
from kfs._core.selection import Selection
from kfs._elimination.candidates import Candidates
from kfs._elimination.saliency import Saliency


class Trained(NamedTuple):
    """A model after a stretch of training, as far as elimination needs to know it."""

    kernel: np.ndarray  # a row for each of the candidates' inputs
    sensitivity: np.ndarray  # see `Saliency`
    x: np.ndarray  # a sample of the standardised inputs
    noisiness: float  # from 0 for an exact fit, to 1


class Learner(Protocol):
    """All that differs between kfs's own network and a user's model."""

    def train(self, candidates: Candidates) -> Trained: ...

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        """Keep only these inputs, and go on from their rows of `kernel`."""


def eliminate(
    candidates: Candidates, learner: Learner, prior: np.ndarray | None = None, floor: float = 0.0
) -> Iterator[Selection]:
    """Yield ever smaller selections within the budget. The caller stops when it has its sizes.

    `prior` has a factor for each of the candidates' members. It and `floor` are `Saliency`'s.
    """
    first_members = candidates.members
    while True:
        kernel, sensitivity, x, noisiness = learner.train(candidates)
        is_few = x.shape[1] <= recipe.MOST_CORRELATED
        saliency = Saliency(
            kernel,
            candidates.group_of_input,
            np.atleast_2d(np.cov(x.T, bias=True)) if is_few else None,
            sensitivity,
            1.0 if prior is None else prior[np.searchsorted(first_members, candidates.members)],
            floor,
            ridge=max(noisiness**2 * recipe.RIDGE, recipe.LEAST_RIDGE),
        )
        if candidates.is_affordable:
            yield candidates.selection(saliency.strengths())
        if not candidates.can_shrink:
            return
        learner.narrow(candidates.shrink(saliency), saliency.kernel)


def by_ranking(candidates: Candidates, scores: np.ndarray) -> Iterator[Selection]:
    """The same schedule and constraints, for one score an input that never changes."""
    while True:
        if candidates.is_affordable:
            yield candidates.selection(scores)
        if not candidates.can_shrink:
            return
        scores = scores[candidates.shrink(Saliency(scores[:, None], candidates.group_of_input))]

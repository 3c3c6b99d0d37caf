"""Screen and test the columns before the first training of a user's model."""

import numpy as np

from kfs._core.recipe import CLIP
from kfs._elimination.candidates import Candidates
from kfs._elimination.evidence import ColumnTests, Sample, tested_inputs
from kfs._elimination.path import by_evidence


def standardised_rows(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Prepare the rows that have any weight for `screened_evidence`."""
    x, y, weights = (each[weights > 0] for each in (x, y, weights))
    weights = weights / weights.mean()
    x, signal = (each - np.average(each, axis=0, weights=weights) for each in (x, y))
    x = (x / x.std(axis=0).clip(1e-30)).clip(-CLIP, CLIP)
    return x / x.std(axis=0).clip(1e-3), signal / (signal.std() or 1), weights


def screened_evidence(
    candidates: Candidates,
    x: np.ndarray,
    signal: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> ColumnTests:
    """Shrink the candidates to those worth training on, and return the evidence about them.

    `x` holds standardised rows of their inputs, `signal` the centred targets, and `weights` have
    a mean of 1.
    """
    sample, n_tests = Sample(x, np.ones(x.shape[1], bool), signal, weights), x.shape[1]
    tested = tested_inputs(candidates, sample, n_tests, rng)
    staying = candidates.screen(tested.explained)
    staying = staying[candidates.drop_copies(x[:, staying])]
    evidence = ColumnTests(candidates, sample.narrowed(staying), tested.take(staying), n_tests, rng)
    for _ in by_evidence(candidates, evidence):
        pass
    return evidence

"""What comes before the first training, for any model."""

import numpy as np

from kfs._elimination.candidates import Candidates
from kfs._elimination.evidence import Evidence


def screened_evidence(
    candidates: Candidates,
    x: np.ndarray,
    signal: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Evidence:
    """Shrink the candidates to those worth training on, and return the evidence about them.

    `x` holds standardised rows of their inputs, `signal` the centred targets, and `weights` have
    a mean of 1.
    """
    basis, sizes, _ = np.linalg.svd(signal * weights[:, None], full_matrices=False)
    basis = basis[:, sizes > 1e-5 * sizes[0]]
    explained = np.square(x.T @ basis).sum(axis=1) / len(x)
    staying = candidates.screen(explained)
    staying = staying[candidates.drop_copies(x[:, staying])]
    best = candidates.largest(explained[staying]).clip(max=0.99)
    f_ratios = best / (1 - best) + basis.shape[1] / len(x)
    rows = x[:, staying].astype("f4"), signal.astype(float), weights
    return Evidence(candidates, f_ratios, np.ones(len(staying), bool), rows, rng)

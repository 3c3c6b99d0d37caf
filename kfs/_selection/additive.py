"""Rank columns by componentwise boosting of an additive model (Bühlmann and Yu).

On half of a small table it sees weak separate effects that a network misses. It is blind to
interactions, so q-values take it together with the path.
"""

import numpy as np
from scipy.stats import rankdata

from kfs._core.groups import FeatureGroups
from kfs._core.matrix import sample_rows
from kfs._encoding.training_set import TrainingSet

RATE = 0.3
ROWS_A_STEP, STEPS = 3, (50, 200)
MOST_CELLS, FEWEST_INPUTS = 2_000_000, 2000  # a larger table is screened, then sampled


def additive_order(training: TrainingSet, groups: FeatureGroups, seed: int) -> np.ndarray:
    """Return columns, in the order of what they add to the required ones."""
    inputs, is_required = np.flatnonzero(training.schema.gain), groups.required[groups.of_column]
    relevant = training.screen(inputs, max(MOST_CELLS // len(training.rows), FEWEST_INPUTS))
    inputs = np.union1d(relevant, inputs[is_required[training.schema.column[inputs]]])
    schema, rng = training.schema.take(inputs), np.random.default_rng(seed)
    sample = training.take(sample_rows(len(training.rows), MOST_CELLS // len(inputs), rng))
    x = np.concatenate(list(schema.encoded_blocks(training.data.X, sample.rows)))

    # Three terms an input: a line, a line in the ranks, and a U in the ranks.
    places = rankdata(x, axis=0) / (len(x) + 1) - 0.5
    root, column = np.sqrt(sample.weights)[:, None], np.tile(schema.column, 3)
    both = (np.c_[x, places, places**2, sample.signal] * root).astype("f4")
    given = np.c_[root, both[:, np.flatnonzero(is_required[column])]]
    both -= given @ (np.linalg.pinv(given, 1e-4) @ both)
    terms, residuals = both[:, : len(column)], both[:, len(column) :]
    lengths = np.linalg.norm(terms, axis=0)
    terms = terms / np.where(lengths > 1e-3, lengths, np.inf)

    weights = np.zeros((len(column), residuals.shape[1]))
    for _ in range(int(np.clip(len(x) // ROWS_A_STEP, *STEPS))):
        pulls = terms.T @ residuals
        best = np.square(pulls).sum(axis=1).argmax()
        weights[best] += RATE * pulls[best]
        residuals -= RATE * np.outer(terms[:, best], pulls[best])
    # Columns that it never took follow in the order of their last pull.
    strengths = np.linalg.norm(weights, axis=1) + 1e-6 * np.linalg.norm(pulls, axis=1)
    by_column = np.bincount(column, strengths, len(training.data.names))
    return np.argsort(-by_column, kind="stable")[: np.count_nonzero(by_column)]

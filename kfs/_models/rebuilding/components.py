"""Find what the columns share: the leading principal components of a sample of the rows."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from kfs._core import recipe
from kfs._core.schema import Schema
from kfs._encoding.training_set import EncodedRows, TrainingSet


@dataclass(frozen=True)
class Components:
    positions: np.ndarray  # of the sample, among the training rows
    scores: np.ndarray  # rows × components, times the root of each row's weight
    loadings: np.ndarray  # components × columns, in the columns' standard deviations
    variances: np.ndarray
    shared: np.ndarray  # the share of each variance that stands clear of the noise
    total: float  # the variance of all the columns


def find_components(
    training: TrainingSet, count: int, rng: np.random.Generator
) -> tuple[Components, np.ndarray]:
    """Return the components, and the centred sample that they come from."""
    rows = _sample(training, replace(training.schema, clip=np.inf), rng)
    x = rows.x
    # A column whose variance lies in a few rows counts for less, and its outliers are cut.
    factors = recipe.USUAL_RANGE / np.ptp(x, axis=0).clip(recipe.USUAL_RANGE)
    np.clip(np.multiply(x, factors, out=x), -recipe.CLIP, recipe.CLIP, out=x)
    x -= rows.weights @ x / rows.weights.sum()
    x *= np.sqrt(rows.weights / rows.weights.mean())[:, None]

    axes = _principal_axes(x, count, rng)
    scores = x @ axes.T
    variances = np.square(scores).mean(axis=0) + 1e-20
    total = float(np.einsum("ij,ij->j", x, x).sum(dtype=float) / len(x))
    rank = min(len(x) - 1, len(training.schema.varying))
    noise = max(total - variances.sum(), 0) / (rank - len(axes)) if rank > len(axes) else 0.0
    shared = (1 - recipe.NOISE_MARGIN * noise / variances).clip(0)
    return Components(rows.positions, scores, axes / factors, variances, shared, total), x


def plain_axes(
    training: TrainingSet, scale: Schema, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return those of an ordinary PCA of the columns on this scale, as components × columns."""
    rows = _sample(training, scale, rng)
    return _principal_axes(
        np.multiply(rows.x, np.sqrt(rows.weights)[:, None], out=rows.x), count, rng
    )


def _sample(training: TrainingSet, scale: Schema, rng: np.random.Generator) -> EncodedRows:
    n_columns = len(scale.column)
    cells = min(recipe.COMPONENT_CELLS, recipe.COMPONENT_ROWS * n_columns)
    return replace(training, schema=scale).encode(np.arange(n_columns), rng, cells)


def _principal_axes(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    count = min(count, len(x) - 1, x.shape[1])
    return randomized_svd(x, count, n_iter=3, random_state=int(rng.integers(2**31)))[2]

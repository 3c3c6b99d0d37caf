"""A panel is compared with two lassos: one of its size, and one that chooses its own."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.optimize import Bounds, minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from kfs._core.matrix import sample_rows
from kfs._core.targets import Classification
from kfs._encoding.training_set import TrainingSet

SHRINKING, MOST_ALPHAS = 0.85, 45  # the lasso's steps down from the strength that keeps nothing
STRENGTHS = 0.6 ** np.arange(1, 12)  # the tuned lasso's, as shares of that strength
FOLDS, ENOUGH_HELD = 3, 250  # with so many rows in a fold, one fold tunes it
PATIENCE = 4  # strengths past the best
MOST_NEW, MOST_STEPS = 60, 15  # at each strength: the weights that may enter, and L-BFGS's steps
MOST_PRODUCTS = 5_000_000  # rows × inputs × outputs, which bounds its time


def tuned_lasso(sample: TrainingSet, x: np.ndarray, is_free: np.ndarray, seed: int) -> np.ndarray:
    """Return the kernel at the strength that suits held-out rows best. Classes count alike.

    scikit-learn has no lasso for counts or survival, and none for many classes that is quick.
    """
    target, rng = sample.data.target, np.random.default_rng(seed)
    rows = sample_rows(len(x), max(MOST_PRODUCTS // x.shape[1] // target.network_width, 600), rng)
    sample, x = sample.take(rows), np.c_[np.ones(len(rows), "f4"), x[rows]]
    y, weights, costs = sample.targets.y, sample.weights.astype(float), 1.0 - np.r_[1, is_free]
    if isinstance(target, Classification):
        codes = target.values[sample.rows]
        weights /= np.bincount(codes, weights)[codes]

    def path(is_used: np.ndarray) -> Iterator[np.ndarray]:
        return _path(
            sample, x[is_used], y[is_used], weights[is_used] / weights[is_used].sum(), costs
        )

    folds = sample.deal(FOLDS, rng)
    tests = [
        folds == fold for fold in np.unique(folds)[: 1 if len(x) > FOLDS * ENOUGH_HELD else None]
    ]
    fits: list[float] = []
    for kernels in zip(*(path(~test) for test in tests if not test.all()), strict=True):
        pairs = zip(tests, kernels, strict=True)
        fits.append(sum(_fit(sample.signal[at], x[at] @ each, weights[at]) for at, each in pairs))
        if len(fits) - np.argmax(fits) > PATIENCE:
            break
    best = np.argmax(fits) if fits else 0
    return next(kernel for at, kernel in enumerate(path(folds >= 0)) if at == best)[1:]


def _fit(signal: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """Correlate them. The loss would also count the scores' scale, which is fitted afterwards."""
    a, b = (each - np.average(each, axis=0, weights=weights) for each in (signal, scores))
    together, own, other = ((weights @ each).sum() for each in (a * b, a * a, b * b))
    return together / np.sqrt(own * other + 1e-30)


def _path(
    sample: TrainingSet, x: np.ndarray, y: np.ndarray, weights: np.ndarray, costs: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield a kernel for each strength. A weight is its positive part less its negative part."""
    target = sample.data.target
    kernel = np.zeros((x.shape[1], target.network_width))
    kernel[0] = target.constant_output(y, weights)

    def pull() -> np.ndarray:
        return np.abs(x.T @ target.loss_and_gradient(x @ kernel, y, weights)[1]).max(axis=1)

    def objective(
        parts: np.ndarray, inputs: np.ndarray, prices: np.ndarray
    ) -> tuple[float, np.ndarray]:
        up, down = parts.reshape(2, inputs.shape[1], -1)
        loss, gradient = target.loss_and_gradient(inputs @ (up - down), y, weights)
        gradient = inputs.T @ gradient
        return loss + (prices * (up + down)).sum(), np.r_[
            prices + gradient, prices - gradient
        ].ravel()

    pulls = pull()
    for strength in pulls[costs > 0].max(initial=0) * STRENGTHS:
        excess = (pulls - strength) * ~kernel.any(axis=1)
        entering = np.argsort(-excess, kind="stable")[: min(MOST_NEW, np.count_nonzero(excess > 0))]
        used = np.union1d(entering, np.flatnonzero(kernel.any(axis=1) | (costs == 0)))
        start = np.r_[kernel[used].clip(0), (-kernel[used]).clip(0)].ravel()
        given = x[:, used].astype(float), strength * costs[used, None]
        with np.errstate(over="ignore", invalid="ignore"):
            found = minimize(
                objective,
                start,
                given,
                "L-BFGS-B",
                True,
                bounds=Bounds(0, np.inf),
                options={"maxiter": MOST_STEPS, "maxcor": 5},
            )
        kernel[used] = np.subtract(*found.x.reshape(2, len(used), -1))
        yield kernel.copy()
        pulls = pull()


def lasso_inputs(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    column: np.ndarray,
    kept: np.ndarray,
    n_columns: int,
) -> np.ndarray:
    """Return a mask of the inputs of the first columns to enter the path.

    Kept ones aren't penalised.
    """
    n_wanted = n_columns - len(np.unique(column[kept]))
    if n_wanted <= 0 or n_columns >= len(np.unique(column)):
        return kept | (n_wanted > 0)
    root = np.sqrt(weights, dtype=float)[:, None]
    given, both = np.c_[np.ones(len(x)), x[:, kept]] * root, np.c_[x[:, ~kept], y] * root
    both -= given @ np.linalg.lstsq(given, both)[0]
    if len(both) > 2 * both.shape[1]:  # the same sums of products, from fewer rows
        both = np.linalg.qr(both, mode="r")
    free, y = np.asfortranarray(both[:, : -y.shape[1]]), both[:, -y.shape[1] :]
    pull = np.linalg.norm(free.T @ y, axis=1) / len(y)
    alpha, coefficients = pull.max(), None
    sizes = np.zeros(column.max() + 1)
    for _ in range(MOST_ALPHAS if alpha else 0):
        alpha *= SHRINKING
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            path = lasso_path(
                free, y, alphas=[alpha], coef_init=coefficients, tol=1e-3, max_iter=50
            )
        coefficients = path[1][..., 0]
        sizes = np.bincount(column[~kept], np.square(coefficients).sum(axis=0))
        if np.count_nonzero(sizes) >= n_wanted:
            break
    best = np.argsort(-sizes, kind="stable")[: min(n_wanted, max(np.count_nonzero(sizes), 1))]
    chosen = kept | np.isin(column, best)
    return chosen if chosen.any() else column == column[0]

"""Find effects that no test of one column shows: beside other columns, or as one of a pair."""

import numpy as np
from scipy.special import chdtri

from kfs._core import recipe
from kfs._elimination.chance import ScoreTest, Tested, standardised

_BLOCK = 256  # inputs whose products with all the others are held at once


def joint_effects(
    x: np.ndarray, targets: np.ndarray, subjects: np.ndarray | None, n_tests: int
) -> Tested:
    """Test standardised inputs, which are the best of `n_tests`.

    Most explain 0, with a p of 1. A share is of the whole target, and not of what others leave, or
    the last of a few exact terms would seem the strongest.
    """
    found, level = Tested(np.zeros(x.shape[1]), np.ones(x.shape[1])), recipe.NOISE_RATE / n_tests
    residuals = _step_forward(x, targets, subjects, level, found)
    test = ScoreTest(residuals, subjects)
    if len(x) / 2 < chdtri(test.freedom, level / n_tests):  # not even XOR would stand out
        return found
    pairs = _best_partners(x, test.basis[:, : recipe.PAIR_DIRECTIONS])
    # Where the residuals grow with a column, its product with a decoy follows them more often.
    inflation = np.square(test.basis).mean(axis=1) @ np.square(x) / len(x)
    products = standardised(x[:, pairs[0]] * x[:, pairs[1]])
    explained, p = test(products, inflation[pairs].max(axis=0).clip(1))
    explained *= np.square(residuals).sum() / np.square(targets).sum().clip(1e-30)
    is_real = p * n_tests < level  # the partner was searched for
    for members in pairs[:, is_real]:
        found.include(members, Tested(explained, p * n_tests).take(is_real))
    return found


def _step_forward(
    x: np.ndarray, targets: np.ndarray, subjects: np.ndarray | None, level: float, found: Tested
) -> np.ndarray:
    """Take the input that adds most, for as long as it is significant. Returns the residuals."""
    taken, left = np.empty((len(x), 0), "f4"), np.ones(x.shape[1])
    total = np.square(targets).sum()
    for _ in range(min(recipe.FORWARD_STEPS, len(x) // 4)):
        test = ScoreTest(targets, subjects)
        best = np.argmax(test.explained(x) / left * (left > 1 - recipe.SAME_COLUMN))
        new = standardised(x[:, [best]] - taken @ (taken.T @ x[:, [best]]) / len(x))
        (explained,), (p,) = test(new)
        if p > level:
            break
        found.explained[best], found.p[best] = explained * np.square(targets).sum() / total, p
        residuals = targets - new @ (new.T @ targets) / len(x)
        if np.square(residuals).sum() < 1e-6 * total:  # the rest is rounding
            break
        targets, taken = residuals, np.c_[taken, new]
        left = (left - np.square(new[:, 0] @ x / len(x))).clip(1e-9)
    return targets


def _best_partners(x: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Return two rows of positions: the pairs whose products follow one of these directions most.

    All products at once are one product of matrices. A wide table affords it for only some rows,
    so each input just names a partner there, and all rows choose among those pairs.
    """
    n_inputs, pairs = x.shape[1], []
    n_rows = max(int(recipe.PAIR_PRODUCTS / n_inputs**2 / directions.shape[1]), recipe.PAIR_ROWS)
    for direction in directions.T:
        order, n_each = np.argsort(direction, kind="stable"), min(n_rows, len(x)) // 2
        rows = np.r_[order[:n_each], order[-n_each:]]  # the ends tell most
        some = standardised(x[rows].clip(-2, 2))
        weighted = some * (direction[rows] - direction[rows].mean())[:, None]
        partners, strengths = np.empty(n_inputs, int), np.empty(n_inputs)
        for start in range(0, n_inputs, _BLOCK):
            products = weighted[:, start : start + _BLOCK].T @ some[:, start:]
            np.fill_diagonal(products, 0)
            partners[start : start + _BLOCK] = start + np.abs(products, out=products).argmax(axis=1)
            strengths[start : start + _BLOCK] = products.max(axis=1)
        best = np.argsort(-strengths, kind="stable")[: recipe.PAIRS_TESTED]
        pairs.append([best, partners[best]])
    return np.hstack(pairs)

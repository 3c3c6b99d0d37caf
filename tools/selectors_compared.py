"""kfs and its peers, each as a function from a fold to the columns that it selects.

mRMR, abess and lassonet come with the `peers` extra.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from problems import Fold
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import f_classif

from kfs import KFSClassifier, OrthogonalSelector


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-np.nan_to_num(scores), kind="stable")[:count]


def kfs(fold: Fold) -> np.ndarray:
    return KFSClassifier(fold.k, random_state=0).fit(fold.X, fold.y).get_support(indices=True)


def orthogonal(fold: Fold) -> np.ndarray:
    return OrthogonalSelector(fold.k).fit(fold.X, fold.y).get_support(indices=True)


def f_test(fold: Fold) -> np.ndarray:
    return _best(f_classif(fold.X, fold.y)[0], fold.k)


def tree_rfe(fold: Fold) -> np.ndarray:
    """Drop the 30% of the columns that 100 extra trees use least, again and again."""
    columns = np.arange(fold.X.shape[1])
    while len(columns) > fold.k:
        trees = ExtraTreesClassifier(100, random_state=0).fit(fold.X[:, columns], fold.y)
        columns = columns[_best(trees.feature_importances_, max(fold.k, len(columns) * 7 // 10))]
    return columns


def abess(fold: Fold) -> np.ndarray:
    from abess.linear import MultiTaskRegression

    varies = np.flatnonzero(np.ptp(fold.X, axis=0))
    one_hot = pd.get_dummies(fold.y).to_numpy(float)
    fit = MultiTaskRegression(support_size=[fold.k]).fit(fold.X[:, varies].astype(float), one_hot)
    return varies[_best(np.abs(fit.coef_).sum(axis=1), fold.k)]


def mrmr(fold: Fold) -> np.ndarray:
    from mrmr import mrmr_classif

    table, labels = pd.DataFrame(fold.X), pd.Series(fold.y)
    return np.array(mrmr_classif(table, labels, fold.k, n_jobs=1, show_progress=False))


def lassonet(fold: Fold) -> np.ndarray:
    from lassonet import LassoNetClassifier

    network = LassoNetClassifier(verbose=0, random_state=0, torch_seed=0)
    network.path(fold.X, fold.y)
    return _best(network.feature_importances_.numpy(), fold.k)


SELECTORS: dict[str, Callable[[Fold], np.ndarray]] = {
    selector.__name__.replace("_", "-"): selector
    for selector in (kfs, orthogonal, f_test, tree_rfe, abess, mrmr, lassonet)
}

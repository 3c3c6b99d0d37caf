"""How many columns to keep: the fewest that score within one standard error of the best."""

from collections.abc import Callable, Iterable

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error, recall_score
from sklearn.preprocessing import StandardScaler

from kfs._core.result import Score, first_adequate

LARGEST_SIZE = 512
SIZES_TRIED = 24

Split = tuple[np.ndarray, np.ndarray]


def choose_size(
    X: np.ndarray,
    y: np.ndarray,
    splits: Iterable[Split],
    order_columns: Callable[[np.ndarray], np.ndarray],
    n_candidates: int,
) -> int:
    """`y` holds class codes, or n × m numbers. `order_columns` ranks on the rows it is given."""
    largest = min(n_candidates, len(X), LARGEST_SIZE)
    sizes = np.unique(np.geomspace(1, largest, SIZES_TRIED).round().astype(int))
    by_fold = []
    for train, test in splits:
        panel = X[:, order_columns(train)[:largest]].astype(float)
        panel = StandardScaler().fit(panel[train]).transform(panel)
        by_fold.append([_score(panel[:, :size], y, train, test) for size in sizes])
    scores = (Score.of("score", folds) for folds in np.transpose(by_fold))
    return first_adequate(dict(zip(sizes.tolist(), scores, strict=True)))


def _score(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> float:
    if y.ndim == 2:
        return -mean_squared_error(y[test], Ridge().fit(X[train], y[train]).predict(X[test]))
    # Every class counts the same, so that a rare class's marker earns its place.
    n_classes = len(np.unique(y[train]))
    judge = LinearDiscriminantAnalysis(
        solver="lsqr", priors=np.full(n_classes, 1 / n_classes), covariance_estimator=_Ridged()
    )
    predicted = judge.fit(X[train], y[train]).predict(X[test])
    return recall_score(y[test], predicted, labels=np.unique(y[test]), average="macro")


class _Ridged:
    """A covariance that stays invertible when a column separates the classes exactly."""

    def fit(self, X: np.ndarray) -> "_Ridged":
        centred = X - X.mean(axis=0)
        self.covariance_ = centred.T @ centred / len(X) + 0.05 * np.eye(X.shape[1])
        return self

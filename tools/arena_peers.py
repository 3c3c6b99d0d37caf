"""The arena's peers: each takes raw rows, and returns its columns for each size.

abess and LightGBM come with the `peers` extra.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.feature_selection import f_classif, f_regression
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

SIZES = (5, 10, 25)
Panels = dict[int, Any]  # for each size, the columns or a fitted estimator
Selector = Callable[[np.ndarray, np.ndarray], Panels]


def has_classes(y: np.ndarray) -> bool:
    return y.dtype.kind in "iu"


def filling() -> SimpleImputer:
    return SimpleImputer(strategy="median", keep_empty_features=True)


def forest(y: np.ndarray, n_trees: int, **options: Any) -> Any:
    if has_classes(y):
        return ExtraTreesClassifier(n_trees, class_weight="balanced", random_state=0, **options)
    return ExtraTreesRegressor(n_trees, random_state=0, **options)


def f_test(X: np.ndarray, y: np.ndarray) -> Panels:
    return _leading(_best_first(_f_ratios(X, y)))


def mrmr(X: np.ndarray, y: np.ndarray) -> Panels:
    """The F-ratio over the mean correlation with the columns taken (Ding and Peng)."""
    X, ratios = _standardised(X), _f_ratios(X, y)
    taken, correlations = [int(ratios.argmax())], np.zeros(len(ratios))
    for _ in range(max(SIZES) - 1):
        correlations += np.maximum(np.abs(X[:, taken[-1]] @ X) / len(X), 1e-3)
        correlations[taken] = np.nan
        taken.append(int(np.nanargmax(ratios / correlations)))
    return _leading(np.array(taken))


def abess(X: np.ndarray, y: np.ndarray) -> Panels:
    from abess.linear import LinearRegression, MultiTaskRegression

    X = _standardised(X)
    varying, is_multiclass = np.flatnonzero(np.ptp(X, axis=0)), has_classes(y) and y.max() > 1
    kind = MultiTaskRegression if is_multiclass else LinearRegression
    goal = np.eye(y.max() + 1)[y] if is_multiclass else y.astype(float)
    weights = {k: kind(support_size=[k]).fit(X[:, varying], goal).coef_ for k in SIZES}
    return {
        k: varying[_best_first(np.abs(each).reshape(len(varying), -1).sum(axis=1))[:k]]
        for k, each in weights.items()
    }


def trees(X: np.ndarray, y: np.ndarray) -> Panels:
    model = forest(y, 100, max_features="sqrt" if has_classes(y) else 0.3)
    return _by_elimination(model, filling().fit_transform(X), y)


def boosting(X: np.ndarray, y: np.ndarray) -> Panels:
    return _by_elimination(_booster(y), X, y)


def tree_shap(X: np.ndarray, y: np.ndarray) -> Panels:
    values = _booster(y).fit(X, y).predict(X[:: len(X) // 500 + 1], pred_contrib=True)
    by_column = np.abs(values).reshape(-1, X.shape[1] + 1).sum(axis=0)[:-1]
    return _leading(np.lexsort((-_f_ratios(X, y), -by_column)))


def _booster(y: np.ndarray) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    model = LGBMClassifier(class_weight="balanced") if has_classes(y) else LGBMRegressor()
    model.set_params(n_estimators=60, learning_rate=0.15, num_leaves=12, min_child_samples=5)
    model.set_params(max_bin=31, colsample_bytree=0.4, importance_type="gain")
    return model.set_params(random_state=0, n_jobs=1, verbose=-1)


def _by_elimination(model: Any, X: np.ndarray, y: np.ndarray) -> Panels:
    """Refit, and drop the weakest 30% each time, or half of more than 500."""
    columns, panels = np.arange(X.shape[1]), {}
    while stops := [k for k in SIZES if k not in panels]:
        count = max(*stops, int(len(columns) * (0.7 if len(columns) <= 500 else 0.5)))
        columns = columns[_best_first(model.fit(X[:, columns], y).feature_importances_)[:count]]
        if count in stops:
            panels[count] = columns
    return panels


def _standardised(X: np.ndarray) -> np.ndarray:
    return StandardScaler().fit_transform(filling().fit_transform(X).astype(float))


def _f_ratios(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    test = f_classif if has_classes(y) else f_regression
    return np.nan_to_num(test(_standardised(X), y)[0])


def _best_first(scores: np.ndarray) -> np.ndarray:
    return np.argsort(-scores, kind="stable")


def _leading(order: np.ndarray) -> Panels:
    return {k: order[:k] for k in SIZES}


PEERS: dict[str, Selector] = {
    peer.__name__.replace("_", "-"): peer
    for peer in (f_test, mrmr, abess, trees, boosting, tree_shap)
}

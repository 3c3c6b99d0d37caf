"""The linear selector is a scikit-learn transformer."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from kfs._core.errors import InputError
from kfs._core.groups import FeatureGroups
from kfs._core.matrix import read
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._core.targets import Regression, Target
from kfs._crossval.problem import Problem, pose
from kfs._crossval.runner import Runner
from kfs._crossval.sizes import best_size
from kfs._crossval.workers import joblib_workers
from kfs._elimination.path import by_ranking
from kfs._encoding.training_set import TrainingSet
from kfs._estimators import inputs
from kfs._estimators import parameters as rules
from kfs._estimators.selector import Selector
from kfs._intake.load import Loaded
from kfs._intake.options import ReadOptions
from kfs._selection.method import Method, Sizes, all_candidates
from kfs._selection.olsr.ranking import MAX_ITER, TOL, OrthogonalFit, rank_columns, varying_columns
from kfs._selection.olsr.solve import SOLVERS

WIDEST_SPREAD_RATIO = 1000


class OrthogonalSelector(Selector):
    """Select columns by orthogonal least squares with optimal scaling (Zhang, Nie and Li, 2017).

    With X and one-hot Y centred, it minimises ‖γXW − Y‖² + α‖W‖₂,₁ over WᵀW = I and γ, and keeps
    the columns with the longest rows of W. X is not rescaled, so standardise it first. There must
    be at least as many columns as classes.

    Parameters
    ----------
    n_features_to_select : int or "auto", default="auto"
        An exact count, or one that cross-validation chooses.
    alpha : float or "auto", default="auto"
        The penalty's strength. 0 is plain OLSR-OS.
    fit_scale : bool, default=True
        False fixes γ at 1, which is OLSR.
    solver : "auto" or "peb", default="auto"
        "peb" is a reconstruction of the paper's iteration, and costs O(d³) an iteration.
    tol : float
        Stop at a relative change in the objective under this.
    max_iter : int
        Stop after this many iterations at the latest.
    cv : int, splitter or list of splits, default=5
        The folds for `n_features_to_select="auto"`.
    random_state : int or RandomState, default=None
        Shuffles those folds. The solvers are deterministic.

    Attributes
    ----------
    support_ : ndarray of bool
        The mask of the selected columns.
    n_features_ : int
        Their number.
    feature_importances_ : ndarray
        One score a column, higher for better.
    components_ : ndarray
        W, columns × classes. The fitted values are `scale_ * X @ components_ + intercept_`.
    scale_ : float
        γ.
    intercept_ : ndarray
        The bias.
    alpha_ : float
        The strength that was used.
    objective_ : ndarray
        The objective after each iteration.
    n_iter_ : int
        The number of iterations.
    stop_reason_ : str
        "tol" or "max_iter".
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X is a frame whose labels are distinct strings.

    Examples
    --------
    >>> from kfs import OrthogonalSelector
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.preprocessing import scale
    >>> X, y = load_wine(return_X_y=True)
    >>> OrthogonalSelector(4).fit_transform(scale(X), y).shape
    (178, 4)
    """

    _rules: ClassVar = {
        "n_features_to_select": rules.SIZE,
        "alpha": rules.AMOUNT | rules.one_of("auto"),
        "fit_scale": rules.BOOLEAN,
        "solver": rules.one_of(*SOLVERS),
        "tol": rules.AMOUNT,
        "max_iter": rules.count(1),
        "cv": rules.FOLDS,
        "random_state": rules.SEED,
    }

    def __init__(
        self,
        n_features_to_select: int | Literal["auto"] = "auto",
        *,
        alpha: float | Literal["auto"] = "auto",
        fit_scale: bool = True,
        solver: Literal["auto", "peb"] = "auto",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        cv: Any = 5,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.alpha = alpha
        self.fit_scale = fit_scale
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Rank the columns, and keep the best.

        Parameters
        ----------
        X : array or frame
            Standardised numbers without gaps.
        y : array, series or frame
            Classes or numbers, by the same guess as in `kfs-train`.

        Returns
        -------
        self
            The fitted estimator.
        """
        rules.check_parameters(self, self._rules)
        if issparse(X) or issparse(y):
            raise InputError("OrthogonalSelector can't centre sparse input. Call .toarray() first.")
        problem, loaded = self._pose(X, y)
        data, excluded = problem.data, np.isin(problem.data.names, [*loaded.set_aside])
        table = check_array(np.where(excluded, 0, np.asarray(data.X)), estimator=self)
        Y = _as_columns(data.target, np.arange(data.n_rows))
        varying = varying_columns(table)
        size = self.n_features_to_select
        if size != "auto" and not 1 <= size <= len(varying):
            raise InputError(
                f"n_features_to_select is {size}, but X has {len(varying)} feature(s) that vary. "
                f"Choose from 1 to {len(varying)}."
            )

        self._warn_of(loaded)
        ranking = self._rank(table, Y, data.names)
        self._warn_of_doubts(table.std(axis=0)[varying], ranking)
        if size == "auto":
            size = self._best_size(problem)

        self.components_ = ranking.components
        self.scale_ = ranking.scale
        self.intercept_ = ranking.intercept
        self.alpha_ = ranking.alpha
        self.objective_ = ranking.objective
        self.n_iter_ = len(ranking.objective)
        self.stop_reason_ = ranking.stop_reason
        self.feature_importances_ = ranking.importances
        self.n_features_ = int(size)
        self.support_ = np.isin(np.arange(table.shape[1]), ranking.order[:size])
        return self

    def _rank(self, X: np.ndarray, Y: np.ndarray, names: Sequence[str]) -> OrthogonalFit:
        alpha = None if self.alpha == "auto" else float(self.alpha)
        return rank_columns(X, Y, alpha, names=names, **self._solver_options)

    @property
    def _solver_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("fit_scale", "solver", "tol", "max_iter")}

    def _pose(self, X: Any, y: Any) -> tuple[Problem, Loaded]:
        table, is_auto = self._learn_names(X), self.n_features_to_select == "auto"
        is_several = y is not None and inputs.as_array(y).shape[1:] > (1,)
        options = ReadOptions(task=Regression.task if is_several else None)
        loaded = self._load(_with_numbers_as_numbers(table), y, options)
        data, seed = loaded.dataset, inputs.seed_of(self.random_state)
        if data.categories:
            raise InputError(
                f"Column {next(iter(data.categories))!r} holds text, and OrthogonalSelector needs "
                "numbers. Put a OneHotEncoder before it, or use KFSClassifier."
            )
        # Every class counts the same, so that a rare class's marker earns its place.
        settings = Settings(
            FeatureGroups.resolve(data.names, unusable=loaded.set_aside),
            "",
            family=data.target.family or "auto",
            class_weight="balanced" if data.target.classes else None,
            model="linear",
            seed=seed,
        )
        folds = inputs.folds_of(self.cv if is_auto else None, X, y, None, loaded, seed)
        problem = pose(data, settings, _Unscaled(self._rank), folds, independent_rows=not is_auto)
        # The guess at the task is no news to somebody who standardised the table for it.
        notes = [note for note in loaded.target_notes if "--task" not in note]
        set_aside = loaded.set_aside | problem.excluded
        return problem, replace(loaded, set_aside=set_aside, target_notes=notes)

    def _best_size(self, problem: Problem) -> int:
        """Choose as for every method, with a linear model at each size."""
        target = problem.data.target
        if lone := target.shortage(2):
            raise InputError(
                f"{lone}, too few to cross-validate. Give n_features_to_select as a number."
            )
        if rare := target.shortage(problem.folds.count):
            warnings.warn(f"{rare}, so some folds go without.", stacklevel=3)
        with joblib_workers(problem.data, None) as workers:
            return best_size(problem.search(Runner(workers)).size_curve(), target)

    def _warn_of_doubts(self, spreads: np.ndarray, ranking: OrthogonalFit) -> None:
        if spreads.max() > WIDEST_SPREAD_RATIO * spreads.min():
            warnings.warn(
                f"The columns' standard deviations run from {spreads.min():.2g} to "
                f"{spreads.max():.2g}, so their units will sway the choice. "
                "Put a StandardScaler before OrthogonalSelector.",
                stacklevel=3,
            )
        if ranking.stop_reason == "max_iter":
            warnings.warn(
                f"The objective was still falling after {self.max_iter} iterations. "
                "Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@dataclass(frozen=True)
class _Unscaled(Method):
    """It ranks the columns as they came, where `Orthogonal` would standardise them."""

    rank: Callable[[np.ndarray, np.ndarray, Sequence[str]], OrthogonalFit]

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        data, candidates = training.data, all_candidates(training, settings)
        columns, Y = np.arange(len(data.names)), _as_columns(data.target, training.rows)
        is_usable = np.isin(columns, training.schema.varying)
        X = np.where(is_usable, read(data.X, training.rows, columns), 0)
        return by_ranking(candidates, self.rank(X, Y, data.names).importances[candidates.inputs])


def _as_columns(target: Target, rows: np.ndarray) -> np.ndarray:
    y = target.values[rows]
    return y[:, None] == np.arange(target.n_outputs) if target.classes else check_array(y)


def _with_numbers_as_numbers(table: Any) -> Any:
    """Categories that are numbers count as those numbers."""
    if not isinstance(table, pd.DataFrame):
        return table
    table = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and dtype.categories.dtype.kind in "biuf":
            table.isetitem(position, table.iloc[:, position].astype(float))
    return table

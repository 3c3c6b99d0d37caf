"""`kfs.evaluate` is the study of an estimator, on the rows of a notebook."""

import sys
import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.groups import Column
from kfs._core.settings import Metric
from kfs._core.spelling import PYTHON
from kfs._crossval.problem import Problem
from kfs._estimators import parameters as rules
from kfs._intake.in_memory import from_blocks
from kfs._selection.pipelines import brief
from kfs._store import ownership
from kfs._study.account import account
from kfs._study.conduct import Execution, Extras, conduct, described, source_of
from kfs._study.identity import identify
from kfs._study.selectors import adapted
from kfs._study.study import Study

_RULES = {
    "stability": rules.NONE | rules.count(2),
    "fdr": rules.NONE | rules.RATE,
    "prevalence": rules.NONE | rules.RATE,
    "independent_rows": rules.BOOLEAN,
    "n_jobs": rules.JOBS,
}


def evaluate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    sites: Any = None,
    time: Any = None,
    cv: Any = 5,
    scoring: Metric | None = None,
    sample_weight: Any = None,
    independent_rows: bool = False,
    allow: Iterable[Column] | Column = (),
    n_jobs: int | None = None,
    fdr: float | None = None,
    stability: int | None = None,
    prevalence: float | None = None,
    random_state: Any = None,
    folder: str | PathLike[str] | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    verbose: bool = True,
) -> Study:
    """Select columns, and find out how well they predict rows that they never saw.

    Parameters
    ----------
    estimator : selector or Pipeline
        One of kfs's, or any of scikit-learn's. It chooses anew in each fold, and is left as it was.
    X : array, sparse matrix, frame or dict of frames
        The table. A dict has a frame for each block, which are joined by their indexes.
    y : array, series or frame, default=None
        The target. An `UnsupervisedSelector` needs none.
    groups : array or column name, default=None
        Each row's subject. Without this and `time`, kfs looks for subjects and drift
        itself.
    sites : array or column name, default=None
        Each row's hospital or study. Each is held out in turn.
    time : array or column name, default=None
        The numbers or dates that order the rows.
    cv : int, splitter or list of splits, default=5
        The folds. A repeated splitter averages over its repeats.
    scoring : str or scorer, default=None
        The main metric. None takes the estimator's, or else the one that suits y.
    sample_weight : one value a row, default=None
        Weights the rows in training and in scoring.
    independent_rows : bool, default=False
        Don't look for subjects or drift.
    allow : names or positions, default=()
        Columns that stay candidates even if they seem to restate the target or name subjects.
    n_jobs : int, default=None
        How many fits run at once. None takes the estimator's. It doesn't change the result.
    fdr : float, default=None
        In place of a number of columns: select those whose q-value is this or less.
    stability : int, default=None
        Select again on this many random halves of the subjects.
    prevalence : float, default=None
        The share of the positive class at which the predictive values are given.
    random_state : int or RandomState, default=None
        None takes the estimator's, or else 0, as `kfs-train` does.
    folder : path, default=None
        A run folder, which keeps each finished fit, so that the same call resumes.
    overwrite : bool, default=False
        Replace a different run in that folder.
    scheduler : str, default=None
        The address of a Dask cluster to run the fits on.
    verbose : bool, default=True
        Show progress on standard error.

    Returns
    -------
    Study
        The verdict, the scores, the panel and its model.

    Examples
    --------
    >>> import kfs
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> study = kfs.evaluate(kfs.KFSRegressor(2, model="linear"), X, y, verbose=False)
    >>> study.conclusion, sorted(study.selected)
    ('signal', ['bmi', 's5'])
    """
    rules.check_values(locals(), _RULES)
    if folder is not None:
        ownership.refuse_foreign_files(Path(folder), overwrite)
    X = from_blocks(X, y)
    model, method, implied = adapted(estimator, X, y)
    fdr, stability = fdr or implied.get("fdr"), stability or implied.get("stability")
    seeds = (seed for seed in (random_state, model.random_state, 0) if seed is not None)
    model.set_params(cv=cv, random_state=next(seeds))
    if scoring is not None:
        model.scoring = scoring
    problem, loaded = model._pose(
        X,
        y,
        sample_weight,
        groups,
        time,
        independent_rows,
        allow,
        method=method,
        is_study=True,
        sites=sites,
        fdr=fdr,
        prevalence=prevalence,
    )
    _check(problem)

    call = f"kfs.evaluate({brief(estimator)}, …)"
    source = described(problem, source_of(loaded, "X", call, PYTHON))
    if verbose:
        for line in account(source):
            print(line, file=sys.stderr)
    execution = Execution(
        identify(problem, _choices(problem, estimator, stability)),
        None if folder is None else Path(folder),
        overwrite,
        model.n_jobs if n_jobs is None else n_jobs,
        scheduler,
        _show_progress if verbose else lambda *_: None,
        warnings.warn,
    )
    study = conduct(problem, source, Extras(stability=stability), execution)
    if (panel := study._contents.panel) is not None:
        study.estimator = model._adopt(panel, problem.data, study._contents.card)
        if method is not None or fdr is not None:  # its own parameters would choose others
            model.set_params(n_features_to_select=panel.size, keep=model.support_)
    return study


def _check(problem: Problem) -> None:
    data, settings, folds = problem.data, problem.settings, problem.folds
    if settings.fdr is not None:
        if settings.size is not None or settings.feature_groups.costs is not None:
            raise InputError("fdr keeps every column that passes. Leave out the number and costs.")
        if not data.target.values.size:
            raise InputError("Without a target no column is a false discovery. Leave out fdr.")
    folds.check(data)
    if folds.given:
        _check_given(data, [test for _, test in folds.given])


def _check_given(data: Dataset, tests: list[np.ndarray]) -> None:
    rows = np.concatenate(tests)
    is_stratified = data.target.strata(rows).any()
    n_scorable = sum(
        len(np.unique(data.target.strata(test)) if is_stratified else test) > 1 for test in tests
    )
    if 2 * n_scorable < max(len(tests), 3):
        raise InputError(
            f"Only {n_scorable} of the {len(tests)} folds of cv can be scored: the others hold out "
            "a single row or class. Give cv=5, with groups if subjects repeat."
        )


def _choices(problem: Problem, estimator: Any, stability: int | None) -> dict[str, Any]:
    """List what the user chose, for the run's identity."""
    settings = problem.settings
    parameters = {
        name: brief(value.tolist() if isinstance(value, np.ndarray) else value)
        for name, value in estimator.get_params().items()
        if not name.endswith(("n_jobs", "verbose", "cv"))
    }
    return parameters | {
        "estimator": type(estimator).__name__,
        "seed": settings.seed,
        "metric": brief(settings.metric),
        "fdr": settings.fdr,
        "stability": stability,
        "prevalence": settings.prevalence,
    }


def _show_progress(phase: str, done: int, total: int) -> None:
    print(f"\r{phase}: {done}/{total}", end="\n" * (done == total), file=sys.stderr, flush=True)

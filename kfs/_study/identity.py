"""Identify a run, so that a folder never answers for other data, folds or settings."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher
from sklearn.base import BaseEstimator

from kfs import __version__
from kfs._core.dataset import Dataset
from kfs._crossval.problem import Problem
from kfs._store.checkpoints import DERIVED, Identity, fingerprint
from kfs._store.ownership import VERSION

_INCIDENTAL = ("n_jobs", "verbose")


def identify(problem: Problem, asked: Mapping[str, Any], cohort: Dataset | None = None) -> Identity:
    """`asked` has what else the user chose, by their own names, so that a refusal can name it."""
    data = problem.data
    derived = {
        "folds": problem.folds.outer(data),
        "columns": (data.excluded, data.counted, data.annotations, data.target.names),
        "settings": (problem.settings, getattr(data.target, "positive", None)),
        "sites and blocks": (data.sites, data.blocks),
        "selector": problem.method,
    }
    identity = {
        VERSION: __version__,
        "data": fingerprint(replace(data, X=problem.as_read)),
        **asked,
    }
    identity |= {"--test data": fingerprint(cohort)} if cohort else {}
    return identity | {DERIVED: {name: _Hasher().hash(part) for name, part in derived.items()}}


class _Hasher(NumpyHasher):
    """It hashes a function by what it does, where pickle would take its name."""

    def __init__(self) -> None:
        super().__init__()
        self._functions: set[FunctionType] = set()

    def save(self, item: Any) -> None:
        if isinstance(item, BaseEstimator):
            given = item.get_params(deep=False)
            item = type(item).__name__, {k: v for k, v in given.items() if k not in _INCIDENTAL}
        elif is_dataclass(item) and not isinstance(item, type):  # without what it has cached
            item = type(item).__name__, [getattr(item, each.name) for each in fields(item)]
        elif isinstance(item, CodeType):
            item = item.co_code, item.co_consts, item.co_names
        elif isinstance(item, FunctionType):
            item = item.__qualname__ if item in self._functions else self._behaviour(item)
        elif isinstance(item, np.random.RandomState):
            item = item.get_state()
        super().save(item)

    def _behaviour(self, function: FunctionType) -> tuple[Any, ...]:
        self._functions.add(function)

        def is_own(value: Any) -> bool:
            is_helper = isinstance(value, FunctionType) and value.__module__ == function.__module__
            return is_helper or isinstance(value, int | float | str | np.ndarray)

        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        named = [function.__globals__.get(name) for name in function.__code__.co_names]
        read = [value for value in enclosed if isinstance(value, FunctionType) or is_own(value)]
        return function.__code__, function.__defaults__, read, list(filter(is_own, named))

"""Check an estimator's parameters against a table of rules."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from kfs._core.errors import InputError, listing


class Rule(NamedTuple):
    expected: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.expected}, or {other.expected}", lambda v: self.accepts(v) or other.accepts(v)
        )


def instance_of(kind: Any, expected: str) -> Rule:
    return Rule(expected, lambda value: isinstance(value, kind))


def one_of(*words: str) -> Rule:
    return Rule(listing(words), lambda value: isinstance(value, str) and value in words)


def count(least: int) -> Rule:
    return Rule(f"a whole number from {least}", lambda v: INTEGER.accepts(v) and v >= least)


def _is(value: Any, kind: type) -> bool:
    """NumPy's scalars count as numbers, and True and False don't."""
    return isinstance(value, kind) and not isinstance(value, bool)


NONE = Rule("None", lambda value: value is None)
INTEGER = Rule("a whole number", lambda value: _is(value, Integral))
AMOUNT = Rule("a number from 0", lambda value: _is(value, Real) and 0 <= value < math.inf)
SHARE = Rule("above 0 and at most 1", lambda value: _is(value, Real) and 0 < value <= 1)
RATE = Rule("above 0 and under 1", lambda value: _is(value, Real) and 0 < value < 1)
BOOLEAN = instance_of(bool | np.bool_, "True or False")
SIZE = INTEGER | one_of("auto")  # its range depends on the data
JOBS = NONE | Rule("a whole number other than 0", lambda v: INTEGER.accepts(v) and v != 0)
SEED = NONE | count(0) | instance_of(np.random.RandomState, "a RandomState")
FOLDS = (
    NONE
    | count(2)
    | Rule(
        "a splitter or a list of splits",
        lambda v: not isinstance(v, str) and (hasattr(v, "split") or isinstance(v, Iterable)),
    )
)


def check_parameters(estimator: object, rules: Mapping[str, Rule]) -> None:
    check_values({name: getattr(estimator, name) for name in rules}, rules)


def check_values(values: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        if not rule.accepts(value := values[name]):
            raise InputError(f"{name} is {value!r}, and must be {rule.expected}.")

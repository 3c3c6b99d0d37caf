"""Choose the family of a target of numbers, from the training rows."""

import numpy as np

from kfs._core.errors import InputError, listing
from kfs._core.targets.families import FAR, Count, Positive, Robust, robust_spread
from kfs._core.targets.regression import Regression
from kfs._guessing.outliers import (
    FEWEST_ROWS,
    LEAST_JUMP,
    Inputs,
    bounds,
    is_explained,
    quick_line,
    spread_out,
)

FAMILIES = {kind.family: kind for kind in (Regression, Robust, Positive, Count)}
# What the logarithm must gain, in nats a row, and what a worse fit in the own units counts for.
LOG_GAIN, OWN_UNITS = 0.5, 6.0
COUNT_SKEW = 0.5  # a Poisson count of mean 4
LEAST_ASYMMETRY = 1.3  # of the outer deciles about the median
MANY_ZEROS = 0.05  # of the rows: too many for a logarithm
FEW_VALUES, LARGE_COUNT = 10, 100  # fewer are a scale of points; larger are amounts
HEAVY_KURTOSIS = 10.0  # normal values have 3, and a product of two has 9
_REASONS: dict[type[Regression], str] = {
    Robust: "a few far values",
    Positive: "a long tail of large values, and none below 0",
    Count: "counts or amounts, most of them small",
}


def choose_loss(
    target: Regression, rows: np.ndarray, family: str, inputs: Inputs | None
) -> Regression:
    """Several targets share one family. If they suggest different ones, it has no link."""
    if family == Regression.family:
        return Regression(target.values, target.names)
    limits, kinds = [], set()
    for name, values in zip(target.names, target.values[rows].T.astype(float), strict=False):
        _refuse_unsuited(name, values, family)
        values, known = values[~np.isnan(values)], rows[~np.isnan(values)]
        low, high = bounds(values, known, inputs)
        is_usual = (low <= values) & (values <= high)
        kind = FAMILIES.get(family) or _suggested(values[is_usual], known[is_usual], inputs)
        if kind is Positive and _is_tail(values[values > high], values[is_usual]):
            high = np.inf
        limits.append((low, high))
        kinds.add(Robust if kind is Regression and not is_usual.all() else kind)
    if family != "auto":
        return FAMILIES[family](target.values, target.names, bounds=tuple(limits))
    if len(kinds) > 1:
        kinds = {Robust if Robust in kinds or np.isfinite(limits).any() else Regression}
    if (kind := next(iter(kinds), Regression)) is Regression:
        return Regression(target.values, target.names)
    subject = f"{listing(target.names)} has" if len(limits) == 1 else "The targets have"
    reason = f"{subject} {_REASONS[kind]}"
    return kind(target.values, target.names, bounds=tuple(limits), reason=reason)


def _is_tail(far: np.ndarray, usual: np.ndarray) -> bool:
    """Tell whether high values that look apart, and aren't a repeated code, belong as
    logarithms.
    """
    if not len(far) or np.count_nonzero(far == far.min()) > 1 or not (usual > 0).any():
        return False
    first, last = np.log(np.array([far.min(), usual.max()]) / np.median(usual[usual > 0]))
    return bool(first < LEAST_JUMP * last)


def _refuse_unsuited(name: str, values: np.ndarray, family: str) -> None:
    if family in (Positive.family, Count.family) and (values < 0).any():
        raise InputError(
            f"{name!r} goes down to {np.nanmin(values):g}, and the {family} family has no negative "
            "values. Use the family robust or gaussian, or name a code for a gap with --na."
        )
    if family == Positive.family and (values == 0).any() and not (values % 1 > 0).any():
        raise InputError(f"{name!r} has whole numbers with zeros. Use the family count.")


def _suggested(values: np.ndarray, rows: np.ndarray, inputs: Inputs | None) -> type[Regression]:
    if len(values) < FEWEST_ROWS or values.min() == values.max():
        return Regression
    scaled, is_whole = values / np.abs(values).max(), not (values % 1).any()
    skew = _moment(np.sort(scaled)[:-1], 3)  # one far value makes no tail
    if values.min() >= 0 and skew > COUNT_SKEW and len(np.unique(values)) > 2:
        if values.min() == 0 and is_whole:
            return Count
        if np.mean(values == 0) > MANY_ZEROS:
            return Count if skew > 2 * COUNT_SKEW else Regression
    if values.min() >= 0 and skew > COUNT_SKEW and _has_a_tail(values):
        if len(np.unique(values)) > FEW_VALUES and _log_gain(scaled, rows, inputs) > LOG_GAIN:
            return Count if is_whole and np.median(values) <= LARGE_COUNT else Positive
        return Count if is_whole and values.min() <= min(5, values.mean() / 5) else Regression
    if _moment(scaled, 4) < HEAVY_KURTOSIS:
        return Regression
    is_far = np.abs(scaled - np.median(scaled)) > 2 * FAR * robust_spread(scaled)
    is_real = not is_far.any() or (inputs and is_explained(scaled, rows, is_far, ~is_far, inputs))
    return Regression if is_real else Robust


def _has_a_tail(values: np.ndarray) -> bool:
    """Tell whether the skew is that of the many, and not of a few that even a logarithm
    leaves far.
    """
    below, above = np.diff(np.quantile(values, [0.1, 0.5, 0.9]))
    logs = np.log(values[values >= np.quantile(values[values > 0], 0.02)])
    return above > LEAST_ASYMMETRY * below and _moment(logs, 4) < HEAVY_KURTOSIS


def _log_gain(values: np.ndarray, rows: np.ndarray, inputs: Inputs | None) -> float:
    """Decide by Box and Cox's likelihood around a line, since a long tail may be the columns' own.

    Errors in the target's own units count too: the effects may add up though the noise multiplies.
    """
    sample = spread_out(np.arange(len(rows)))
    x, y = inputs(rows[sample]) if inputs else np.zeros((len(sample), 0)), values[sample]
    logs = np.log(y.clip(values[values > 0].min() / 2))
    line, log_line = (quick_line(x, each, x) for each in (y, logs))
    curve = np.exp(log_line - log_line.max())
    misses = [y - line, logs - log_line, y - curve * (curve @ y) / (curve @ curve)]
    plain, logged, restored = np.log(np.std(misses, axis=1) + 1e-12)
    return plain - logged - logs.mean() + OWN_UNITS * min(plain - restored, 0.05)


def _moment(values: np.ndarray, order: int) -> float:
    return float(np.mean(((values - values.mean()) / (values.std() + 1e-300)) ** order))

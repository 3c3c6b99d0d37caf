"""Decide whether an exported model keeps what tells its predictions apart, and the types that
takes.
"""

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.counts import MILLION
from kfs._core.model import Model
from kfs._core.schema import NUMERIC, UNLIMITED, Schema
from kfs._core.targets import KINDS

PROBE_ROWS = 256
# Shares of a standard deviation. Float32 may round by the first, and no file may lose the second.
TOLERATED_ROUNDING, MOST_LOSS = 1e-3, 1e-2
EQUATION_ROUNDING = 1e-5  # a linear model's file must agree with its printed equation
FLOAT32_RANGE = 1e30  # with room for the arithmetic


def lost_share(got: np.ndarray, exact: np.ndarray, task: str | None) -> float:
    """Return the largest difference as a share of the outputs' spread, which a large offset can't
    hide.
    """
    size = np.abs(exact).max(axis=0) + 1e-300
    spread = (exact / size).std(axis=0) * size
    if task and KINDS[task].activation != "linear":
        spread = spread.clip(0.1)  # a rare class's probability hardly varies
    shares = np.abs(got - exact) / np.where(spread > 1e-13 * size, spread, size)
    return float(np.nan_to_num(shares, nan=np.inf).max())


def imprecise_columns(model: Model) -> np.ndarray:
    """Return the positions of the columns that float32 can't carry."""
    schema, is_linear = model.schema, len(model.network.kernels) == 1
    first = np.unique(schema.source, return_index=True)[1]  # the input that is the column's value
    mean, gain = np.abs(schema.mean[first]), schema.gain[first]
    is_lost = mean * np.finfo("f4").eps * gain > (
        EQUATION_ROUNDING if is_linear else TOLERATED_ROUNDING
    )
    is_lost |= (np.maximum(mean, gain) > FLOAT32_RANGE) | ((gain > 0) & (gain < 1 / FLOAT32_RANGE))
    return np.flatnonzero(is_lost & (schema.level[first] == NUMERIC))


def has_imprecise_outputs(model: Model) -> bool:
    if not KINDS[model.task].is_least_squares:  # probabilities and risks have no large offset
        return False
    inputs = model.schema.encode(probe(model.schema))
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = model.head(model.network.in_float32()(inputs.astype("f4")))
    return lost_share(rounded, model.head(model.network(inputs)), model.task) > TOLERATED_ROUNDING


def probe_inputs(model: Model, card: ModelCard) -> np.ndarray:
    """Return rows of the card's features, on which to check an exported model."""
    rows = probe(model.schema)
    if not card.counts:
        return rows
    totals = np.geomspace(1e3, 1e8, len(rows))[:, None]
    rows[:, card.is_count] = np.expm1(rows[:, card.is_count].clip(0, 14)) * totals / MILLION
    return np.c_[rows, totals]


def probe(schema: Schema) -> np.ndarray:
    """Return raw rows like the training rows, none of which is stored, with every level and some
    gaps.

    A value is drawn from one of its column's quantile bins, or else around the column's mean.
    """
    rng = np.random.default_rng(0)
    _, first, n_inputs = np.unique(schema.source, return_index=True, return_counts=True)
    shape = (PROBE_ROWS, len(first))
    drawn = first + rng.integers(n_inputs, size=shape)
    is_ramp = (schema.level == NUMERIC) & (np.abs(schema.limits).max(axis=0) < UNLIMITED)
    is_bin, (low, high) = is_ramp[drawn] & (drawn > first), schema.limits[:, drawn]
    drawn = np.where(is_bin, drawn, first)
    places = np.where(is_bin, rng.uniform(low, high), rng.standard_normal(shape))
    spread = np.divide(1, schema.gain, out=np.ones_like(schema.gain), where=schema.gain > 0)
    codes = rng.integers(np.maximum.reduceat(schema.level, first).clip(0) + 1, size=shape)
    rows = np.where(
        schema.level[first] == NUMERIC, schema.mean[drawn] + spread[drawn] * places, codes
    )
    rows[rng.random(shape) < 0.05] = rows[-1] = np.nan
    return rows

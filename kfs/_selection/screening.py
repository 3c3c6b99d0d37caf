"""Go from all of a table's columns to those that the path starts from, encoded and tested."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from kfs._core import recipe
from kfs._core.groups import FeatureGroups
from kfs._core.matrix import read, sample_rows
from kfs._core.order import content_order
from kfs._core.schema import GAP, Schema
from kfs._elimination.candidates import Candidates
from kfs._elimination.chance import Tested
from kfs._elimination.evidence import Sample, real_inputs, tested_inputs
from kfs._encoding.bins import learn_inputs, value_inputs
from kfs._encoding.training_set import HELD_CELLS, EncodedRows, TrainingSet


class Screened(NamedTuple):
    schema: Schema  # that the candidates' inputs now refer to
    rows: EncodedRows
    sample: Sample  # the same rows
    tested: Tested
    n_tests: int


def above_noise(training: TrainingSet, columns: np.ndarray) -> np.ndarray:
    """Tell whether each of these columns can be told from noise: alone, beside others, or in a
    pair.

    It allows for their having been chosen from the whole table, by any method.
    """
    schema, groups = training.schema, FeatureGroups.resolve(training.data.names)
    candidates = Candidates(groups, schema.column, schema.varying, None)
    found = screened(training, candidates, np.random.default_rng(0), favoured=columns)
    is_real = real_inputs(candidates, found.tested.p, found.n_tests)[0]
    return np.isin(columns, candidates.column_of_input[is_real])


def screened(
    training: TrainingSet,
    candidates: Candidates,
    rng: np.random.Generator,
    favoured: np.ndarray | None = None,
) -> Screened:
    """Cut a wide table short, give its columns their bins, and put them in order of content.

    The `favoured` columns stay, and so do their copies.
    """
    plain = training.schema.take(candidates.inputs)
    n_tests, signal = len(plain.columns), _unexplained(training, plain, candidates.required_inputs)
    # Columns with few values tie exactly, and the earlier would stay.
    jittered = signal * rng.normal(1, 1e-3, (len(signal), 1))
    relevance = training.relevance(candidates.inputs, jittered).max(axis=0)
    plainly = _whole_columns(training, plain, relevance)
    if candidates.size > candidates.room_for(recipe.SCREENED):
        jointly = _joint_relevance(training, candidates.inputs, plainly.explained, signal, rng)
        is_favoured = np.isin(plain.column, [] if favoured is None else favoured)
        candidates.screen(plainly.explained + (jointly > 0) + is_favoured)

    schema, rows = _encoded(training, candidates, rng)
    is_value = value_inputs(schema)
    if favoured is None:  # gaps aren't compared: columns measured together all share theirs
        x = rows.sample(recipe.STATISTICS_ROWS, rng)
        rows = rows.narrowed(candidates.drop_copies(x, is_value[candidates.inputs]))
    level = schema.level[candidates.inputs]
    sample = _sample(training, rows, is_value[candidates.inputs] | (level == GAP), signal)
    tested = tested_inputs(candidates, sample, n_tests, rng)
    # The first measure knew every row, and every level of a text column.
    partial = np.flatnonzero((level >= 0) | rows.is_sample)
    first_inputs = np.searchsorted(plain.column, candidates.column_of_input[partial])
    tested.include(partial, plainly.take(first_inputs))
    if len(required := np.flatnonzero(candidates.required_inputs)):
        explained, p = sample._replace(signal=training.signal[rows.positions]).alone(required)
        tested.include(required, Tested(explained, p * (recipe.PATH_BINS + 1)))
    return Screened(schema, rows, sample, tested, n_tests)


def _encoded(
    training: TrainingSet, candidates: Candidates, rng: np.random.Generator
) -> tuple[Schema, EncodedRows]:
    columns = np.unique(candidates.column_of_input)
    most = np.clip(HELD_CELLS // 4 // len(columns), 64, recipe.STATISTICS_ROWS)
    raw = read(training.data.X, training.rows[sample_rows(len(training.rows), most, rng)], columns)
    schema = learn_inputs(raw, training.schema_of(columns), recipe.PATH_BINS)
    candidates.recode(schema.column)
    rows = replace(training, schema=schema).encode(candidates.inputs, rng)
    # A column's inputs together get a variance of 1, so that the penalty treats all alike.
    x = rows.x
    variances = np.einsum("ij,ij->j", x, x) / len(x)
    factors = np.bincount(schema.source, variances).clip(0.01)[schema.source] ** -0.5
    x *= factors.astype("f4")
    return schema.scaled(factors), rows.narrowed(candidates.sort_by_content(x))


def _sample(
    training: TrainingSet, rows: EncodedRows, is_value: np.ndarray, signal: np.ndarray
) -> Sample:
    n_rows = len(training.rows)
    subjects = training.subjects[rows.positions] if training.subjects.max() + 1 < n_rows else None
    return Sample(rows.x, is_value, signal[rows.positions], rows.weights, subjects)


def _joint_relevance(
    training: TrainingSet,
    inputs: np.ndarray,
    relevance: np.ndarray,
    signal: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return what each of these inputs explains beside others or in a pair, where that is
    significant.
    """
    searched = np.sort(np.argsort(-relevance, kind="stable")[: recipe.PAIR_INPUTS])
    cells = min(HELD_CELLS // 2, recipe.STATISTICS_ROWS * len(searched))
    rows = training.encode(inputs[searched], rng, cells)
    order = content_order(rows.x)
    sample = _sample(training, rows.narrowed(order), np.ones(len(order), bool), signal)
    explained = np.zeros(len(inputs))
    explained[searched[order]] = sample.jointly(len(inputs), rng).explained
    return explained


def _unexplained(training: TrainingSet, plain: Schema, is_required: np.ndarray) -> np.ndarray:
    """Return the centred targets, less what the required inputs explain of them.

    Without that, columns that only follow a covariate would look the most relevant.
    """
    signal, required = training.signal, plain.take(np.flatnonzero(is_required))
    if not 0 < len(required.column) < min(len(signal) / 2, recipe.MOST_CORRELATED):
        return signal
    x = required.encode(read(training.data.X, training.rows, required.columns))
    roots = np.sqrt(training.weights)[:, None]
    x -= np.average(x, axis=0, weights=training.weights)
    return signal - x @ np.linalg.lstsq(roots * x, roots * signal, rcond=1e-6)[0]


def _whole_columns(training: TrainingSet, schema: Schema, explained: np.ndarray) -> Tested:
    """Return, for each input, the test of its whole column in all the rows. Levels add up."""
    signal, source, n_independent = training.signal, schema.source, training.n_independent
    freedom = max(np.linalg.matrix_rank(signal.T @ signal, rtol=1e-8), 1)
    shares = np.where(schema.level >= 0, 1 - schema.mean, 1) * (schema.gain > 0)
    total, n_free = (np.bincount(source, each)[source] for each in (explained * shares, shares))
    beyond_chance = (total - n_free * freedom / len(signal)) / freedom
    p = chdtrc(freedom * n_free.clip(1), n_independent * total)
    return Tested(np.maximum(explained, beyond_chance), p)

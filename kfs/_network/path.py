"""Choosing columns with the ℓ2,1-2 network."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kfs._core import recipe
from kfs._core.matrix import read, sample_rows
from kfs._core.schema import GAP, Schema
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._elimination.candidates import Candidates
from kfs._elimination.evidence import Evidence
from kfs._elimination.path import Trained, eliminate
from kfs._encoding.bins import learn_inputs, value_inputs
from kfs._encoding.relevance import orthonormal
from kfs._encoding.training_set import HELD_CELLS, EncodedRows, TrainingSet
from kfs._network.trainer import Trainer, initial_network, penalties_of
from kfs.keras._regularizers import RowGroups


def shrinking_path(
    training: TrainingSet, candidates: Candidates, settings: Settings, rng: np.random.Generator
) -> Iterator[Selection]:
    required = training.schema.take(candidates.inputs[candidates.required_inputs])
    signal, n_rows = _unexplained(training, required), len(training.rows)
    schema, rows, explained = _screened(training, candidates, signal, rng)
    is_value, x = value_inputs(schema), rows.sample(recipe.STATISTICS_ROWS, rng)
    # Gaps aren't compared: columns that were measured together all share theirs.
    rows = rows.narrowed(candidates.drop_copies(x, is_value[candidates.inputs]))
    is_value |= schema.level == GAP

    explained = candidates.largest(explained[candidates.inputs]).clip(max=0.99)
    f_ratios = explained / (1 - explained) + training.data.target.freedom / n_rows
    for_trees = (rows.x, signal[rows.positions], rows.weights)
    evidence = Evidence(candidates, f_ratios, is_value[candidates.inputs], for_trees, rng)

    hidden = recipe.PATH_HIDDEN if settings.hidden is None else settings.hidden
    widths = (*hidden, training.data.target.network_width)
    network = initial_network(len(candidates.inputs), widths, rng, recipe.FIRST_GAIN)
    trainer = Trainer(
        replace(training, schema=schema), settings, candidates.inputs, network, rng, rows
    )
    return eliminate(candidates, _PathNetwork(trainer, settings, n_rows, rng), evidence)


def _screened(
    training: TrainingSet, candidates: Candidates, signal: np.ndarray, rng: np.random.Generator
) -> tuple[Schema, EncodedRows, np.ndarray]:
    """Give as many columns their bins as can be held, and keep the most relevant of those.

    Returns the new schema, the survivors' rows, and what each input of the schema explains.
    """
    plain, n_rows = training.schema.take(candidates.inputs), len(training.rows)
    plainly = _by_column(plain, training.relevance(candidates.inputs, signal).max(axis=0), signal)
    staying = candidates.screen(plainly, most=HELD_CELLS // n_rows // (recipe.PATH_BINS + 1))
    columns = np.unique(plain.column[staying])
    most = np.clip(HELD_CELLS // 4 // len(columns), 64, recipe.STATISTICS_ROWS)
    raw = read(training.data.X, training.rows[sample_rows(n_rows, most, rng)], columns)
    schema = learn_inputs(raw, training.schema_of(columns), recipe.PATH_BINS)
    candidates.recode(schema.column)

    rows = replace(training, schema=schema).encode(candidates.inputs, rng)
    x, basis = rows.x, orthonormal(signal[rows.positions], rows.weights)
    variances = np.einsum("ij,ij->j", x, x) / len(x)
    explained = np.square(x.T @ basis).sum(axis=1) / len(x) / variances.clip(1e-3)
    # The first measure knew every row, and every level of a text column.
    is_partial = (schema.level >= 0) | rows.is_sample
    explained = np.maximum(
        explained, plainly[np.searchsorted(plain.column, schema.column)] * is_partial
    )
    # A column's inputs together get a variance of 1, so that the penalty treats all alike.
    factors = np.bincount(schema.source, variances).clip(0.01)[schema.source] ** -0.5
    x *= factors.astype("f4")
    return schema.scaled(factors), rows.narrowed(candidates.screen(explained)), explained


def _unexplained(training: TrainingSet, required: Schema) -> np.ndarray:
    """The centred targets, less what the required inputs explain of them.

    Without that, columns that only follow a covariate would look the most relevant.
    """
    signal = training.signal
    if not 0 < len(required.column) < min(len(signal) / 2, recipe.MOST_CORRELATED):
        return signal
    x = required.encode(read(training.data.X, training.rows, required.columns))
    roots = np.sqrt(training.weights)[:, None]
    x -= np.average(x, axis=0, weights=training.weights)
    return signal - x @ np.linalg.lstsq(roots * x, roots * signal, rcond=1e-6)[0]


def _by_column(schema: Schema, explained: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """For each input, what its whole column explains. Levels add up, less chance's share."""
    freedom = max(np.linalg.matrix_rank(signal.T @ signal, rtol=1e-8), 1)
    beyond_chance = (explained - freedom / len(signal)) * (schema.level >= 0) * (schema.gain > 0)
    return np.maximum(explained, np.bincount(schema.source, beyond_chance)[schema.source] / freedom)


class _PathNetwork:
    def __init__(
        self, trainer: Trainer, settings: Settings, n_rows: int, rng: np.random.Generator
    ) -> None:
        self._trainer, self._settings, self._n_rows, self._rng = trainer, settings, n_rows, rng
        self._steps = int(np.clip(trainer.steps_for(recipe.PATH_EPOCHS), *recipe.PATH_STEPS))
        self._next_steps = recipe.WARM_UP * self._steps

    def train(self, candidates: Candidates) -> Trained:
        trainer, n_rows, alpha = self._trainer, self._n_rows, self._settings.alpha
        residual = trainer.residual()
        alpha = recipe.ALPHA * residual / np.sqrt(n_rows) if alpha is None else alpha
        # A required group is penalised too, or it would memorise noise and look important.
        groups = RowGroups.of(candidates.group_of_input)
        n_columns = candidates.n_columns  # a column counts as one row, whatever its inputs
        trainer.train(
            np.full(self._next_steps, recipe.PATH_RATE),
            penalties_of(self._settings, alpha, recipe.PATH_DECAY / n_rows),
            groups._replace(weights=np.sqrt(n_columns / n_columns.min(), dtype="f4")),
        )
        self._next_steps = self._steps
        kernel = trainer.network.kernels[0] + 1e-5 * trainer.pull  # which orders the zero rows
        x = trainer.rows.sample(recipe.CORRELATION_ROWS, self._rng)
        return Trained(kernel, None, x, noisiness=min(1.0, residual / recipe.CLASS_RESIDUAL))

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        self._trainer.narrow(staying, kernel)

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
from kfs._encoding.training_set import HELD_CELLS, TrainingSet
from kfs._network.trainer import Trainer, initial_network, penalties_of
from kfs.keras._regularizers import RowGroups


def shrinking_path(
    training: TrainingSet, candidates: Candidates, settings: Settings, rng: np.random.Generator
) -> Iterator[Selection]:
    plain, n_rows = training.schema.take(candidates.inputs), len(training.rows)
    signal = _unexplained(training, plain.take(np.flatnonzero(candidates.required_inputs)))
    explained = _by_column(plain, training.relevance(candidates.inputs, signal).max(axis=0), signal)
    staying = candidates.screen(explained, most=HELD_CELLS // n_rows // (recipe.PATH_BINS + 1))
    plain, explained = plain.take(staying), explained[staying]

    # From here on, a column has several inputs, which together have a variance of 1.
    most = np.clip(HELD_CELLS // 4 // len(plain.columns), 64, recipe.STATISTICS_ROWS)
    raw = read(training.data.X, training.rows[sample_rows(n_rows, most, rng)], plain.columns)
    schema = learn_inputs(raw, training.schema_of(plain.columns), recipe.PATH_BINS)
    candidates.recode(schema.column)
    rows = replace(training, schema=schema).encode(candidates.inputs, rng)
    signal, variances = signal[rows.positions], np.vecdot(rows.x.T, rows.x.T) / len(rows.x)
    by_input = np.square(rows.x.T @ orthonormal(signal, rows.weights)).sum(axis=1) / len(signal)
    explained = explained[np.searchsorted(plain.column, schema.column)] * (
        (schema.level >= 0) | rows.is_sample
    )
    explained = np.maximum(explained, by_input / variances.clip(1e-3))
    factors = np.bincount(schema.source, variances).clip(0.01)[schema.source] ** -0.5
    rows.x[:] *= factors.astype("f4")
    training = replace(training, schema=schema.scaled(factors))

    rows, is_value = (
        rows.narrowed(candidates.screen(explained)),
        value_inputs(schema) | (schema.level == GAP),
    )
    x = rows.sample(recipe.STATISTICS_ROWS, rng)
    rows = rows.narrowed(staying := candidates.drop_copies(x, is_value[candidates.inputs]))
    explained = candidates.largest(explained[candidates.inputs]).clip(max=0.99)
    f_ratios = explained / (1 - explained) + training.data.target.freedom / n_rows
    evidence = Evidence(
        candidates, f_ratios, is_value[candidates.inputs], (rows.x, signal, rows.weights), rng
    )

    hidden = recipe.PATH_HIDDEN if settings.hidden is None else settings.hidden
    widths = (*hidden, training.data.target.n_outputs)
    network = initial_network(len(staying), widths, rng, recipe.FIRST_GAIN)
    trainer = Trainer(training, settings, candidates.inputs, network, rng, rows)
    return eliminate(candidates, _PathNetwork(trainer, settings, len(training.rows), rng), evidence)


def _unexplained(training: TrainingSet, required: Schema) -> np.ndarray:
    """The centred targets, less what the required inputs explain of them.

    Without that, columns that only follow a covariate would look the most relevant.
    """
    signal = training.signal
    if not 0 < len(required.column) < min(len(signal) / 2, recipe.MOST_CORRELATED):
        return signal
    x, roots = (
        required.encode(read(training.data.X, training.rows, required.columns)),
        training.weights[:, None] ** 0.5,
    )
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
        groups = RowGroups.of(candidates.group_of_input, exempt=candidates.required)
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

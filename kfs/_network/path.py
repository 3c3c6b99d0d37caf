"""Choosing columns with the ℓ2,1-2 network."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kfs._core import recipe
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._elimination.candidates import Candidates
from kfs._elimination.evidence import Evidence
from kfs._elimination.path import Trained, by_evidence, eliminate
from kfs._encoding.training_set import TrainingSet
from kfs._network.screening import screened
from kfs._network.trainer import Trainer, initial_network, penalties_of
from kfs.keras._regularizers import RowGroups


def shrinking_path(
    training: TrainingSet, candidates: Candidates, settings: Settings, rng: np.random.Generator
) -> Iterator[Selection]:
    schema, rows, sample, tested, n_tests = screened(training, candidates, rng)
    evidence, inputs = Evidence(candidates, sample, tested, n_tests, rng), candidates.inputs
    yield from by_evidence(candidates, evidence)
    rows = rows.narrowed(np.flatnonzero(np.isin(inputs, candidates.inputs)))
    del sample

    hidden = recipe.PATH_HIDDEN if settings.hidden is None else settings.hidden
    widths = (*hidden, training.data.target.network_width)
    network = initial_network(len(candidates.inputs), widths, rng, recipe.FIRST_GAIN)
    trainer = Trainer(
        replace(training, schema=schema), settings, candidates.inputs, network, rng, rows
    )
    learner = _PathNetwork(trainer, settings, len(training.rows), rng)
    yield from eliminate(candidates, learner, evidence)


class _PathNetwork:
    def __init__(
        self, trainer: Trainer, settings: Settings, n_rows: int, rng: np.random.Generator
    ) -> None:
        self._trainer, self._settings, self._n_rows, self._rng = trainer, settings, n_rows, rng
        self._steps = int(np.clip(trainer.steps_for(recipe.PATH_EPOCHS), *recipe.PATH_STEPS))
        self._next_steps = recipe.WARM_UP * self._steps

    def train(self, candidates: Candidates, weights: np.ndarray) -> Trained:
        trainer, n_rows, alpha = self._trainer, self._n_rows, self._settings.alpha
        residual = trainer.residual()
        alpha = recipe.ALPHA * residual / np.sqrt(n_rows) if alpha is None else alpha
        n_columns = candidates.n_columns  # a column counts as one row, whatever its inputs
        weights = weights * np.sqrt(n_columns / n_columns.min())
        trainer.train(
            np.full(self._next_steps, recipe.PATH_RATE),
            penalties_of(self._settings, alpha * weights.min(), recipe.PATH_DECAY / n_rows),
            # A required group is penalised too, or it would memorise noise and look important.
            RowGroups.of(candidates.group_of_input, weights=weights),
        )
        self._next_steps = self._steps
        kernel = trainer.network.kernels[0] + 1e-5 * trainer.pull  # which orders the zero rows
        x = trainer.rows.sample(recipe.CORRELATION_ROWS, self._rng)
        return Trained(kernel, None, x, noisiness=min(1.0, residual / recipe.CLASS_RESIDUAL))

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        self._trainer.narrow(staying, kernel)

"""Choosing columns with the ℓ2,1-2 network."""

from collections.abc import Iterator

import numpy as np

from kfs._core import recipe
from kfs._core.model import Network
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._elimination.candidates import Candidates
from kfs._elimination.path import Trained, eliminate
from kfs._elimination.saliency import sensitivity
from kfs._encoding.training_set import TrainingSet
from kfs._network.trainer import Trainer, initial_network, input_noise, penalties_of
from kfs.keras._regularizers import RowGroups


def shrinking_path(
    training: TrainingSet, candidates: Candidates, settings: Settings, rng: np.random.Generator
) -> Iterator[Selection]:
    n_rows, target = len(training.rows), training.data.target
    # From 0 at two columns a row, to 1 at 32. The wider the table, the sooner a network fits
    # chance patterns: so it trains less, and each column's own evidence counts for more.
    columns_a_row = candidates.size / n_rows
    wideness = float(np.clip(np.log2(columns_a_row / 2) / 4, 0, 1))
    # With many classes that fades, as the best columns on their own all tell the same few apart.
    freedom = target.freedom
    own_evidence = wideness / freedom

    relevance = np.array(training.relevance(candidates.inputs))
    relevance = relevance[:, candidates.screen(relevance.max(axis=0))]
    rows = training.encode(candidates.inputs, rng)
    staying = candidates.drop_copies(rows.sample(recipe.STATISTICS_ROWS, rng))
    rows, relevance = rows.narrowed(staying), relevance[:, staying]
    explained = candidates.largest(relevance.max(axis=0)).clip(max=0.99)
    f_ratios = explained / (1 - explained) + freedom / n_rows

    network = _first_network(settings, target.n_outputs, relevance[1] > 0, rng)
    trainer = Trainer(training, settings, candidates.inputs, network, rng, rows)
    learner = _PathNetwork(trainer, settings, n_rows, columns_a_row, rng)
    prior = f_ratios ** (recipe.PRIOR_POWER * own_evidence)
    return eliminate(candidates, learner, prior, recipe.SALIENCY_FLOOR * own_evidence**2)


class _PathNetwork:
    def __init__(
        self,
        trainer: Trainer,
        settings: Settings,
        n_rows: int,
        columns_a_row: float,
        rng: np.random.Generator,
    ) -> None:
        self._trainer, self._settings, self._n_rows, self._rng = trainer, settings, n_rows, rng
        self._fading = min(1.0, recipe.PLENTY_OF_ROWS / n_rows)
        fewest = np.clip(recipe.SQUARE_STEPS / np.cbrt(columns_a_row), *recipe.FEWEST_STEPS)
        most = min(recipe.MOST_STEPS[0] / self._fading, recipe.MOST_STEPS[1])
        self._steps = round(np.clip(trainer.steps_for(recipe.PATH_EPOCHS), fewest, most))
        self._next_steps = recipe.WARM_UP * self._steps

    def train(self, candidates: Candidates) -> Trained:
        trainer, n_rows, alpha = self._trainer, self._n_rows, self._settings.alpha
        x, residual = trainer.rows.sample(recipe.STATISTICS_ROWS, self._rng), trainer.residual()
        alpha = recipe.ALPHA * residual / np.sqrt(n_rows) if alpha is None else alpha
        # Noise makes near-copies worth keeping, which they aren't in an almost exact regression.
        noisiness = min(1.0, residual / recipe.CLASS_RESIDUAL)
        trainer.train(
            np.full(self._next_steps, recipe.PATH_RATE),
            penalties_of(self._settings, alpha, recipe.PATH_DECAY / n_rows),
            RowGroups.of(candidates.group_of_input, exempt=candidates.required),
            noisiness * recipe.PATH_NOISE * np.sqrt(self._fading) * input_noise(x, n_rows),
            recipe.SMOOTHING * self._fading,
        )
        network, self._next_steps = trainer.network, self._steps
        kernel = network.kernels[0] + 1e-5 * trainer.pull  # which breaks the tie between zero rows
        return Trained(kernel, sensitivity(network, x[:500]), x, noisiness)

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        self._trainer.narrow(staying, kernel)


def _first_network(
    settings: Settings, n_outputs: int, is_u_shaped: np.ndarray, rng: np.random.Generator
) -> Network:
    hidden = recipe.PATH_HIDDEN if settings.hidden is None else settings.hidden
    network = initial_network(len(is_u_shaped), (*hidden, n_outputs), rng, recipe.FIRST_GAIN)
    norms = np.linalg.norm(network.kernels[0], axis=1)
    gains = np.maximum(1, recipe.HEAD_START * is_u_shaped / norms)
    return network.with_first_kernel(network.kernels[0] * gains[:, None])

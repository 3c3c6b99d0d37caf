"""The default method trains a small network, drops its least useful columns, and goes on.

The network's first kernel W has a row of weights for each input. It is trained on

    loss + α (Σⱼ cⱼ ‖Wⱼ‖ − ‖W‖_F) + weight decay on the later layers

The sum pushes whole rows to zero, and the subtracted norm spares the strong ones (Zheng, 2022). The
weight cⱼ is lower for a column that tells much on its own. One pass gives nested panels of every
size. The steps below are numbered as in docs/methods.md.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kfs._core import recipe
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._elimination.candidates import Candidates
from kfs._elimination.evidence import ColumnTests
from kfs._elimination.path import Trained, by_evidence, eliminate
from kfs._encoding.training_set import EncodedRows, TrainingSet
from kfs._models.runtime import load_tensorflow
from kfs._selection.additive import additive_order
from kfs._selection.method import PENALTY_NAMES, Method, Sizes, all_candidates, places
from kfs._selection.screening import screened


@dataclass(frozen=True)
class ShrinkingPath(Method):
    name = "neural"

    def selections(
        self, training: TrainingSet, settings: Settings, seed: int, sizes: Sizes
    ) -> Iterator[Selection]:
        candidates, rng = all_candidates(training, settings), np.random.default_rng(seed)

        # 1. Screen a wide table. 2. Encode each column as its value and a few ramps.
        # 3. Test each column against itself with its rows shuffled.
        schema, rows, sample, tested, n_tests = screened(training, candidates, rng)
        tests, inputs = ColumnTests(candidates, sample, tested, n_tests, rng), candidates.inputs
        del sample

        # While most candidates are plainly noise, the tests alone remove them.
        yield from by_evidence(candidates, tests)
        rows = rows.narrowed(np.flatnonzero(np.isin(inputs, candidates.inputs)))

        # 4. Train for a stretch. 5. Rank the columns. 6. Remove the weakest, and train on.
        # `eliminate` holds that loop, since `kfs.keras.select` runs it on a user's model.
        network = _PathNetwork(replace(training, schema=schema), candidates, rows, settings, rng)
        yield from eliminate(candidates, network, tests)

    def rankings(self, training: TrainingSet, settings: Settings, seed: int) -> np.ndarray:
        """The path sees interactions, and a boosted additive model sees weak separate effects."""
        additive = additive_order(training, settings.feature_groups, seed)
        own = super().rankings(training, settings, seed)
        return np.vstack([own, places(additive, own.shape[1])])

    def describe(self, settings: Settings) -> str:
        return (
            "Columns were selected by training a neural network with "
            f"{PENALTY_NAMES[settings.penalty]} on its input layer, and removing the weakest "
            "columns step by step. Score tests against shuffled columns weighted each one's "
            "penalty and its saliency, which was combined with its importance in extremely "
            "randomised trees."
        )


class _PathNetwork:
    """This is the network of step 4, which keeps its weights as its inputs are taken away."""

    def __init__(
        self,
        training: TrainingSet,
        candidates: Candidates,
        rows: EncodedRows,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        load_tensorflow()
        from kfs._models.trainer import Trainer, initial_network

        hidden = recipe.PATH_HIDDEN if settings.hidden is None else settings.hidden
        widths = (*hidden, training.data.target.network_width)
        start = initial_network(len(candidates.inputs), widths, rng, recipe.FIRST_GAIN)
        self._trainer = Trainer(training, settings, candidates.inputs, start, rng, rows)
        self._settings, self._n_rows, self._rng = settings, len(training.rows), rng
        self._steps = int(np.clip(self._trainer.steps_for(recipe.PATH_EPOCHS), *recipe.PATH_STEPS))
        self._next_steps = recipe.WARM_UP * self._steps  # the first stretch starts from nothing

    def train(self, candidates: Candidates, weights: np.ndarray) -> Trained:
        from kfs._models.trainer import penalties_of
        from kfs.keras._regularizers import RowGroups

        trainer, n_rows, alpha = self._trainer, self._n_rows, self._settings.alpha
        residual = trainer.residual()
        if alpha is None:
            # By chance, a useless column gets a gradient of about r / √rows, where r is the size
            # of the residuals. A penalty of that strength holds its row at zero.
            alpha = recipe.ALPHA * residual / np.sqrt(n_rows)
        # A column's inputs count as one row. A group of m columns is √m times as long by chance.
        weights = weights * np.sqrt(candidates.n_columns / candidates.n_columns.min())
        trainer.train(
            np.full(self._next_steps, recipe.PATH_RATE),
            # Without decay on the later layers, the network would shrink W and grow those.
            penalties_of(self._settings, alpha * weights.min(), recipe.PATH_DECAY / n_rows),
            # A required group is penalised too, or it would memorise noise and look important.
            RowGroups.of(candidates.group_of_input, weights=weights),
        )
        self._next_steps = self._steps
        # Rows at zero would all tie, so a trace of the gradient that pulls on them orders them.
        kernel = trainer.network.kernels[0] + 1e-5 * trainer.pull
        x = trainer.rows.sample(recipe.CORRELATION_ROWS, self._rng)
        return Trained(kernel, None, x, noisiness=min(1.0, residual / recipe.CLASS_RESIDUAL))

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        self._trainer.narrow(staying, kernel)

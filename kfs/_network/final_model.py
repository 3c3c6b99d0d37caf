"""Training the models that ship: on chosen columns, and without the sparsity penalty."""

import numpy as np

from kfs._core.model import Model
from kfs._core.settings import Settings
from kfs._core.stage import Stage
from kfs._encoding.training_set import Problem
from kfs._network.trainer import Regime, Trainer, falling_rates, initial_network, input_noise

RATE = 2e-2
EPOCHS, FEWEST_STEPS, MOST_STEPS = 40, 900, 20_000
HIDDEN = (256,)
# Few inputs need a second layer to draw a winding boundary, and many rows to pay for it.
NARROW, ROWS_FOR_DEPTH, HIDDEN_WHEN_NARROW = 32, 1000, (128, 64)
NOISE = 0.5
# Weight decay, times 1 / rows. For numbers, it is also times the share of unexplained variance.
CLASS_DECAY, NUMBER_DECAY, SURVIVAL_DECAY = 0.6, 18.0, 20.0
FEW_ROWS = 200  # here, the decay for classes is doubled
# These bound the time that a very wide table takes.
WIDE, HIDDEN_WHEN_WIDE, FEWEST_STEPS_WHEN_WIDE = 1500, (32,), 150
MOST_PRODUCTS = 1.5e11  # in the first layer


def refit(problem: Problem, settings: Settings, inputs: np.ndarray, seed: int) -> Model:
    """Train a new network in full."""
    trainer = _new_trainer(problem, settings, inputs, np.random.default_rng(seed))
    steps = trainer.steps_for(settings.epochs or EPOCHS)
    if settings.epochs is None:
        affordable = MOST_PRODUCTS / (trainer.network.kernels[0].size * trainer.batch_size)
        fewest = FEWEST_STEPS if len(inputs) <= WIDE else FEWEST_STEPS_WHEN_WIDE
        steps = max(fewest, int(min(steps, MOST_STEPS, affordable)))
    _train(trainer, problem, steps)
    return problem.model(inputs, trainer.network)


def polish(problem: Problem, settings: Settings, stage: Stage, seed: int) -> Model:
    """Train briefly, from the path's own network where there is one."""
    rng = np.random.default_rng(seed)
    if stage.network is None:
        trainer, fewest = _new_trainer(problem, settings, stage.inputs, rng), 200
    else:
        trainer = Trainer(problem, settings, stage.inputs, stage.network, rng, stage.block)
        fewest = 80 if len(stage.inputs) < len(problem.rows) else 20
    _train(trainer, problem, int(np.clip(trainer.steps_for(3), fewest, 400)))
    return problem.model(stage.inputs, trainer.network)


def _new_trainer(
    problem: Problem, settings: Settings, inputs: np.ndarray, rng: np.random.Generator
) -> Trainer:
    hidden = settings.hidden
    if hidden is None:
        hidden = HIDDEN if len(inputs) <= WIDE else HIDDEN_WHEN_WIDE
        if len(inputs) <= NARROW and len(problem.rows) >= ROWS_FOR_DEPTH:
            hidden = HIDDEN_WHEN_NARROW
    # Large first weights help to bend around few inputs, and are only noise on many.
    gain = 2.0 if len(inputs) <= 100 else 0.5
    network = initial_network(len(inputs), (*hidden, problem.data.target.n_outputs), rng, gain)
    return Trainer(problem, settings, inputs, network, rng)


def _train(trainer: Trainer, problem: Problem, steps: int) -> None:
    task, n_rows = problem.data.target.task, len(problem.rows)
    rates = falling_rates(RATE / max(1, len(trainer.network.kernels) - 1), steps)
    if task != "regression":
        scale = SURVIVAL_DECAY if task == "survival" else CLASS_DECAY * (1 + FEW_ROWS / n_rows)
        decay = scale / n_rows
        noise = NOISE * input_noise(trainer.block.x, n_rows, falloff=2)
        trainer.train(rates, Regime(decay, decay, noise))
        return
    # Input noise would flatten the fit. A new network's decay starts strong, so that its
    # residuals tell the truth.
    for part in np.array_split(rates, 4 if steps > 400 else 2):
        decay = (0.3 + NUMBER_DECAY * trainer.unexplained()) / n_rows
        trainer.train(part, Regime(decay, decay))

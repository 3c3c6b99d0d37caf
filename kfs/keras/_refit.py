"""Training the models that ship: on chosen columns, and without the sparsity penalty."""

import os
from dataclasses import replace

import numpy as np

from kfs._core.model import Model
from kfs._core.problem import Problem
from kfs._core.settings import Settings
from kfs._core.stage import Stage
from kfs.keras._trainer import Regime, Trainer, falling_rates, initial_network

T = eval(os.environ.get("T", "{}"))
RATE = 2e-2
EPOCHS, FEWEST_STEPS, MOST_STEPS = 40, 600, 20_000
MOST_PRODUCTS = 1.5e11  # in the first layer, so that a very wide table ends too
WIDE = 2000  # inputs
NOISE = 0.55
# Weight decay, times 1 / rows. For numbers, it is also times the share of unexplained variance.
CLASS_DECAY, NUMBER_DECAY, SURVIVAL_DECAY = 1.0, 18.0, 20.0


def refit(problem: Problem, settings: Settings, inputs: np.ndarray, seed: int) -> Model:
    """Train a new network in full."""
    trainer = _new_trainer(problem, settings, inputs, np.random.default_rng(seed))
    steps = trainer.steps_for(settings.epochs or T.get("epochs", EPOCHS))
    if settings.epochs is None:
        affordable = MOST_PRODUCTS / (trainer.network.kernels[0].size * trainer.batch_size)
        fewest = T.get("least", FEWEST_STEPS) if len(inputs) <= WIDE else FEWEST_STEPS // 4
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
        fewest = 80
    _train(trainer, problem, int(np.clip(trainer.steps_for(3), fewest, 400)))
    return problem.model(stage.inputs, trainer.network)


def _new_trainer(
    problem: Problem, settings: Settings, inputs: np.ndarray, rng: np.random.Generator
) -> Trainer:
    hidden = settings.hidden or T.get("hidden", (256 if len(inputs) <= WIDE else 32,))
    widths = (*hidden, problem.data.target.n_outputs)
    gain = 2.0 if len(inputs) <= 100 else 0.5
    network = initial_network(len(inputs), widths, rng, first_gain=gain)
    if T.get("bias"):
        network.biases[0][:] = T["bias"] * rng.standard_normal(hidden[0])
    return Trainer(problem, settings, inputs, network, rng)


def _train(trainer: Trainer, problem: Problem, steps: int) -> None:
    task, n_rows = problem.data.target.task, len(problem.rows)
    rates = falling_rates(T.get("rate", RATE), steps)
    if T.get("smooth"):
        y = trainer.block.y
        trainer.block = replace(
            trainer.block, y=(y * (1 - T["smooth"]) + T["smooth"] / y.shape[1]).astype("f4")
        )
    if T.get("mix"):
        b = trainer.block
        rng = np.random.default_rng(0)
        N = max(20000, 3 * n_rows)
        i, j = rng.integers(n_rows, size=(2, N))
        l = rng.beta(T["mix"], T["mix"], (N, 1)).astype("f4")
        trainer.block = replace(
            b,
            x=l * b.x[i] + (1 - l) * b.x[j],
            y=l * b.y[i] + (1 - l) * b.y[j],
            weights=b.weights[i],
        )
    x, y = trainer.block.x[:2000], trainer.block.y[:2000]
    if task == "regression":
        # Noise would flatten the fit. Decay starts strong, so that the residuals tell the truth.
        unexplained = 1.0
        for part in np.array_split(rates, 4):
            decay = (0.3 + NUMBER_DECAY * unexplained) / n_rows
            trainer.train(part, Regime(decay, decay))
            unexplained = min(1.0, float(np.mean((trainer.network(x) - y) ** 2)))
        return
    decay = (SURVIVAL_DECAY if task == "survival" else T.get("decay", CLASS_DECAY)) / n_rows
    # Like a kernel's bandwidth, it falls with the rows, and faster in few dimensions.
    noise = T.get("noise", NOISE) * n_rows ** (-2 / (x.shape[1] + 4)) * typical_deviation(x)
    trainer.train(rates, Regime(decay, decay, noise))


def typical_deviation(x: np.ndarray) -> np.ndarray:
    """1 for a normal column, and far less for one that is mostly zeros, which noise would drown."""
    x = x[:: len(x) // 300 + 1]
    return np.abs(x - np.median(x, axis=0)).mean(axis=0) * np.sqrt(np.pi / 2)

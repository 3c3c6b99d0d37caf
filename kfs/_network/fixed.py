"""The thesis's method: train once at a fixed strength, and let the penalty decide what stays."""

from dataclasses import replace

import numpy as np

from kfs._core.model import Network, SelectionPath
from kfs._core.settings import Settings
from kfs._core.stage import Stage
from kfs._elimination.candidates import Pool
from kfs._encoding.training_set import Problem
from kfs._network.trainer import Regime, Trainer, falling_rates, initial_network

HIDDEN = (120,)
BATCH_SIZE = 32
EPOCHS, FEWEST_STEPS, MOST_STEPS = 100, 2000, 12_000
ADAM_RATE = 3e-3
ROW_THRESHOLD = 1e-4  # the thesis counts a row as zero when its norm over its length is less


def train_at_fixed_strength(problem: Problem, settings: Settings, seed: int) -> SelectionPath:
    """Minimise  loss + α (penalty(W¹) + ½ Σ_{l≥2} ‖Wˡ‖²),  or with the penalty on every layer."""
    rng, pool = np.random.default_rng(seed), Pool(problem, settings)
    settings = replace(settings, batch_size=settings.batch_size or BATCH_SIZE)
    widths = (*(settings.hidden or HIDDEN), problem.data.target.n_outputs)
    network = initial_network(len(pool.inputs), widths, rng)
    trainer = Trainer(problem, settings, pool.inputs, network, rng)
    steps = trainer.steps_for(settings.epochs or EPOCHS)
    if settings.epochs is None:
        steps = int(np.clip(steps, FEWEST_STEPS, MOST_STEPS))
    regime = Regime.penalized(settings, pool, settings.alpha or 0.0, decay=settings.alpha or 0.0)
    trainer.train(falling_rates(ADAM_RATE, steps), regime)

    trained = trainer.network
    unpruned = problem.model(pool.inputs, trained)
    # Proximal steps make exact zeros. Subgradient steps only hover around them.
    threshold = ROW_THRESHOLD if settings.optimizer == "sgd" else 0.0
    first = trained.kernels[0]
    squares = np.bincount(pool.unit_of_input, np.square(first).sum(axis=1))
    alive = (np.sqrt(squares) > threshold * first.shape[1]) | pool.required
    alive[np.argmax(squares)] = True  # a model needs an input, even where ℓ2,1 left none
    pruned = trained.with_first_kernel(first[pool.retain(alive)])
    if settings.penalize_hidden:
        pruned = _zero_hidden_rows(pruned, threshold).without_dead_units()
    stage = Stage.of(pool, np.linalg.norm(pruned.kernels[0], axis=1))
    return SelectionPath(stage.panel(problem.model(pool.inputs, pruned)), unpruned=unpruned)


def _zero_hidden_rows(network: Network, threshold: float) -> Network:
    hidden = [
        kernel * (np.linalg.norm(kernel, axis=1, keepdims=True) > threshold * kernel.shape[1])
        for kernel in network.kernels[1:]
    ]
    return replace(network, kernels=(network.kernels[0], *hidden))

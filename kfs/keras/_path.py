"""The shrinking path: train a little, remove the weakest columns, and go on from there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kfs._core.pool import Pool
from kfs._core.problem import Problem
from kfs._core.saliency import MOST_CORRELATED, Saliency
from kfs._core.settings import Settings
from kfs._core.stage import Stage
from kfs.keras._trainer import Regime, Trainer, initial_network

STATISTICS_ROWS = 3000


def shrinking_path(problem: Problem, settings: Settings, seed: int) -> Iterator[Stage]:
    """Yield ever smaller panels. The caller stops once it has the sizes that it needs."""
    recipe, rng = settings.recipe, np.random.default_rng(seed)
    pool = Pool(problem, settings)
    pool.screen(recipe.screen)
    block = problem.block(pool.inputs, rng)
    block = block.narrowed(pool.drop_copies(block.sample(STATISTICS_ROWS, rng)))
    widths = (*(settings.hidden or recipe.hidden), problem.data.target.n_outputs)
    network = initial_network(len(pool.inputs), widths, rng, first_gain=0.3)
    trainer = Trainer(problem, settings, pool.inputs, network, rng, block)
    alpha = recipe.alpha / np.sqrt(len(problem.rows)) if settings.alpha is None else settings.alpha
    steps = 2 * recipe.steps
    while True:
        x = trainer.block.sample(STATISTICS_ROWS, rng)
        noise = recipe.noise * np.abs(x - np.median(x[:301], axis=0)).mean(axis=0) / 0.8
        regime = replace(Regime.penalized(settings, pool, alpha, recipe.decay), noise=noise)
        trainer.train(np.full(steps, recipe.rate), regime)
        network, steps = trainer.network, recipe.steps
        norms = np.linalg.norm(network.kernels[0], axis=1)
        yield Stage.of(pool, norms, network, trainer.block)
        if not pool.can_shrink:
            return
        correlated = recipe.correlated_removal and len(pool.inputs) <= MOST_CORRELATED
        covariance = np.cov(x, rowvar=False, bias=True) if correlated else None
        saliency = Saliency(network.kernels[0], pool.unit_of_input, covariance)
        trainer.narrow(pool.shrink(saliency), saliency.kernel)

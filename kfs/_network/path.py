"""The shrinking path: train a little, remove the weakest columns, and go on from there."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kfs._core.model import Network
from kfs._core.settings import Settings
from kfs._core.stage import Stage
from kfs._elimination.candidates import Pool
from kfs._elimination.saliency import Saliency
from kfs._encoding.training_set import Problem
from kfs._network.trainer import Regime, Trainer, initial_network, input_noise

STATISTICS_ROWS = 3000
WARM_UP = 3  # the first stretch of training is this many times as long as the others
CLASS_RESIDUAL = 1 / 3  # typical of probabilities
LEAST_RIDGE = 0.01


def shrinking_path(problem: Problem, settings: Settings, seed: int) -> Iterator[Stage]:
    """Yield ever smaller panels. The caller stops once it has the sizes that it needs."""
    recipe, rng, n_rows = settings.recipe, np.random.default_rng(seed), len(problem.rows)
    target, pool = problem.data.target, Pool(problem, settings)
    # From 0 at two columns a row, to 1 at 32. The wider the table, the sooner a network fits
    # chance patterns: so it trains less, and each column's own evidence counts for more.
    columns_a_row = pool.size / n_rows
    wideness = float(np.clip(np.log2(columns_a_row / 2) / 4, 0, 1))
    # With many classes that fades, as the best columns on their own all tell the same few apart.
    freedom = target.n_outputs - (target.task == "classification")
    own_evidence = wideness / freedom

    pool.screen(recipe.screen)
    block = problem.block(pool.inputs, rng)
    block = block.narrowed(pool.drop_copies(block.sample(STATISTICS_ROWS, rng)))
    straight, bent = problem.relevance(pool.inputs)
    explained = pool.largest(np.maximum(straight, bent)).clip(max=0.99)
    f_ratios = np.ones(len(settings.units.names))
    f_ratios[pool.members] = explained / (1 - explained) + freedom / n_rows

    network = _first_network(settings, target.n_outputs, bent > 0, rng)
    trainer = Trainer(problem, settings, pool.inputs, network, rng, block)
    fewest = np.clip(recipe.square_steps * np.cbrt(1 / columns_a_row), *recipe.fewest_steps)
    scarcity = min(1.0, recipe.plenty / n_rows)
    most = min(recipe.most_steps[0] / scarcity, recipe.most_steps[1])
    steps = round(np.clip(trainer.steps_for(recipe.epochs), fewest, most))
    rates = np.full(WARM_UP * steps, recipe.rate)
    smoothing = recipe.smoothing * scarcity if target.task == "classification" else 0.0
    while True:
        x = trainer.block.sample(STATISTICS_ROWS, rng)
        residual = _residual(problem, trainer)
        # About the gradient that a useless column gets by chance.
        alpha = recipe.alpha * residual / np.sqrt(n_rows)
        alpha = alpha if settings.alpha is None else settings.alpha
        # Noise makes near-copies worth keeping, which they aren't in an almost exact regression.
        blur = min(1.0, residual / CLASS_RESIDUAL)
        regime = Regime.penalized(settings, pool, alpha, recipe.decay / n_rows)
        noise = blur * recipe.noise * np.sqrt(scarcity) * input_noise(x, n_rows)
        trainer.train(rates, replace(regime, noise=noise, smoothing=smoothing))
        network, rates = trainer.network, rates[:steps]
        saliency = Saliency(
            network.kernels[0] + 1e-6 * trainer.pull,  # which breaks the tie between zero rows
            pool.unit_of_input,
            np.atleast_2d(np.cov(x.T, bias=True)) if x.shape[1] <= recipe.most_correlated else None,
            network.sensitivity(x[:500]) if recipe.weigh_by_sensitivity else None,
            prior=f_ratios[pool.members] ** (recipe.prior * own_evidence),
            doubt=recipe.doubt * own_evidence**2,
            ridge=max(blur**2 * recipe.ridge, LEAST_RIDGE),
        )
        yield Stage.of(pool, saliency.strengths(), network, trainer.block)
        if not pool.can_shrink:
            return
        trainer.narrow(pool.shrink(saliency), saliency.kernel)


def _first_network(
    settings: Settings, n_outputs: int, is_u_shaped: np.ndarray, rng: np.random.Generator
) -> Network:
    hidden = settings.recipe.hidden if settings.hidden is None else settings.hidden
    network = initial_network(len(is_u_shaped), (*hidden, n_outputs), rng, first_gain=0.3)
    # A U-shaped effect has no gradient at small weights, so it would be removed unseen.
    norms = np.linalg.norm(network.kernels[0], axis=1)
    gains = np.maximum(1, settings.recipe.head_start * is_u_shaped / norms)
    return network.with_first_kernel(network.kernels[0] * gains[:, None])


def _residual(problem: Problem, trainer: Trainer) -> float:
    """The typical size of the gradient that one row sends back."""
    task = problem.data.target.task
    if task == "regression":
        return float(np.sqrt(trainer.unexplained()))
    return 1.0 if task == "survival" else CLASS_RESIDUAL

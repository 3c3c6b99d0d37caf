"""Train once at a fixed strength, as the thesis does, and let the penalty decide what stays."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from kfs._core import recipe
from kfs._core.matrix import read, sample_rows
from kfs._core.model import Model, Network, Panel
from kfs._core.settings import Settings
from kfs._elimination.candidates import Candidates
from kfs._elimination.pruning import Connection, Pruned, drop_dead_units
from kfs._encoding.training_set import TrainingSet
from kfs._models.linear_model import with_fallback
from kfs._models.trainer import Trainer, falling_rates, initial_network, penalties_of
from kfs.keras._regularizers import RowGroups


def train_at_fixed_strength(
    training: TrainingSet, candidates: Candidates, settings: Settings, rng: np.random.Generator
) -> tuple[Panel, Model]:
    """Minimise  loss + α (penalty(W¹) + ½ Σ_{l≥2} ‖Wˡ‖²),  or with the penalty on every layer.

    Returns the pruned model with its columns, and the model before pruning.
    """
    settings = replace(settings, batch_size=settings.batch_size or recipe.THESIS_BATCH_SIZE)
    widths = (*(settings.hidden or recipe.THESIS_HIDDEN), training.data.target.network_width)
    network = initial_network(len(candidates.inputs), widths, rng)
    rows = training.encode(candidates.inputs, rng)
    order = candidates.sort_by_content(rows.x)
    trainer = Trainer(training, settings, candidates.inputs, network, rng, rows.narrowed(order))
    steps = trainer.steps_for(settings.epochs or recipe.THESIS_EPOCHS)
    steps = steps if settings.epochs else int(np.clip(steps, *recipe.THESIS_STEPS))
    alpha = settings.alpha or 0.0
    trainer.train(
        falling_rates(recipe.THESIS_ADAM_RATE, steps),
        penalties_of(settings, alpha, decay=alpha),
        RowGroups.of(candidates.group_of_input, exempt=candidates.required),
    )
    candidates.reorder(back := np.argsort(order))
    network = trainer.network.with_first_kernel(trainer.network.kernels[0][back])
    group_of_input = candidates.group_of_input
    unpruned = training.model(training.schema.take(candidates.inputs), network)

    # Proximal steps make exact zeros. Subgradient steps only hover around them.
    threshold = recipe.THESIS_ROW_THRESHOLD if settings.optimizer == "sgd" else 0.0
    first, *later = layers = list(map(Pruned, network.kernels, network.biases))
    norms = np.sqrt(np.bincount(group_of_input, np.square(first.kernel).sum(axis=1)))
    alive = (norms > threshold * len(first.bias)) | candidates.required
    alive[np.argmax(norms)] = True  # a model needs an input, even where ℓ2,1 left none
    first.rows = alive[group_of_input]
    rows = rows.narrowed(candidates.retain(alive))
    if settings.penalize_hidden:
        for layer in later:
            layer.kernel[np.linalg.norm(layer.kernel, axis=1) <= threshold * len(layer.bias)] = 0
        drop_dead_units([Connection(a, lambda sums: sums.clip(0), b) for a, b in pairwise(layers)])
    compact = Network(*zip(*(layer.weights for layer in layers), strict=True))
    selection = candidates.selection(_effects(compact, rows.sample(200, rng)))
    model = training.model(training.schema.take(candidates.inputs), compact)
    sample = training.take(sample_rows(len(training.rows), recipe.STATISTICS_ROWS, rng))
    raw = read(training.data.X, sample.rows, model.columns)
    return selection.with_model(with_fallback(model, sample, raw, settings)), unpruned


def _effects(network: Network, x: np.ndarray) -> np.ndarray:
    """Return how far the outputs move when each input is replaced by its mean.

    Row norms would flatter a kept column: no penalty stops it from memorising noise, with large
    weights that mostly cancel.
    """
    first = network.kernels[0]
    sums = x @ first
    rest = network.with_first_kernel(np.eye(first.shape[1]))
    outputs = rest(sums)
    moves = (
        outputs - rest(sums - np.outer(values, row)) for values, row in zip(x.T, first, strict=True)
    )
    return np.array([np.sqrt(np.mean(np.square(move))) for move in moves])

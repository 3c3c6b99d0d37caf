"""The final model's networks. Each leaves out one fold of the training rows."""

import numpy as np

from kfs._core import recipe
from kfs._core.model import Network
from kfs._core.settings import Settings
from kfs._encoding.training_set import TrainingSet
from kfs._network.trainer import Trainer, falling_rates, initial_network
from kfs.keras import Frobenius


def train_ensemble(
    training: TrainingSet,
    folds: np.ndarray,
    x: np.ndarray,
    folds_of_x: np.ndarray,
    luck: float,
    settings: Settings,
    rng: np.random.Generator,
    brief: bool,
) -> tuple[Network, np.ndarray]:
    """Return the members' mean as one network, and their held-out outputs for the rows `x`.

    Both are centred. A row that no member left out has NaN.
    """
    target, n_rows, n_folds = training.data.target, len(training.rows), folds.max() + 1
    n_columns, n_inputs = len(training.schema.columns), x.shape[1]
    # Just enough members to hold out the rows that stacking needs. They share width and steps.
    count = int(np.clip(np.ceil(recipe.HELD_ROWS * n_folds / n_rows - 0.25), 1, n_folds))
    width, fewest = max(recipe.FINAL_WIDTH // count, recipe.LEAST_WIDTH), recipe.FINAL_STEPS[0]
    if n_columns > recipe.WIDE:
        width, fewest = recipe.WIDTH_WHEN_WIDE, recipe.STEPS_WHEN_WIDE
    widths = (*((width,) if settings.hidden is None else settings.hidden), target.network_width)
    epoch = n_rows / min(settings.batch_size or recipe.BATCH_SIZE, n_rows)
    affordable = recipe.MOST_PRODUCTS / (recipe.BATCH_SIZE * n_inputs * widths[0])
    steps = max(fewest, min(recipe.FINAL_EPOCHS * epoch, recipe.FINAL_STEPS[1], affordable)) / count
    if brief:
        count, steps = 1, np.clip(3 * epoch, *recipe.BRIEF_STEPS)
    elif settings.epochs:
        steps = settings.epochs * epoch
    rate = recipe.FINAL_RATE * min(1, np.sqrt(recipe.RATE_STEPS / steps)) / max(1, len(widths) - 1)
    rates, decay = falling_rates(rate, int(np.ceil(steps))), Frobenius(target.weight_decay(n_rows))
    some = x[:: len(x) // 1000 + 1]
    noise = (
        0.0 if target.is_least_squares else _noise(some, n_rows, n_columns, luck / target.freedom)
    )

    def trained(rows: np.ndarray) -> Network:
        start = initial_network(n_inputs, widths, rng)
        trainer = Trainer(
            training.take(np.flatnonzero(rows)), settings, np.arange(n_inputs), start, rng
        )
        trainer.train(rates, [decay, decay], noise=noise)
        level = trainer.network(some).mean(axis=0)
        if target.activation != "linear":
            level = target.constant_output(training.targets.y, training.weights)
        return trainer.network.rescaled(1.0, -level)

    members, held_out = [], np.full((len(x), target.network_width), np.nan)
    for fold in range(count):
        members.append(trained((folds != fold) | (n_folds == 1)))
        held_out[folds_of_x == fold] = members[-1](x[folds_of_x == fold])
    if target.activation == "softmax":  # which ignores a row's mean
        held_out -= held_out.mean(axis=1, keepdims=True)
    if settings.hidden is not None:  # the sizes that the user gave are those that ship
        return members[0] if brief else trained(folds >= 0), held_out
    firsts, lasts = zip(*(member.kernels for member in members), strict=True)
    hidden_biases, last_biases = zip(*(member.biases for member in members), strict=True)
    kernels = (np.hstack(firsts), np.vstack(lasts) / count)
    return Network(kernels, (np.hstack(hidden_biases), np.mean(last_biases, axis=0))), held_out


def _noise(x: np.ndarray, n_rows: int, n_columns: int, luck: float) -> np.ndarray:
    """A scale for the noise on each input.

    Like a kernel's bandwidth, it falls with the rows, and faster in few dimensions. It grows with
    the luck in choosing the columns, and is small for an input that is mostly zeros.
    """
    spread = np.minimum(1.25 * np.abs(x - np.median(x, axis=0)).mean(axis=0), x.std(axis=0))
    bandwidth = np.sqrt(x.shape[1] / n_columns) * n_rows ** (-2 / (n_columns + 4))
    return spread * np.hypot(recipe.FINAL_NOISE * bandwidth, recipe.OPTIMISM_NOISE * np.sqrt(luck))

"""Train the final model's networks. Each leaves out one fold of the training rows.

The members of an ensemble, and the ensembles of several panels, train as one batch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kfs._core import recipe
from kfs._core.model import Network
from kfs._core.order import content_order
from kfs._core.settings import Settings
from kfs._encoding.training_set import EncodedRows, TrainingSet
from kfs._models.trainer import Members, Trainer, falling_rates, initial_network
from kfs.keras import Frobenius

BATCHED_WEIGHTS = 40_000  # a larger batch of models leaves the processor's cache, and is slower


class Lesson(NamedTuple):
    """Hold what one ensemble learns."""

    inputs: np.ndarray  # of the training set's schema
    y: np.ndarray  # for every training row
    optimism: float = 0.0  # from choosing its columns


class _Member(NamedTuple):
    lesson: Lesson
    noise: np.ndarray  # on each input of the schema
    fold: int  # the one that it leaves out


def train_ensembles(
    training: TrainingSet,
    lessons: Sequence[Lesson],
    folds: np.ndarray,
    x: np.ndarray,
    folds_of_x: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
    quick: bool = False,
) -> list[tuple[Network, np.ndarray]]:
    """Return, for each lesson, the members' mean as one network, and their held-out outputs for
    `x`.

    `x` has the inputs of all the training rows, or of a sample. Network and outputs are centred.
    A row that no member left out has NaN.
    """
    target, some = training.data.target, x[:: len(x) // 1000 + 1]
    count, widths, rates = _schedule(training, folds.max() + 1, settings, quick)
    ships_alone = settings.hidden is not None and not quick  # in the sizes that the user gave
    left_out = [*range(count), *[-1] * ships_alone]
    members = [
        _Member(lesson, noise, fold)
        for lesson, noise in zip(lessons, _noises(training, some, lessons), strict=True)
        for fold in left_out
    ]
    order = content_order(x, training.schema.column)
    networks = (
        network
        for batch in _batches(members, widths[0])
        for network in _trained(training, batch, order, folds, x, widths, rates, settings, rng)
    )

    def centred(network: Network, lesson: Lesson) -> Network:
        if target.activation == "linear":
            return network.rescaled(1.0, -network(some[:, lesson.inputs]).mean(axis=0))
        return network.rescaled(1.0, -target.constant_output(lesson.y, training.weights))

    ensembles = []
    for lesson in lessons:
        own = [centred(next(networks), lesson) for _ in left_out]
        held_out = np.full((len(x), target.network_width), np.nan)
        for fold, network in enumerate(own[:count]):
            held_out[folds_of_x == fold] = network(x[folds_of_x == fold][:, lesson.inputs])
        if target.activation == "softmax" and not target.link:  # which ignores a row's mean
            held_out -= held_out.mean(axis=1, keepdims=True)
        ensembles.append((own[-1] if ships_alone or quick else _mean(own), held_out))
    return ensembles


def _schedule(
    training: TrainingSet, n_folds: int, settings: Settings, quick: bool
) -> tuple[int, tuple[int, ...], np.ndarray]:
    """Return how many members leave a fold out, their layers' widths, and the rate of each step."""
    n_rows, schema = len(training.rows), training.schema
    # Just enough members to hold out the rows that stacking needs. They share width and steps.
    share = max(recipe.HELD_ROWS / n_rows, recipe.HELD_GROUPS / training.n_groups)
    count = int(np.clip(np.ceil(share * n_folds - 0.25), 1, n_folds))
    width, fewest = max(recipe.FINAL_WIDTH // count, recipe.LEAST_WIDTH), recipe.FINAL_STEPS[0]
    width //= 1 + quick
    if len(schema.columns) > recipe.WIDE:
        width, fewest = recipe.WIDTH_WHEN_WIDE, recipe.STEPS_WHEN_WIDE
    hidden = (width,) if settings.hidden is None else settings.hidden
    widths = (*hidden, training.data.target.network_width)
    epoch = n_rows / min(settings.batch_size or recipe.BATCH_SIZE, n_rows)
    affordable = recipe.MOST_PRODUCTS / (recipe.BATCH_SIZE * len(schema.column) * widths[0])
    steps = max(fewest, min(recipe.FINAL_EPOCHS * epoch, recipe.FINAL_STEPS[1], affordable)) / count
    if quick:
        count, steps = 1, np.clip(3 * epoch, *recipe.BRIEF_STEPS)
    elif settings.epochs:
        steps = settings.epochs * epoch
    rate = recipe.FINAL_RATE * min(1, np.sqrt(recipe.RATE_STEPS / steps)) / max(1, len(hidden))
    return count, widths, falling_rates(rate, int(np.ceil(steps)))


def _noises(training: TrainingSet, x: np.ndarray, lessons: Sequence[Lesson]) -> np.ndarray:
    """Return, for each lesson, a scale for the noise on each input.

    Like a kernel's bandwidth, it falls with the rows, and faster in few dimensions. It grows with
    the optimism from choosing the columns, and is small for an input that is mostly zeros.
    """
    target, scales = training.data.target, np.zeros((len(lessons), 1))
    if target.is_least_squares:
        return scales * np.zeros(x.shape[1])
    for scale, (inputs, _, optimism) in zip(scales, lessons, strict=True):
        n_columns = len(np.unique(training.schema.column[inputs]))
        bandwidth = np.sqrt(len(inputs) / n_columns) * len(training.rows) ** (-2 / (n_columns + 4))
        chance = recipe.OPTIMISM_NOISE * np.sqrt(optimism / target.freedom)
        scale += np.hypot(recipe.FINAL_NOISE * bandwidth, chance)
    return scales * np.minimum(1.25 * np.abs(x - np.median(x, axis=0)).mean(axis=0), x.std(axis=0))


def _batches(members: Sequence[_Member], width: int) -> Iterator[Sequence[_Member]]:
    """The first of a batch is taken to have the most inputs, and the others are padded."""
    while members:
        room = max(BATCHED_WEIGHTS // (width * len(members[0].lesson.inputs)), 1)
        yield members[:room]
        members = members[room:]


def _trained(
    training: TrainingSet,
    batch: Sequence[_Member],
    order: np.ndarray,
    folds: np.ndarray,
    x: np.ndarray,
    widths: tuple[int, ...],
    rates: np.ndarray,
    settings: Settings,
    rng: np.random.Generator,
) -> Iterator[Network]:
    """Inputs train in `order`, so that the table's layout doesn't decide their random draws."""
    reads = np.array([np.isin(order, member.lesson.inputs) for member in batch])
    inputs, reads = order[reads.any(axis=0)], reads[:, reads.any(axis=0)]
    starts = [initial_network(int(mask.sum()), widths, rng) for mask in reads]
    first = np.zeros((*reads.shape, widths[0]), "f4")
    first[reads] = np.concatenate([start.kernels[0] for start in starts])
    later = map(np.stack, zip(*(start.kernels[1:] for start in starts), strict=True))
    biases = tuple(np.zeros((len(batch), 1, width), "f4") for width in widths)

    y, n_rows = np.stack([member.lesson.y for member in batch]), len(folds)
    sees = np.array([(folds != member.fold) | (not folds.any()) for member in batch])
    rows = EncodedRows(x[:, inputs], y[0], training.weights, np.arange(n_rows), is_sample=False)
    trainer = Trainer(
        training,
        settings,
        inputs,
        Network((first, *later), biases),
        rng,
        rows if len(x) == n_rows else None,
        Members(y, sees, reads),
    )
    decay = Frobenius(training.data.target.weight_decay(n_rows))
    trainer.train(rates, [decay, decay], noise=np.array([each.noise[inputs] for each in batch]))
    found = trainer.network
    for at, mask in enumerate(reads):
        network = Network(
            tuple(kernel[at] for kernel in found.kernels), tuple(b[at, 0] for b in found.biases)
        )
        yield network.narrowed(np.flatnonzero(mask)[np.argsort(inputs[mask])])


def _mean(members: Sequence[Network]) -> Network:
    """Return networks with one hidden layer, side by side."""
    firsts, lasts = zip(*(member.kernels for member in members), strict=True)
    hidden_biases, last_biases = zip(*(member.biases for member in members), strict=True)
    kernels = (np.hstack(firsts), np.vstack(lasts) / len(members))
    return Network(kernels, (np.hstack(hidden_biases), np.mean(last_biases, axis=0)))

"""Hold a network in training, with the rows that it learns from."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from kfs._core import recipe
from kfs._core.errors import InputError
from kfs._core.model import Network
from kfs._core.settings import Settings
from kfs._encoding.training_set import EncodedRows, TrainingSet
from kfs._models.loop import Rows, Signature, State, Steps, run_steps
from kfs.keras._regularizers import L21, Frobenius, L21m2, Penalty, RowGroups
from kfs.keras._update_rule import Moments

MOST_STEPS_A_CALL = 2000  # a call can't be interrupted
EPOCHS_A_SAMPLE = 4  # drawing a sample of a streamed table costs a pass over its file
NOISE_OFFSETS = 2**16
ALIGNMENT = 16  # TensorFlow slices without a copy at multiples of this many floats

_PENALTIES = {"frobenius": Frobenius, "l21": L21, "l21m2": L21m2}


class Members(NamedTuple):
    """Hold what sets the networks of one batch apart. In each, a first axis of 1 serves
    them all.
    """

    y: np.ndarray  # models × training rows × targets
    sees: np.ndarray  # models × training rows
    reads: np.ndarray  # models × inputs. The other rows of the first kernel must start at zero


class Trainer:
    """It feeds the compiled loop, and carries the optimizer's state from call to call.

    With `members`, the network's arrays have a leading axis of models, and its biases are rows.
    """

    def __init__(
        self,
        training: TrainingSet,
        settings: Settings,
        inputs: np.ndarray,
        network: Network,
        rng: np.random.Generator,
        rows: EncodedRows | None = None,
        members: Members | None = None,
    ) -> None:
        self._training, self._optimizer, self._rng = training, settings.optimizer, rng
        self._inputs, self.rows = inputs, rows or training.encode(inputs, rng)
        self.batch_size = min(settings.batch_size or recipe.BATCH_SIZE, len(self.rows.x))
        layers = zip(network.kernels, network.biases, strict=True)
        weights = tuple(np.atleast_2d(array).astype("f4") for layer in layers for array in layer)
        squares = np.zeros((len(weights), len(weights[0]), 1, 1) if members else len(weights), "f4")
        means = tuple(np.zeros_like(array) for array in weights)
        self._state = State(weights, Moments(means, squares, np.float32(0)))
        self._members, self._steps_on_rows = members, 0

    @property
    def network(self) -> Network:
        weights = self._state.weights
        biases = weights[1::2] if self._members else tuple(row[0] for row in weights[1::2])
        return Network(weights[::2], biases)

    @property
    def pull(self) -> np.ndarray:
        """Return the direction in which the loss has lately pulled the first kernel."""
        return -np.asarray(self._state.moments.means[0])

    def residual(self) -> float:
        """Return the typical size of the gradient that one row sends back."""
        x, y = (values[:: len(values) // 1000 + 1] for values in (self.rows.x, self.rows.y))
        return self._training.data.target.residual(y, lambda: self.network(x))

    def steps_for(self, epochs: float) -> int:
        return int(np.ceil(epochs * len(self._training.rows) / self.batch_size))

    def train(
        self,
        rates: np.ndarray,
        penalties: Sequence[Penalty | None],
        groups: RowGroups | None = None,
        noise: np.ndarray | float = 0.0,
    ) -> None:
        """Take one step for each of Adam's learning rates. Plain SGD has its own.

        `penalties` are those of the first kernel, whose rows come in `groups`, and of each later
        one. `noise` is the standard deviation added to each input, or to each member's.
        """
        by_kernel = [penalties[min(depth, 1)] for depth in range(len(self._state.weights) // 2)]
        signature = Signature(
            type(self._training.data.target),
            self._state.weights[-1].shape[-1],
            tuple(type(penalty) if penalty else None for penalty in by_kernel),
            self._optimizer,
            bool(np.any(noise)),
            self._members is not None,
        )
        alphas = np.array([penalty.alpha if penalty else 0 for penalty in by_kernel], "f4")
        groups, rows = groups or RowGroups.of(np.arange(len(self._inputs))), None
        while len(rates):
            if self._steps_left_on_rows() <= 0:
                self.rows, rows = self._training.encode(self._inputs, self._rng), None
                self._steps_on_rows = 0
            rows = rows or self._tensors(noise)
            now, rates = np.split(rates, [self._steps_left_on_rows()])
            self._state = run_steps(signature, self._state, rows, self._steps(now), alphas, groups)
            self._steps_on_rows += len(now)
        self._state = self._state._replace(weights=tuple(map(np.asarray, self._state.weights)))
        if not all(np.isfinite(weight).all() for weight in self._state.weights):
            fix = "Use --optimizer adam, or" if self._optimizer == "sgd" else "Use"
            raise InputError(f"Training with {self._optimizer} diverged. {fix} a smaller alpha.")

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        """Keep only these inputs, and go on from their rows of `kernel`."""
        weights, moments = self._state
        self._state = State(
            (kernel[staying].astype("f4"), *weights[1:]),
            moments._replace(means=(np.asarray(moments.means[0])[staying], *moments.means[1:])),
        )
        self._inputs, self.rows = self._inputs[staying], self.rows.narrowed(staying)

    def _steps_left_on_rows(self) -> int:
        if not self.rows.is_sample:
            return MOST_STEPS_A_CALL
        allowed = EPOCHS_A_SAMPLE * len(self.rows.x) // self.batch_size
        return min(MOST_STEPS_A_CALL, max(allowed, 1) - self._steps_on_rows)

    def _tensors(self, noise: np.ndarray | float) -> Rows:
        x, y, weights, reads = self.rows.x, self.rows.y, self.rows.weights, np.ones(1)
        scale = noise * np.ones(x.shape[1])
        if members := self._members:
            y, reads = members.y[:, self.rows.positions], members.reads
            weights = weights * members.sees[:, self.rows.positions]
            weights /= weights.mean(axis=1, keepdims=True).clip(1e-30)
            scale = np.atleast_2d(scale)
        bank = _noise(int(np.ceil(np.log2(self.batch_size * scale.size + NOISE_OFFSETS))))
        parts = (x, y, weights[..., None] / self.batch_size, scale[..., None, :], reads[..., None])
        x, y, weights, scale, reads = (np.asarray(part, "f4") for part in parts)
        return Rows(x, y, weights, bank, scale, reads)

    def _steps(self, rates: np.ndarray) -> Steps:
        n_rows, needed = len(self.rows.x), len(rates) * self.batch_size
        if needed < n_rows:
            order = self._rng.choice(n_rows, needed, replace=False)
        else:
            epochs = np.tile(np.arange(n_rows), (-(-needed // n_rows), 1))
            order = self._rng.permuted(epochs, axis=1).ravel()[:needed]
        if self._optimizer == "sgd":
            rates = np.full(len(rates), recipe.THESIS_SGD_RATE)
        offsets = self._rng.integers(NOISE_OFFSETS // ALIGNMENT, size=(len(rates), 1), dtype="i4")
        order = order.reshape(len(rates), self.batch_size).astype("i4")
        return Steps(order, rates.astype("f4"), ALIGNMENT * offsets)


@cache
def _noise(log2_size: int) -> tf.Tensor:
    return tf.constant(np.random.default_rng(0).standard_normal(2**log2_size, "f4"))


def penalties_of(settings: Settings, alpha: float, decay: float) -> list[Penalty | None]:
    """Return the settings' penalty on the first kernel, and weight decay on those that it
    spares.
    """
    if settings.penalty == "none":
        return [None, None]
    first = _PENALTIES[settings.penalty](alpha) if alpha else None
    return [first, first if settings.penalize_hidden else Frobenius(decay)]


def initial_network(
    n_inputs: int, widths: tuple[int, ...], rng: np.random.Generator, first_gain: float = 1.0
) -> Network:
    """Return Glorot's initialisation."""
    kernels = [
        rng.standard_normal((fan_in, fan_out), "f4") * np.float32(np.sqrt(2 / (fan_in + fan_out)))
        for fan_in, fan_out in zip((n_inputs, *widths), widths, strict=False)
    ]
    kernels[0] *= first_gain
    return Network(tuple(kernels), tuple(np.zeros(width, "f4") for width in widths))


def falling_rates(peak: float, n_steps: int) -> np.ndarray:
    """Return half a cosine wave, from `peak` down to zero."""
    return peak * np.cos(np.linspace(0, np.pi / 2, n_steps, endpoint=False)) ** 2

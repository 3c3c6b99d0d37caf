"""A network in training, with the rows that it learns from."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import tensorflow as tf

from kfs._core.errors import InputError
from kfs._core.model import Network
from kfs._core.settings import Settings
from kfs._elimination.candidates import Pool
from kfs._encoding.training_set import Block, Problem
from kfs._network.loop import Rows, Shape, Steps, run_steps
from kfs.keras._runtime import share_gpus
from kfs.keras._updates import SQUARE_DECAY, State, Strength

MOST_STEPS_A_CALL = 2000  # a call can't be interrupted
EPOCHS_A_SAMPLE = 4  # drawing a sample of a streamed table costs a pass over its file
NOISE_OFFSETS = 2**16
ALIGNMENT = 16  # TensorFlow slices without a copy at multiples of this many floats
SGD_RATE = 0.1  # the thesis's, which never falls


@dataclass(frozen=True)
class Regime:
    """How a stretch of training is regularised."""

    first_decay: float  # the Frobenius strength of the first kernel, while alpha is 0
    decay: float  # and of those behind it
    noise: np.ndarray | float = 0.0  # the standard deviation added to each input
    smoothing: float = 0.0  # the share of each target that is replaced by the mean target
    alpha: float = 0.0
    minus_frobenius: bool = True
    unit_of_input: np.ndarray | None = None  # None: each input is its own unit
    unit_weights: np.ndarray | None = None
    exempt_units: np.ndarray | None = None

    @classmethod
    def penalized(cls, settings: Settings, pool: Pool, alpha: float, decay: float) -> "Regime":
        """The settings' penalty on the pool's units, with `decay` on the kernels that it spares."""
        if settings.penalty == "none":
            return cls(0.0, 0.0)
        if settings.penalty == "frobenius":
            return cls(alpha, decay)
        sizes = np.bincount(pool.unit_of_input)
        return cls(
            first_decay=0.0,
            decay=0.0 if settings.penalize_hidden else decay,
            alpha=alpha,
            minus_frobenius=settings.penalty == "l21m2",
            unit_of_input=pool.unit_of_input,
            unit_weights=np.sqrt(sizes / sizes.min()),  # under 1, ℓ2,1-2 would be unbounded below
            exempt_units=pool.required,
        )


def initial_network(
    n_inputs: int, widths: tuple[int, ...], rng: np.random.Generator, first_gain: float = 1.0
) -> Network:
    """Glorot's initialisation."""
    kernels = [
        rng.standard_normal((fan_in, fan_out), "f4") * np.float32(np.sqrt(2 / (fan_in + fan_out)))
        for fan_in, fan_out in zip((n_inputs, *widths), widths, strict=False)
    ]
    kernels[0] *= first_gain
    return Network(tuple(kernels), tuple(np.zeros(width, "f4") for width in widths))


class Trainer:
    """Feeds the compiled loop, and carries the optimizer's state from call to call."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        inputs: np.ndarray,
        network: Network,
        rng: np.random.Generator,
        block: Block | None = None,
    ) -> None:
        share_gpus()
        self._problem, self._settings, self._inputs, self._rng = problem, settings, inputs, rng
        self.block = block or problem.block(inputs, rng)
        self.batch_size = min(settings.batch_size or settings.recipe.batch_size, len(self.block.x))
        layers = zip(network.kernels, network.biases, strict=True)
        weights = tuple(np.asarray(array, "f4") for layer in layers for array in layer)
        zeros = tuple(np.zeros_like(array) for array in weights)
        self._state = State(weights, zeros, np.zeros(len(weights), "f4"))
        self._steps_done = self._steps_on_block = 0

    @property
    def network(self) -> Network:
        weights = [np.asarray(weight) for weight in self._state.weights]
        return Network(tuple(weights[::2]), tuple(weights[1::2]))

    @property
    def pull(self) -> np.ndarray:
        """The direction in which the loss has lately pulled the first kernel."""
        return -np.asarray(self._state.momenta[0])

    def unexplained(self) -> float:
        """For a regression, the share of the targets' variance that the network misses."""
        every = len(self.block.x) // 1000 + 1
        residuals = self.network(self.block.x[::every]) - self.block.y[::every]
        return min(1.0, float(np.mean(np.square(residuals))))

    def steps_for(self, epochs: float) -> int:
        return int(np.ceil(epochs * len(self._problem.rows) / self.batch_size))

    def train(self, rates: np.ndarray, regime: Regime) -> None:
        """Take one step for each of Adam's learning rates. Plain SGD has its own."""
        shape, strength, rows = self._shape(regime), self._strength(regime), None
        while len(rates):
            if self._steps_left_on_block() <= 0:
                self.block, rows = self._problem.block(self._inputs, self._rng), None
                self._steps_on_block = 0
            rows = rows or self._rows(regime)
            n_steps = min(len(rates), self._steps_left_on_block())
            steps = self._steps(rates[:n_steps])
            self._state = run_steps(shape, self._state, rows, steps, strength)
            self._steps_done += n_steps
            self._steps_on_block += n_steps
            rates = rates[n_steps:]
        if not all(np.isfinite(weight).all() for weight in self._state.weights):
            raise InputError(
                "Training diverged: plain SGD's rate of 0.1 is too high for this data or alpha. "
                "Use --optimizer adam, or a smaller alpha."
            )

    def narrow(self, staying: np.ndarray, kernel: np.ndarray) -> None:
        """Keep only these inputs, and go on from their rows of `kernel`."""
        weights, momenta, squares = self._state
        self._state = State(
            (kernel[staying].astype("f4"), *weights[1:]),
            (np.asarray(momenta[0])[staying], *momenta[1:]),
            squares,
        )
        self._inputs, self.block = self._inputs[staying], self.block.narrowed(staying)

    def _steps_left_on_block(self) -> int:
        if not self.block.is_sample:
            return MOST_STEPS_A_CALL
        allowed = EPOCHS_A_SAMPLE * len(self.block.x) // self.batch_size
        return min(MOST_STEPS_A_CALL, max(allowed, 1) - self._steps_on_block)

    def _shape(self, regime: Regime) -> Shape:
        widths = tuple(bias.shape[0] for bias in self._state.weights[1::2])
        n_penalized = len(widths) if self._settings.penalize_hidden else 1
        return Shape(
            self._problem.data.target.task,
            widths,
            self._settings.optimizer,
            n_penalized if regime.alpha else 0,
            noisy=bool(np.any(regime.noise)),
        )

    def _rows(self, regime: Regime) -> Rows:
        x, y = self.block.x, self.block.y
        if regime.smoothing:
            y = y + regime.smoothing * (y.mean(axis=0) - y)
        noise = _noise(int(np.ceil(np.log2(self.batch_size * x.shape[1] + NOISE_OFFSETS))))
        scale = np.broadcast_to(regime.noise, x.shape[1]).astype("f4")
        arrays = (x, y, self.block.weights[:, None])
        return Rows(*map(tf.convert_to_tensor, (*arrays, noise, scale)))

    def _steps(self, rates: np.ndarray) -> Steps:
        n_rows, needed = len(self.block.x), len(rates) * self.batch_size
        if needed < n_rows:
            order = self._rng.choice(n_rows, needed, replace=False)
        else:
            epochs = np.tile(np.arange(n_rows), (-(-needed // n_rows), 1))
            order = self._rng.permuted(epochs, axis=1).ravel()[:needed]
        if self._settings.optimizer == "adam":
            step_numbers = self._steps_done + 1 + np.arange(len(rates))
            rates = rates * np.sqrt(1 - SQUARE_DECAY**step_numbers)
        else:
            rates = np.full(len(rates), SGD_RATE)
        offsets = self._rng.integers(NOISE_OFFSETS // ALIGNMENT, size=(len(rates), 1), dtype="i4")
        return Steps(
            order.reshape(len(rates), self.batch_size).astype("i4"),
            rates.astype("f4"),
            ALIGNMENT * offsets,
        )

    def _strength(self, regime: Regime) -> Strength:
        unit_of_input = regime.unit_of_input
        if unit_of_input is None:
            unit_of_input = np.arange(len(self._inputs))
        ones = np.ones(unit_of_input.max() + 1, "f4")
        return Strength(
            np.float32(regime.alpha),
            np.float32(regime.minus_frobenius),
            np.float32(regime.first_decay),
            np.float32(regime.decay),
            unit_of_input.astype("i4"),
            ones if regime.unit_weights is None else regime.unit_weights.astype("f4"),
            ones if regime.exempt_units is None else ones * ~regime.exempt_units,
        )


@cache
def _noise(log2_size: int) -> tf.Tensor:
    return tf.constant(np.random.default_rng(0).standard_normal(2**log2_size, "f4"))


def falling_rates(peak: float, n_steps: int) -> np.ndarray:
    """Half a cosine wave, from `peak` down to zero."""
    return peak * np.cos(np.linspace(0, np.pi / 2, n_steps, endpoint=False)) ** 2


def input_noise(x: np.ndarray, n_rows: int, falloff: float = 1.0) -> np.ndarray:
    """A scale for the noise on each input, from a sample of the rows.

    Like a kernel's bandwidth, it falls with the rows, and faster in few dimensions. It is also
    small for a column that is mostly zeros, such as a word count, which noise would drown.
    """
    x = x[:: len(x) // 300 + 1]
    deviation = np.abs(x - np.median(x, axis=0)).mean(axis=0) * np.sqrt(np.pi / 2)  # 1 if normal
    return np.minimum(deviation, 1) * n_rows ** (-falloff / (x.shape[1] + 4))

"""Remove the rows and units of Dense layers that change no output."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class Pruned:
    """This holds a Dense layer's weights, and which of its rows and units are still in."""

    def __init__(self, kernel: np.ndarray, bias: np.ndarray | float = 0.0) -> None:
        self.kernel, self.bias = kernel.astype(float), np.zeros(kernel.shape[1]) + bias
        self.rows, self.units = np.ones(len(kernel), bool), np.ones(kernel.shape[1], bool)

    @property
    def live_kernel(self) -> np.ndarray:
        return self.kernel * self.rows[:, None] * self.units

    @property
    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        return self.kernel[self.rows][:, self.units], self.bias[self.units]


class Connection(NamedTuple):
    """The units of `source` pass, each on its own, through `activation` into `reader` alone."""

    source: Pruned
    activation: Callable[[np.ndarray], np.ndarray]
    reader: Pruned


def drop_dead_units(connections: Sequence[Connection]) -> None:
    """Drop the units that nothing reaches or nothing reads. A layer always keeps one."""
    while sum(_drop_once(*connection) for connection in connections):
        pass


def _drop_once(
    source: Pruned, activation: Callable[[np.ndarray], np.ndarray], reader: Pruned
) -> int:
    is_read = reader.live_kernel.any(axis=1)
    dead = source.units & ~(source.live_kernel.any(axis=0) & is_read)
    if dead.sum() == source.units.sum():
        dead[np.argmax(dead)] = False
    if (constant := dead & is_read).any():  # only its bias reaches it
        reader.bias += activation(source.bias)[constant] @ reader.kernel[constant]
    source.units &= ~dead
    reader.rows &= ~dead
    return int(dead.sum())

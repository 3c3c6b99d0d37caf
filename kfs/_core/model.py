"""Trained models as NumPy values, which predict without TensorFlow."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from kfs._core.dataset import Matrix
from kfs._core.matrix import dense_blocks
from kfs._core.schema import Schema


@dataclass(frozen=True)
class Network:
    """Dense layers with ReLU between them."""

    kernels: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]

    @property
    def n_parameters(self) -> int:
        return sum(array.size for array in self.kernels + self.biases)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for kernel, bias in zip(self.kernels[:-1], self.biases, strict=False):
            x = np.maximum(x @ kernel + bias, 0)
        return x @ self.kernels[-1] + self.biases[-1]

    def sensitivity(self, x: np.ndarray) -> np.ndarray:
        """The matrix H for which a change δ in the first layer's sums moves the outputs by δHδᵀ.

        Memorised noise takes large weights that mostly cancel, and a real effect doesn't, so
        weights alone mislead on a noisy target. H is scaled, and has a floor, so that a weak
        curved effect still counts.
        """
        together = []
        for kernel, bias in zip(self.kernels[:-1], self.biases, strict=False):
            x = np.maximum(x @ kernel + bias, 0)
            active = (x > 0).astype(x.dtype)
            together.append(active.T @ active / len(x))
        matrix = np.eye(len(self.biases[-1]))
        for kernel, share in zip(self.kernels[:0:-1], together[::-1], strict=True):
            matrix = share * (kernel @ matrix @ kernel.T)
        return matrix * len(matrix) / (np.trace(matrix) + 1e-30) + 0.3 * np.eye(len(matrix))

    def with_first_kernel(self, kernel: np.ndarray) -> "Network":
        return replace(self, kernels=(kernel, *self.kernels[1:]))

    def rescaled(self, scale: np.ndarray, offset: np.ndarray) -> "Network":
        """The network whose output is `output * scale + offset`."""
        return Network(
            (*self.kernels[:-1], self.kernels[-1] * scale),
            (*self.biases[:-1], self.biases[-1] * scale + offset),
        )

    def without_dead_units(self) -> "Network":
        """Drop the hidden units that nothing reads. The outputs stay the same."""
        kernels, biases = list(self.kernels), list(self.biases)
        for layer in range(len(kernels) - 1, 0, -1):
            alive = np.count_nonzero(kernels[layer], axis=1) > 0
            alive[0] |= not alive.any()  # a layer needs one unit
            kernels[layer] = kernels[layer][alive]
            kernels[layer - 1] = kernels[layer - 1][:, alive]
            biases[layer - 1] = biases[layer - 1][alive]
        return Network(tuple(kernels), tuple(biases))


@dataclass(frozen=True)
class Model:
    """A network with its preprocessing."""

    task: str
    schema: Schema
    network: Network

    @property
    def columns(self) -> np.ndarray:
        return self.schema.columns

    def predict(self, raw: np.ndarray) -> np.ndarray:
        """Probabilities, numbers or risk scores, from raw values of `columns`."""
        output = self.network(self.schema.encode(raw))
        if self.task == "classification":
            return softmax(output, axis=1)
        return expit(output) if self.task == "multilabel" else output

    def predict_rows(self, X: Matrix, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([self.predict(raw) for raw in dense_blocks(X, rows, self.columns)])


@dataclass(frozen=True)
class Panel:
    """A set of columns and a model that reads only those."""

    size: int  # in units
    cost: float
    model: Model
    importance: np.ndarray  # a share for each of `model.columns`

    @property
    def ranked(self) -> np.ndarray:
        """Positions within `model.columns`, most important first."""
        return np.argsort(-self.importance, kind="stable")


@dataclass(frozen=True)
class SelectionPath:
    """What a solver returns. A part that its `Goal` didn't ask for is empty."""

    chosen: Panel | None = None
    curve: tuple[Panel, ...] = ()  # largest first
    baseline: Model | None = None
    unpruned: Model | None = None  # at a fixed strength: the model before the row threshold

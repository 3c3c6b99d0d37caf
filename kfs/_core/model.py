"""Trained models as NumPy values, which predict without TensorFlow."""

from dataclasses import dataclass, replace

import numpy as np

from kfs._core.dataset import Matrix
from kfs._core.matrix import dense_blocks, row_slices
from kfs._core.schema import Schema
from kfs._core.targets import KINDS


@dataclass(frozen=True)
class Network:
    """Dense layers with ReLU between them, and perhaps a linear path around them all."""

    kernels: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    skip: np.ndarray | None = None  # inputs × outputs

    @property
    def n_parameters(self) -> int:
        return sum(a.size for a in (*self.kernels, *self.biases, self.skip) if a is not None)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        x = inputs
        for kernel, bias in zip(self.kernels[:-1], self.biases, strict=False):
            x = np.maximum(x @ kernel + bias, 0)
        outputs = x @ self.kernels[-1] + self.biases[-1]
        return outputs if self.skip is None else outputs + inputs @ self.skip

    def with_first_kernel(self, kernel: np.ndarray) -> "Network":
        return replace(self, kernels=(kernel, *self.kernels[1:]))

    def in_float32(self) -> "Network":
        return Network(
            tuple(kernel.astype("f4") for kernel in self.kernels),
            tuple(bias.astype("f4") for bias in self.biases),
            None if self.skip is None else self.skip.astype("f4"),
        )

    def narrowed(self, inputs: np.ndarray) -> "Network":
        skip = None if self.skip is None else self.skip[inputs]
        return replace(self.with_first_kernel(self.kernels[0][inputs]), skip=skip)

    def rescaled(self, scale: np.ndarray | float, offset: np.ndarray | float) -> "Network":
        """The network whose output is `output * scale + offset`."""
        return Network(
            (*self.kernels[:-1], self.kernels[-1] * scale),
            (*self.biases[:-1], self.biases[-1] * scale + offset),
            None if self.skip is None else self.skip * scale,
        )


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
        parts = row_slices(max(len(raw), 1), len(self.schema.column))
        outputs = [self.network(self.schema.encode(raw[part])) for part in parts]
        return KINDS[self.task].head(np.concatenate(outputs))

    def predict_rows(self, X: Matrix, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([self.predict(raw) for raw in dense_blocks(X, rows, self.columns)])


@dataclass(frozen=True)
class Panel:
    """A set of columns and a model that reads only those."""

    size: int  # in feature groups
    cost: float
    model: Model
    importance: np.ndarray  # a share for each of `model.columns`

    @property
    def ranked(self) -> np.ndarray:
        """Positions within `model.columns`, most important first."""
        return np.argsort(-self.importance, kind="stable")

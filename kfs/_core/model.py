"""Trained models are NumPy values, so they predict without TensorFlow."""

from dataclasses import dataclass, replace

import numpy as np

from kfs._core.dataset import Matrix
from kfs._core.matrix import dense_blocks, row_slices
from kfs._core.schema import Schema
from kfs._core.targets import KINDS
from kfs._core.targets.links import LinkName, inverse_link


@dataclass(frozen=True)
class Network:
    """Dense layers have ReLU between them, and perhaps a linear path around them all."""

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
        """Return the network whose output is `output * scale + offset`."""
        return Network(
            (*self.kernels[:-1], self.kernels[-1] * scale),
            (*self.biases[:-1], self.biases[-1] * scale + offset),
            None if self.skip is None else self.skip * scale,
        )


@dataclass(frozen=True)
class Model:
    """A model is a network with its preprocessing."""

    task: str
    schema: Schema
    network: Network
    link: LinkName = ""  # a family's own head, in place of the task's
    grades: tuple[int, ...] = ()  # ordered classes, from the lowest up
    # In a row with a gap in every one of `needs_one_of`, the fallback stands in for the network.
    fallback: Network | None = None  # one layer, which reads only the covariates
    needs_one_of: np.ndarray | None = None  # positions within `columns`
    ceiling: np.ndarray | None = None  # of each prediction, as a log link magnifies a miss

    @property
    def columns(self) -> np.ndarray:
        return self.schema.columns

    def predict(self, raw: np.ndarray) -> np.ndarray:
        """Return probabilities, numbers or risk scores, from raw values of `columns`."""
        parts = row_slices(max(len(raw), 1), len(self.schema.column))
        return self.head(np.concatenate([self._before_head(raw[part]) for part in parts]))

    def head(self, outputs: np.ndarray) -> np.ndarray:
        if not self.link:
            return KINDS[self.task].head(outputs)
        predictions = inverse_link(self.link, self.grades, outputs)
        return predictions if self.ceiling is None else np.minimum(predictions, self.ceiling)

    def is_unmeasured(self, raw: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that get only what is known without the panel."""
        if self.needs_one_of is None:
            return np.zeros(len(raw), bool)
        return np.isnan(raw[:, self.needs_one_of]).all(axis=1)

    def narrowed(self, staying: np.ndarray) -> "Model":
        """Return the model without the columns that the mask `staying` leaves out."""
        inputs = staying[self.schema.source]
        model = replace(
            self, schema=self.schema.take(inputs), network=self.network.narrowed(inputs)
        )
        if self.fallback is None or self.needs_one_of is None:
            return model
        needed = np.flatnonzero(np.isin(np.flatnonzero(staying), self.needs_one_of))
        if not len(needed):
            return replace(model, fallback=None, needs_one_of=None)
        return replace(model, fallback=self.fallback.narrowed(inputs), needs_one_of=needed)

    def _before_head(self, raw: np.ndarray) -> np.ndarray:
        inputs, is_unmeasured = self.schema.encode(raw), self.is_unmeasured(raw)
        outputs = self.network(inputs)
        if self.fallback and is_unmeasured.any():
            outputs[is_unmeasured] = self.fallback(inputs[is_unmeasured])
        return outputs

    def predict_rows(self, X: Matrix, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([self.predict(raw) for raw in dense_blocks(X, rows, self.columns)])


@dataclass(frozen=True)
class Panel:
    """A panel is a set of columns and a model that reads only those."""

    size: int  # in feature groups
    cost: float
    model: Model
    importance: np.ndarray  # a share for each of `model.columns`

    @property
    def ranked(self) -> np.ndarray:
        """Return positions within `model.columns`, most important first."""
        return np.argsort(-self.importance, kind="stable")

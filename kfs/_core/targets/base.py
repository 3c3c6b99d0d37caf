"""This is what the rest of kfs asks of a target. The defaults suit a row of numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit, softmax

from kfs._core import recipe
from kfs._core.errors import listing
from kfs._core.targets.links import LinkName

Label: TypeAlias = str | int | float | bool
Weights: TypeAlias = np.ndarray | None
# Of the true values, the outputs and the weights. Higher is better, and NaN means undefined.
MetricFunction: TypeAlias = Callable[[np.ndarray, np.ndarray, Weights], float]
# Of one target's true values, the outputs and the weights: the weighted sum of the rows' losses.
LossFunction: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], float]

# NumPy, with the names that `keras.ops` adds to it.
_NUMPY = SimpleNamespace(**vars(np), sigmoid=expit, softmax=partial(softmax, axis=-1))


class Encoded(NamedTuple):
    """Hold what a network is trained toward, with NaN for a gap. `scale` and `offset` undo it."""

    y: np.ndarray
    scale: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    ceiling: np.ndarray | None = None  # the most that a model of these rows should predict


class Stacking(NamedTuple):
    """Hold what is expected of the final model's two parts, before held-out rows have their say."""

    unit: float  # turns a least-squares fit to `as_numbers` into outputs before the head
    usual: tuple[float, float]  # the weights of the networks and of the linear path
    firmness: float = recipe.STACKING_PRIOR


class ScorerView(NamedTuple):
    """This shows some rows as a scikit-learn scorer expects them."""

    truth: np.ndarray
    prediction: np.ndarray
    probabilities: np.ndarray | None = None
    classes: np.ndarray | None = None


def known_mean(values: np.ndarray, weights: Weights = None) -> np.ndarray:
    """Return each column's mean without its gaps, or 0 if it has nothing else."""
    weights = np.ones(len(values)) if weights is None else weights.astype(float)
    known = ~np.isnan(values)
    return weights @ np.where(known, values, 0) / (weights @ known).clip(1e-300)


def without_gaps(ops: Any, gradient: Any, y: Any) -> Any:
    return ops.where(ops.isnan(y), 0.0, gradient)


def by_target(metric: MetricFunction) -> MetricFunction:
    """Average a metric of one target over several, each on the rows that have it."""

    def mean(y: np.ndarray, outputs: np.ndarray, weights: Weights) -> float:
        weights, scores = np.ones(len(y)) if weights is None else weights, []
        for truth, output in zip(y.T.astype(float), outputs.T.astype(float), strict=True):
            if (known := ~np.isnan(truth) & (weights > 0)).any():
                scores.append(metric(truth[known], output[known], weights[known]))
        defined = [score for score in scores if not np.isnan(score)]
        return float(np.mean(defined)) if defined else np.nan

    return mean


@dataclass(frozen=True)
class Target:
    """Hold what is to be predicted, with one entry of `values` a row. NaN is a gap among
    several.
    """

    values: np.ndarray
    names: tuple[str, ...]
    classes: tuple[Label, ...] = ()

    task: ClassVar[str]
    family: ClassVar[str | None] = None  # how its values are taken, where there is a choice
    families: ClassVar[tuple[str, ...]] = ()  # the choices
    # The task's output head, by its name in Keras. It also decides the outputs of the ONNX file.
    activation: ClassVar[Literal["linear", "softmax", "sigmoid"]] = "linear"
    link: ClassVar[LinkName] = ""  # a family's own head, in place of that
    # Then a model can be fitted to another's residuals, and can follow a trend.
    is_least_squares: ClassVar[bool] = True
    # Unlike scikit-learn's scorers, these accept a fold that lacks a class.
    metrics: ClassVar[Mapping[str, MetricFunction]]
    reported: ClassVar[tuple[str, ...]]  # by every run; the first is the default metric
    proper_metric: ClassVar[str]  # chooses k by default: no guess can flatter it
    enough: ClassVar[float | None] = None  # a share of the best score, in place of a standard error

    @property
    def n_outputs(self) -> int:
        return self.values.shape[1]

    @property
    def network_width(self) -> int:
        """Return how many outputs a network is trained to give."""
        return self.n_outputs

    @property
    def grades(self) -> tuple[int, ...]:
        """Return if the classes are ordered, their positions from the lowest up."""
        return ()

    @property
    def freedom(self) -> int:
        """Return how many of the outputs can vary on their own."""
        return self.network_width

    def describe(self) -> str:
        return f"{self.task} of {listing(self.names)}"

    def check(self, source: str) -> None:
        """Refuse a target that nothing could be learned from."""

    # Families

    def family_notes(self, row_names: Sequence[object] | np.ndarray) -> list[str]:
        """Return what was chosen and why. `row_names` has every row's number or id."""
        return []

    def is_usable(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that have something to learn from."""
        return np.ones(len(rows), bool)

    # Encoding and loss

    def encode(self, rows: np.ndarray) -> Encoded:
        """Learn from these rows alone."""
        return Encoded(self.values[rows].astype("f4"))

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        """Return encoded rows as columns that a least-squares fit can use. A gap gets the mean."""
        return np.where(np.isnan(y), known_mean(y).astype(y.dtype), y) if np.isnan(y).any() else y

    def robust_weights(self, residuals: np.ndarray) -> np.ndarray:
        """Return the rows' weights with which least squares takes a step toward this loss."""
        return np.ones(len(residuals))

    def residual(self, y: np.ndarray, outputs: Callable[[], np.ndarray]) -> float:
        """Return the typical size of the gradient that one of these rows sends back."""
        return recipe.CLASS_RESIDUAL

    def weight_decay(self, n_rows: int) -> float:
        """Return the final model's weight decay."""
        if self.is_least_squares:
            return recipe.NUMBER_DECAY / n_rows
        return (1 + min(recipe.FEW_ROWS / n_rows, recipe.MOST_CLASS_DECAY - 1)) / n_rows

    def stacking(self, variance: float) -> Stacking:
        """`variance` is that of `as_numbers`."""
        if self.is_least_squares:  # the networks learn what the linear path misses
            return Stacking(1.0, (1, 1))
        # A least-squares fit to 0s and 1s is about twice a logit times their variance.
        return Stacking(0.5 / variance, (1, 0))

    def shrinkage(self, repeats: float) -> float:
        """Return the factor on the outputs, if only this share of their correlation holds in new
        rows.
        """
        return max(repeats, recipe.LEAST_SHRINKAGE) ** recipe.SHRINKAGE_POWER

    def constant_output(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the best outputs, before the head, for a model that reads nothing."""
        return known_mean(y, weights)

    def bias_step(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return what to add to these outputs so that their predictions average nearer to `y`."""
        return np.zeros(1)

    def loss(self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
        """Return the weighted sum of the rows' losses, for outputs before the head."""
        return (weights @ np.where(np.isnan(y), 0, np.square(outputs - y))).sum() / 2

    @classmethod
    def output_gradient(cls, ops: Any, outputs: Any, y: Any, weights: Any) -> Any:
        """Return the gradient of `loss` at the outputs, for the compiled loop.

        `ops` is `keras.ops`, and `weights` a column. All may have a leading axis of models.
        """
        return without_gaps(ops, outputs - y, y) * weights

    def loss_and_gradient(
        self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """Give both in NumPy, for an optimiser of SciPy's."""
        gradient = self.output_gradient(_NUMPY, outputs, y, weights[:, None])
        return self.loss(outputs, y, weights), gradient

    # Output head and scores

    def to_link(
        self,
        encoded: Encoded,
        rows: np.ndarray,
        outputs: np.ndarray,
        weights: np.ndarray,
        shrinkage: float = 1.0,
    ) -> tuple[np.ndarray | float, np.ndarray | float]:
        """Return the scale and offset that turn a network's outputs into what the head takes.

        `outputs` are its own for `rows`, and their slopes have been multiplied by `shrinkage`.
        """
        return encoded.scale, encoded.offset

    @staticmethod
    def head(outputs: np.ndarray) -> np.ndarray:
        return outputs

    @staticmethod
    def decide(outputs: np.ndarray) -> np.ndarray:
        """Go from the head's outputs to predictions in the form of `values`."""
        return outputs

    @property
    def share_losses(self) -> Mapping[str, Sequence[LossFunction]]:
        """Return, for each metric that is a share explained, each target's loss that it is a share
        of.
        """
        return {}

    def for_scorer(self, rows: np.ndarray, outputs: np.ndarray, by_name: bool) -> ScorerView:
        """`by_name` says that the scorer was given by its name, so it knows no label of ours."""
        raise ValueError(f"it is scored by {listing(self.metrics)}")

    def _refuse_gaps(self) -> None:
        if np.isnan(self.values).any():
            raise ValueError(f"targets with gaps are scored by {listing(self.metrics)}")

    @property
    def ranking_metric(self) -> str:
        """Return the one measure that the verdict names."""
        return "roc_auc" if "roc_auc" in self.metrics else self.reported[0]

    @property
    def headline(self) -> tuple[str, ...]:
        """Return the metrics that lead a summary, before the main one."""
        return ()

    # Folds

    def strata(self, rows: np.ndarray) -> np.ndarray:
        """Return what every fold should have its share of."""
        return np.zeros(len(rows), int)

    def shortage(self, least: int) -> str:
        """Describe the strata that matter and have fewer rows than `least`, or return ""."""
        return ""

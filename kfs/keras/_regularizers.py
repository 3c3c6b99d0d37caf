"""The penalties of Zheng's thesis are Keras regularizers."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from kfs._core.errors import InputError
from kfs.keras._kept_rows import penalty_strength

FeatureGroups: TypeAlias = Mapping[Any, Iterable[int]] | Iterable[Iterable[int]]


class RowGroups(NamedTuple):
    """This says how a kernel's rows share norms, as arrays or tensors."""

    of_row: Any  # counting from 0
    weights: Any  # one a group
    penalized: Any  # 1, or 0 for a group that the penalty leaves alone

    @classmethod
    def of(
        cls,
        of_row: np.ndarray,
        exempt: np.ndarray | bool = False,
        dtype: str = "f4",
        weights: np.ndarray | None = None,
    ) -> "RowGroups":
        """A group weighs the root of its size, unless `weights` are given. Under 1, ℓ2,1-2 would
        be unbounded below, so they are divided by the least. Multiply alpha by it to make up."""
        sizes = np.bincount(of_row)
        weights = np.sqrt(sizes / sizes.min()) if weights is None else weights / weights.min()
        return cls(of_row.astype("i4"), weights.astype(dtype), np.ones(len(sizes), dtype) - exempt)


class Penalty(keras.regularizers.Regularizer):
    """A penalty is a regularizer with a strength, `alpha`."""

    def __init__(self, alpha: float) -> None:
        if isinstance(alpha, bool) or not isinstance(alpha, Real) or not 0 <= alpha < math.inf:
            raise InputError(
                f"{type(self).__name__}: alpha must be a finite number, 0 or more, such as 1e-2. "
                f"Got {alpha!r}."
            )
        self._alpha: float = float(alpha)

    @property
    def alpha(self) -> float:
        """Return the strength. It is read-only, because a traced training step would miss a
        change.
        """
        return self._alpha

    def gradient(self, kernel: tf.Tensor) -> tf.Tensor:
        """Find the penalty's gradient. At a zero row it is 0.

        Parameters
        ----------
        kernel : tensor
            The layer's weights, with a row for each input.

        Returns
        -------
        tensor
            The gradient, in the kernel's shape.
        """
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            value = self(kernel)
        return tape.gradient(value, kernel)

    def get_config(self) -> dict[str, Any]:
        return {"alpha": self.alpha}


@keras.saving.register_keras_serializable(package="kfs")
class Frobenius(Penalty):
    """Decay the weights by  alpha · ½‖W‖_F²,  the same as Keras's `L2(alpha / 2)`.

    Put it on the layers behind a row penalty. Without it, the network escapes that penalty by
    shrinking the first kernel and growing the next.

    Parameters
    ----------
    alpha : float
        The strength, 0 or more.

    Examples
    --------
    >>> import keras
    >>> from kfs.keras import Frobenius
    >>> layer = keras.layers.Dense(10, "softmax", kernel_regularizer=Frobenius(1e-3))
    >>> float(Frobenius(1.0)([[3.0, 4.0]]))
    12.5
    """

    def __call__(self, kernel: tf.Tensor) -> tf.Tensor:
        return self.alpha / 2 * tf.reduce_sum(tf.square(_in_full_precision(kernel)))

    def gradient(self, kernel: tf.Tensor) -> tf.Tensor:
        """Find the penalty's gradient.

        Parameters
        ----------
        kernel : tensor
            The layer's weights, with a row for each input.

        Returns
        -------
        tensor
            The gradient, in the kernel's shape.
        """
        return self.alpha * kernel


class RowPenalty(Penalty):
    """This penalises the norms of a kernel's rows, or groups of rows, and has a proximal step."""

    _minus_frobenius: ClassVar[bool]
    _traced_groups: RowGroups | None = None

    def __init__(self, alpha: float, *, feature_groups: FeatureGroups | None = None) -> None:
        super().__init__(alpha)
        self._groups = _checked_groups(feature_groups)

    def __call__(self, kernel: tf.Tensor) -> tf.Tensor:
        squares, groups = self._squared_norms(_in_full_precision(kernel))
        value = tf.reduce_sum(_safe_sqrt(squares) * (groups.weights if groups else 1))
        if self._minus_frobenius:
            value -= _safe_sqrt(tf.reduce_sum(squares))
        return self.alpha * penalty_strength(kernel, value.dtype) * value

    def proximal(self, kernel: tf.Tensor, step_size: tf.Tensor | float) -> tf.Tensor:
        """Take the proximal step.

        Parameters
        ----------
        kernel : tensor
            The layer's weights, with a row for each input.
        step_size : float
            The size of the gradient step that came before.

        Returns
        -------
        tensor
            The W that minimises  ½‖W − kernel‖² + step_size · penalty(W).
        """
        kernel = _in_full_precision(kernel)
        squares, groups = self._squared_norms(kernel)
        threshold = self.alpha * tf.convert_to_tensor(step_size, dtype_hint=kernel.dtype)
        factors = self._shrink_factors(
            tf.sqrt(squares), tf.cast(threshold, kernel.dtype), groups.weights if groups else 1
        )
        if groups:
            factors = tf.gather(factors + (1 - groups.penalized), groups.of_row)
        return kernel * factors[:, None]

    def get_config(self) -> dict[str, Any]:
        groups = {name: list(rows) for name, rows in self._groups.items()}
        return {**super().get_config(), "feature_groups": groups or None}

    def _squared_norms(self, kernel: tf.Tensor) -> tuple[tf.Tensor, RowGroups | None]:
        """Return those of the penalised groups, and the groups unless each row is its own."""
        if len(kernel.shape) < 2 or (self._groups and kernel.shape[-2] is None):
            raise InputError(
                f"{type(self).__name__} needs a kernel with one row an input, and got shape "
                f"{tuple(kernel.shape)}. Use it as the kernel_regularizer of a Dense, "
                "convolution or recurrent layer."
            )
        squares, groups = row_squares(kernel), self._traced_groups
        if self._groups:
            groups = RowGroups.of(self._group_of_row(kernel.shape[-2]), dtype=kernel.dtype.name)
        if groups:
            squares = tf.math.unsorted_segment_sum(squares, groups.of_row, tf.size(groups.weights))
            squares *= groups.penalized
        return squares, groups

    def _shrink_factors(self, norms: tf.Tensor, threshold: tf.Tensor, weights: Any) -> tf.Tensor:
        """Return what each group is multiplied by, given the norms r.

        The new norms z minimise ½‖z − r‖² + threshold · (Σ wⱼ zⱼ − ‖z‖), without the last term for
        ℓ2,1.

        See Lou and Yan, "Fast L1-L2 Minimization via a Proximal Operator".
        """
        # In two steps, because norms − threshold would round the norms away under a huge threshold.
        lead = norms - threshold * (weights - 1)
        shrunk = tf.nn.relu(lead - threshold)
        if self._minus_frobenius:
            length = tf.sqrt(tf.reduce_sum(tf.square(shrunk)))
            # The group that clears its threshold best survives when no group clears it.
            best = tf.one_hot(
                tf.argmax(lead, output_type=tf.int32), tf.size(norms), dtype=norms.dtype
            )
            grown = shrunk * (1 + tf.math.divide_no_nan(threshold, length))
            shrunk = tf.where(length > 0, grown, best * tf.nn.relu(lead))
        return tf.math.divide_no_nan(shrunk, norms)

    def _group_of_row(self, n_rows: int) -> np.ndarray:
        first_row = np.arange(n_rows)
        for name, rows in self._groups.items():
            if max(rows) >= n_rows:
                raise InputError(
                    f"feature_groups: group {name!r} lists row {max(rows)}, but the kernel has "
                    f"{n_rows} rows. Positions count from 0."
                )
            first_row[list(rows)] = min(rows)
        return np.unique(first_row, return_inverse=True)[1]


@keras.saving.register_keras_serializable(package="kfs")
class L21(RowPenalty):
    """Apply the group lasso,  alpha · ‖W‖₂,₁,  which sums the norms of the kernel's rows.

    It is used as `L21m2` is. Unlike there, a large `alpha` makes every row zero.

    Parameters
    ----------
    alpha : float
        The strength, 0 or more.
    feature_groups : dict or list of lists, default=None
        Positions of rows that stay or go together. Any other row is its own group. A
        group's norm is weighted by the square root of its size, so that the smallest weight
        is 1.

    Examples
    --------
    >>> import keras
    >>> from kfs.keras import L21
    >>> layer = keras.layers.Dense(120, "relu", kernel_regularizer=L21(1e-2))
    >>> float(L21(1.0)([[3.0, 0.0], [0.0, 4.0]]))
    7.0
    """

    _minus_frobenius = False


@keras.saving.register_keras_serializable(package="kfs")
class L21m2(RowPenalty):
    """Apply the ℓ2,1-2 penalty,  alpha · (‖W‖₂,₁ − ‖W‖_F),  which drives whole rows to zero.

    A row is the weights of one input: a column for Dense, and a channel for a convolution or a
    recurrent layer. Rows become exactly zero with the callback `LiveInputs`, or under
    `ProximalAdam` or `ProximalSGD`. A stock optimizer alone only makes them small. The last row
    is never removed.

    Parameters
    ----------
    alpha : float
        The strength, 0 or more.
    feature_groups : dict or list of lists, default=None
        Positions of rows that stay or go together. Any other row is its own group. A
        group's norm is weighted by the square root of its size, so that the smallest weight
        is 1.

    Examples
    --------
    >>> import keras
    >>> from kfs.keras import L21m2
    >>> layer = keras.layers.Dense(120, "relu", kernel_regularizer=L21m2(1e-2))
    >>> by_sensor = L21m2(1e-2, feature_groups={"accelerometer": [0, 1, 2], "gyroscope": [3, 4, 5]})
    >>> float(L21m2(1.0)([[3.0, 0.0], [0.0, 4.0]]))
    2.0
    """

    _minus_frobenius = True


def traced(kind: type[Penalty], alpha: tf.Tensor, groups: RowGroups | None) -> Penalty:
    """Return a penalty whose strength and groups are tensors, so that one trace serves any
    values.
    """
    penalty = kind(0.0)
    penalty._alpha, penalty._traced_groups = alpha, groups
    return penalty


def within_a_row(kernel: tf.Tensor) -> int | list[int]:
    """Return the axes that one input's weights span. A convolution's row is an input channel."""
    rank = len(kernel.shape)
    return 1 if rank == 2 else [*range(rank - 2), rank - 1]


def row_squares(kernel: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(kernel), axis=within_a_row(kernel))


def _safe_sqrt(squares: tf.Tensor) -> tf.Tensor:
    """Return a square root whose gradient at 0 is 0. Under XLA, one guard alone still gives NaN."""
    is_zero = tf.equal(squares, 0)
    return tf.where(is_zero, squares, tf.sqrt(tf.where(is_zero, tf.ones_like(squares), squares)))


def _in_full_precision(kernel: tf.Tensor) -> tf.Tensor:
    """Squares overflow and underflow in 16 bits."""
    kernel = keras.ops.convert_to_tensor(kernel)
    return kernel if kernel.dtype == tf.float64 else tf.cast(kernel, tf.float32)


def _checked_groups(groups: FeatureGroups | None) -> dict[str, tuple[int, ...]]:
    if groups is None:
        return {}
    example = "such as {'sensor': [0, 1, 2]} or [[0, 1, 2]]"
    if isinstance(groups, str) or not isinstance(groups, Iterable):
        raise InputError(f"feature_groups must hold lists of rows, {example}. Got {groups!r}.")
    checked: dict[str, tuple[int, ...]] = {}
    for name, members in groups.items() if isinstance(groups, Mapping) else enumerate(groups):
        rows = list(members) if isinstance(members, Iterable) else []
        if not rows or not all(_is_position(row) for row in rows):
            raise InputError(
                f"feature_groups: group {name!r} must list row positions from 0, {example}. "
                f"Got {members!r}."
            )
        if str(name) in checked:
            raise InputError(f"feature_groups: two groups are named {str(name)!r}. Rename one.")
        checked[str(name)] = tuple(int(row) for row in rows)
    for row, count in Counter(row for rows in checked.values() for row in rows).items():
        if count > 1:
            raise InputError(f"feature_groups lists row {row} {count} times. Put it in one group.")
    return checked


def _is_position(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0

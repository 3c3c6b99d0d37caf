"""This selector is for a table that has no target."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from kfs._core.card import ModelCard
from kfs._core.counts import TOTAL, as_counts
from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._core.groups import Column
from kfs._core.matrix import dense_blocks
from kfs._core.model import Panel
from kfs._core.targets import Reconstruction
from kfs._core.targets.reconstruction import explained_variance
from kfs._encoding.standardise import learn_schema
from kfs._estimators import inputs
from kfs._estimators.base import NeuralSelector
from kfs._estimators.docs import with_shared_entries
from kfs._intake import frames
from kfs._intake.columns import codings
from kfs._intake.in_memory import encoded, table_of
from kfs._intake.load import Loaded
from kfs._models.rebuilding import misses
from kfs._selection.unsupervised import Forward


@with_shared_entries
class UnsupervisedSelector(NeuralSelector):
    """Select the columns from which all the others are rebuilt best.

    `X` is an array, a sparse matrix or a frame of numbers, and may have gaps. Here "auto" takes the
    fewest columns that explain 90% as much as 100 do. With `counts`, `inverse_transform` takes each
    row's total as one more column, and returns log counts per million.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {selection}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from kfs import UnsupervisedSelector
    >>> X = load_digits().data[:500]
    >>> selector = UnsupervisedSelector(16, random_state=0).fit(X)
    >>> selector.inverse_transform(selector.transform(X)).shape
    (500, 64)
    >>> selector.score(X) > 0.5
    True
    """

    # What only a target gives a meaning to.
    alpha = hidden_layer_sizes = scoring = None
    _method: ClassVar = Forward()

    def __init__(
        self,
        n_features_to_select: int | str = "auto",
        *,
        keep: Iterable[Column] | None = None,
        feature_groups: Mapping[str, Iterable[Column]] | None = None,
        feature_costs: Mapping[Column, float] | None = None,
        max_cost: float | None = None,
        counts: bool = False,
        cv: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.keep = keep
        self.feature_groups = feature_groups
        self.feature_costs = feature_costs
        self.max_cost = max_cost
        self.counts = counts
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Select columns, and fit the model that rebuilds all from them.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The table of numbers.
        y : None
            It is ignored.
        sample_weight : array, default=None
            A weight for each row.
        groups : array, default=None
            Each row's subject, whose rows stay together. Without it, kfs looks for subjects
            itself.

        Returns
        -------
        self
            The fitted estimator.
        """
        return super().fit(X, None, sample_weight, groups)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rebuild every column from the selected ones.

        Parameters
        ----------
        X : array or frame
            The selected columns, as `transform` gives them.

        Returns
        -------
        ndarray
            Every column, in its own units.
        """
        check_is_fitted(self)
        card, frame = self._card, frames.as_pandas(X)
        if frame is not None and set(card.features) <= set(names := frames.frame_names(frame)):
            positions = [names.index(name) for name in card.features]
            X = encoded(table_of(frame), positions, codings(card.features, {}, card.reader))
        elif frame is not None and self._names and not frames.is_unnamed(frame):
            lacking = [name for name in card.features if name not in frames.frame_names(frame)]
            raise InputError(f"X lacks the selected columns {listing(lacking)}. Add them.")
        raw = check_array(X, accept_sparse=True, dtype=float, ensure_all_finite="allow-nan")
        if raw.shape[1] != len(card.features):
            total = f", then the row's {TOTAL}" if card.counts else ""
            raise InputError(
                f"X has {raw.shape[1]:,} columns. Give the {self.n_features_:,} selected{total}."
            )
        return self._model.predict(card.normalised(raw.toarray() if sparse.issparse(raw) else raw))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Measure how much of these whole rows their selected columns explain.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.
        y : None
            It is ignored.
        sample_weight : array, default=None
            A weight for each row.

        Returns
        -------
        float
            The share of the variance, with each column in its training standard deviations.
        """
        check_is_fitted(self)
        if not hasattr(self, "_scale"):
            raise InputError("A run folder lacks the training spreads that a score needs.")
        rebuilds = {"": misses.by_model(self._model, self._scale)}
        found = misses.measure(rebuilds, self._scale, self._whole_rows(X))[""].by_row
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return float(explained_variance(found, found, weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    def _task(self, y: Any) -> str:
        return Reconstruction.task

    def _with_target(self, loaded: Loaded, y: Any) -> Loaded:
        if others := [*loaded.dataset.categories, *loaded.set_aside]:
            raise InputError(
                f"Only numbers can be rebuilt, and {listing(others)} of X "
                f"{'holds' if len(others) == 1 else 'hold'} something else. "
                "Leave such columns out, or code them as numbers."
            )
        return loaded

    def _adopt(self, panel: Panel, data: Dataset, card: ModelCard) -> Self:
        self._scale = misses.scoring_scale(learn_schema(data, np.arange(data.n_rows)))
        return super()._adopt(panel, data, card)

    def _whole_rows(self, X: Any) -> Iterator[np.ndarray]:
        card, columns = self._card, self._scale.column
        if (frame := frames.as_pandas(X)) is None:
            matrix = inputs.read_array(self, X, reset=False)
        else:
            coded = codings(card.targets, {}, card.reader)
            matrix = self._encoded(frame, np.arange(len(coded)), coded)
        names = tuple(card.targets)
        data = Dataset(matrix, names, Reconstruction.of(matrix.shape[0], names))
        data = as_counts(data, ()) if card.counts else data
        return dense_blocks(data.X, np.arange(data.n_rows), columns)

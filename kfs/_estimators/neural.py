"""These estimators select columns with the ℓ2,1-2 network, and predict from them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from kfs._core.errors import InputError
from kfs._core.groups import Column
from kfs._core.settings import Metric
from kfs._core.targets import Classification, Label, Multilabel, Regression, Survival, Target
from kfs._estimators import inputs
from kfs._estimators import parameters as rules
from kfs._estimators.base import NeuralSelector
from kfs._estimators.docs import with_shared_entries
from kfs._intake.load import Loaded


@with_shared_entries
class KFSClassifier(ClassifierMixin, NeuralSelector):
    """Select columns for a classification, and predict from them alone.

    `X` is an array, a sparse matrix or a frame (pandas, polars, Arrow). It may have gaps and, as
    a frame, text columns. `y` holds labels, or a column of 0s and 1s for each of several labels.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {selection}
    {model}
    cutoff_ : float or None
        With `sensitivity`, the probability from which a row is predicted as the positive class.
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from kfs import KFSClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = KFSClassifier(4, random_state=0).fit(X, y)
    >>> model.transform(X).shape
    (178, 4)
    >>> model.score(X, y) > 0.9
    True
    >>> model.export("wine.onnx")
    """

    _rules: ClassVar = {
        **NeuralSelector._rules,
        "class_weight": rules.NONE
        | rules.one_of("balanced")
        | rules.instance_of(Mapping, "a dict"),
        "sensitivity": rules.NONE | rules.RATE,
    }
    pos_label: Label | None = None
    sensitivity: float | None = None

    def __init__(
        self,
        n_features_to_select: int | str = "auto",
        *,
        keep: Iterable[Column] | None = None,
        feature_groups: Mapping[str, Iterable[Column]] | None = None,
        feature_costs: Mapping[Column, float] | None = None,
        max_cost: float | None = None,
        covariates: Iterable[Column] | None = None,
        counts: bool = False,
        family: str = "auto",
        model: Literal["network", "linear"] = "network",
        alpha: float | None = None,
        hidden_layer_sizes: Iterable[int] | int | None = None,
        class_weight: str | Mapping[Label, float] | None = None,
        pos_label: Label | None = None,
        sensitivity: float | None = None,
        cv: Any = None,
        scoring: Metric | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n_features_to_select,
            keep=keep,
            feature_groups=feature_groups,
            feature_costs=feature_costs,
            max_cost=max_cost,
            covariates=covariates,
            counts=counts,
            family=family,
            model=model,
            alpha=alpha,
            hidden_layer_sizes=hidden_layer_sizes,
            cv=cv,
            scoring=scoring,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.sensitivity = sensitivity

    @property
    def cutoff_(self) -> float | None:
        """Return the probability from which a row is called positive, under `sensitivity`."""
        check_is_fitted(self)
        return self._card.cutoff

    def predict(self, X: Any) -> np.ndarray:
        """Predict the likeliest label, or that at `cutoff_`.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.

        Returns
        -------
        ndarray
            A label for each row, or 0 or 1 for each of several labels.
        """
        probabilities = self._outputs(X)
        if self._model.task == Multilabel.task:
            return Multilabel.decide(probabilities).astype(self._label_dtype)
        if self.cutoff_ is not None and (positive := self._card.positive) is not None:
            is_called = probabilities[:, positive] >= self.cutoff_
            return self.classes_[np.where(is_called, positive, 1 - positive)]
        return self.classes_[probabilities.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each of `classes_`.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.

        Returns
        -------
        ndarray
            The probabilities, as rows × classes.
        """
        return self._outputs(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions by their accuracy.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.
        y : array, series or frame
            The true values.
        sample_weight : array, default=None
            A weight for each row.

        Returns
        -------
        float
            The share of the rows that are right. Of several labels, all the known ones must be.
        """
        check_is_fitted(self)
        if self._model.task != Multilabel.task:
            return super().score(X, y, sample_weight)
        return self._score("accuracy", X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _task(self, y: Any) -> str:
        if y is not None and inputs.as_array(y).shape[1:] > (1,):
            return Multilabel.task
        if y is not None:
            inputs.refuse_amounts(y)
        return Classification.task

    def _with_target(self, loaded: Loaded, y: Any) -> Loaded:
        self._label_dtype = inputs.as_array(y).dtype
        if isinstance(loaded.dataset.target, Multilabel):
            self.classes_ = np.arange(loaded.dataset.target.n_outputs)
        else:
            loaded, self.classes_ = inputs.with_own_labels(loaded, y)
        target = self._with_positive(loaded.dataset.target)
        return replace(loaded, dataset=replace(loaded.dataset, target=target))

    def _with_positive(self, target: Target) -> Target:
        if self.class_weight is not None and isinstance(target, Multilabel):
            raise InputError("class_weight needs one label a row. Use sample_weight instead.")
        if self.pos_label is None and self.sensitivity is None:
            return target
        if not isinstance(target, Classification) or target.n_outputs != 2:
            raise InputError(f"pos_label and sensitivity need two classes: {target.describe()}.")
        if self.pos_label is None:
            return replace(target, positive=target.likely_positive)
        if self.pos_label not in target.classes:
            raise InputError(f"pos_label is {self.pos_label!r}, and y has {list(target.classes)}.")
        return replace(target, positive=target.classes.index(self.pos_label))


@with_shared_entries
class KFSRegressor(RegressorMixin, NeuralSelector):
    """Select columns for one or several numeric targets, and predict from them alone.

    `X` is an array, a sparse matrix or a frame (pandas, polars, Arrow). It may have gaps and, as
    a frame, text columns. `y` holds numbers, with a column for each of several targets.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {selection}
    {model}

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from kfs import KFSRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = KFSRegressor(2, random_state=0).fit(X, y)
    >>> model.get_feature_names_out().tolist()
    ['bmi', 's5']
    >>> model.predict(X[:3]).shape
    (3,)
    """

    def predict(self, X: Any) -> np.ndarray:
        """Predict the target in its own units.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.

        Returns
        -------
        ndarray
            A number for each row, or a row of them for several targets.
        """
        outputs = self._outputs(X)
        return outputs[:, 0] if self._flat_target else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the predictions by R².

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.
        y : array, series or frame
            The true values.
        sample_weight : array, default=None
            A weight for each row.

        Returns
        -------
        float
            The mean over the targets, each on the rows that have it.
        """
        return self._score("r2", X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _task(self, y: Any) -> str:
        return Regression.task

    def _with_target(self, loaded: Loaded, y: Any) -> Loaded:
        self._flat_target = inputs.as_array(y).ndim == 1
        return loaded


@with_shared_entries
class KFSSurvival(NeuralSelector):
    """Select columns for a censored time to an event, with Cox's loss.

    `X` is an array, a sparse matrix or a frame (pandas, polars, Arrow). It may have gaps and, as
    a frame, text columns. `y` is a structured array, as in scikit-survival, or has two columns:
    the event (0 or 1), then the time.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {selection}
    {model}

    Examples
    --------
    >>> import numpy as np
    >>> from kfs import KFSSurvival
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 10))
    >>> days = rng.exponential(100 * np.exp(-X[:, 3]))
    >>> y = np.c_[days < 150, days.clip(max=150)]
    >>> model = KFSSurvival(1, random_state=0).fit(X, y)
    >>> model.get_support(indices=True).tolist()
    [3]
    >>> model.predict_survival(X[:5], [30, 90]).shape
    (5, 2)
    """

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's risk.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.

        Returns
        -------
        ndarray
            Log relative hazards. A higher one means an earlier event.
        """
        return self._outputs(X)[:, 0]

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """Predict the probability of no event up to each of `times`.

        The baseline hazard is Kalbfleisch and Prentice's, and stays flat after the last event.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.
        times : list of float
            The times, in the units of training.

        Returns
        -------
        ndarray
            The probabilities, as rows × times.
        """
        risks = self.predict(X)
        return self._card.survival(risks, times)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the risks by Harrell's concordance index.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns of training.
        y : array, series or frame
            The true values.
        sample_weight : array, default=None
            A weight for each row.

        Returns
        -------
        float
            The share of the pairs with a known order that the risks order rightly.
        """
        return self._score("concordance", X, y, sample_weight)

    def _task(self, y: Any) -> str:
        return Survival.task

    def _with_target(self, loaded: Loaded, y: Any) -> Loaded:
        target = loaded.dataset.target
        if target.names in (("y0", "y1"), ("f0", "f1")):  # an array's, which has none of its own
            target = replace(target, names=("event", "time"))
        return replace(loaded, dataset=replace(loaded.dataset, target=target))

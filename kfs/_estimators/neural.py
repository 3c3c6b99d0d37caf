"""The estimators that select columns with the ℓ2,1-2 network, and predict from them."""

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
from kfs._intake.load import Loaded


class KFSClassifier(ClassifierMixin, NeuralSelector):
    """Select columns for a classification, and predict from them alone.

    >>> model = KFSClassifier(10, random_state=0).fit(X, y)
    >>> model.get_feature_names_out()
    >>> model.export("panel.onnx")

    `X` is an array, a sparse matrix or a frame (pandas, polars, Arrow). It may have gaps and, as
    a frame, text columns. `y` holds labels, or a column of 0s and 1s for each of several labels.

    Parameters
    ----------
    n_features_to_select : int or "auto", default="auto"
        An exact count, or one that cross-validation chooses: each column has to earn its place.
    keep : names, positions or a boolean mask, default=None
        Columns or groups that are always selected. They count toward the number.
    feature_groups : dict, default=None
        Each group's name and its columns. A group is selected whole, and counts as one.
    feature_costs : dict, default=None
        The cost of every column, or of its group.
    max_cost : float, default=None
        The most that the panel may cost.
    covariates : names, positions or a boolean mask, default=None
        Columns that are in the model, and in `support_`, without counting toward the number.
    counts : bool, default=False
        Take log counts per million of every column but text and covariates.
    family : str, default="auto"
        "ordered" or "unordered" for classes; "gaussian", "robust", "positive" or "count" for
        numbers. "auto" chooses from the training rows.
    model : "network" or "linear", default="network"
        The model on the selected columns. A linear one has `coef_` and `intercept_`.
    alpha : float, default=None
        The strength of the penalty during selection. None follows the data.
    hidden_layer_sizes : int or sequence of int, default=None
        The widths of the network's hidden layers. None follows the data.
    class_weight : "balanced" or dict, default=None
        Weights that even out the classes, or each label's weight.
    pos_label : label, default=None
        Of two classes, the one of interest. None takes the one that doesn't read as a control,
        else the rarer.
    sensitivity : float, default=None
        The share of that class that `predict` should find. The folds of `cv` set the cut-off.
    cv : int, splitter or list of splits, default=None
        The folds for "auto". None gives 5.
    scoring : str or callable, default=None
        What "auto" chooses by: a scorer, its name, or a function of `(estimator, X, y)`.
    n_jobs : int, default=None
        How many folds train at once. It doesn't change the result.
    random_state : int or RandomState, default=None
        The same seed gives the same result, also as `kfs-train --seed`.
    verbose : int, default=0
        Above 0, progress is shown through the `kfs` logger.

    Attributes
    ----------
    support_ : ndarray of bool
        The mask of the selected columns.
    n_features_ : int
        Their number.
    feature_importances_ : ndarray
        Shares that sum to 1, and 0 for a column that wasn't selected.
    cv_results_ : dict of ndarray
        Only with "auto": `n_features`, `mean_test_score` and `std_test_score`. Without `scoring`,
        `mean_deciding_score` and `std_deciding_score` have the negative log loss that chose.
    family_ : str
        The family that was used.
    coef_, intercept_ : ndarray
        Only with `model="linear"`: for the selected columns, in their own units.
    cutoff_ : float or None
        With `sensitivity`, the probability from which a row is predicted as the positive class.
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X is a frame whose labels are distinct strings.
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
        check_is_fitted(self)
        return self._card.cutoff

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label, or that at `cutoff_`; or 0 or 1 for each of several labels."""
        probabilities = self._outputs(X)
        if self._model.task == Multilabel.task:
            return Multilabel.decide(probabilities).astype(self._label_dtype)
        if self.cutoff_ is not None and (positive := self._card.positive) is not None:
            is_called = probabilities[:, positive] >= self.cutoff_
            return self.classes_[np.where(is_called, positive, 1 - positive)]
        return self.classes_[probabilities.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        return self._outputs(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. Of several labels, a row's known ones must all be right."""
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


class KFSRegressor(RegressorMixin, NeuralSelector):
    """Select columns for one or several numeric targets, and predict from them alone.

    >>> KFSRegressor(5, random_state=0).fit(X, y).predict(new_rows)

    The parameters and attributes are those of `KFSClassifier`, less those about classes.
    """

    def predict(self, X: Any) -> np.ndarray:
        """A number for each row, or a row of them for several targets."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self._flat_target else outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². Each of several targets is scored on the rows that have it."""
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


class KFSSurvival(NeuralSelector):
    """Select columns for a censored time to an event, with Cox's loss.

    >>> y = np.rec.fromarrays([died, days], names="event,time")
    >>> KFSSurvival(10, random_state=0).fit(X, y).score(X_new, y_new)

    `y` is a structured array, as in scikit-survival, or has two columns: event, then time.
    The parameters and attributes are those of `KFSClassifier`, less those about classes.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Log relative hazards: a higher one means an earlier event."""
        return self._outputs(X)[:, 0]

    def predict_survival(self, X: Any, times: Any) -> np.ndarray:
        """The probability of no event up to each of `times`, as rows × times.

        It rests on Kalbfleisch and Prentice's baseline hazard, which stays flat after the last
        training event.
        """
        risks = self.predict(X)
        return self._card.survival(risks, times)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance index."""
        return self._score("concordance", X, y, sample_weight)

    def _task(self, y: Any) -> str:
        return Survival.task

    def _with_target(self, loaded: Loaded, y: Any) -> Loaded:
        target = loaded.dataset.target
        if target.names in (("y0", "y1"), ("f0", "f1")):  # an array's, which has none of its own
            target = replace(target, names=("event", "time"))
        return replace(loaded, dataset=replace(loaded.dataset, target=target))

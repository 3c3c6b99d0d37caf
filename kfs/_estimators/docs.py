"""Document once the parameters and attributes that the estimators share."""

import inspect
import re
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)

_PARAMETERS = """\
n_features_to_select : int or "auto", default="auto"
    An exact count, or one that cross-validation chooses: each column has to earn its place.
keep : names, positions or a mask, default=None
    Columns or groups that are always selected. They count toward the number.
feature_groups : dict, default=None
    Each group's name and its columns. A group is selected whole, and counts as one.
feature_costs : dict, default=None
    The cost of every column, or of its group.
max_cost : float, default=None
    The most that the panel may cost.
covariates : names, positions or a mask, default=None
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
"""
_SELECTION = """\
support_ : ndarray of bool
    The mask of the selected columns.
n_features_ : int
    Their number.
feature_importances_ : ndarray
    Shares that sum to 1, and 0 for a column that wasn't selected.
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of str
    Their names, if X is a frame whose labels are distinct strings.
"""
_MODEL = """\
cv_results_ : dict of ndarray
    Only with "auto": `n_features`, `mean_test_score` and `std_test_score`. Without `scoring`,
    `mean_deciding_score` and `std_deciding_score` have the score that chose.
family_ : str
    The family that was used.
coef_, intercept_ : ndarray
    Only with `model="linear"`: for the selected columns, in their own units.
"""


def with_shared_entries(cls: _Class) -> _Class:
    """Fill `{parameters}`, `{selection}` and `{model}` in the docstring."""
    text, own = inspect.cleandoc(cls.__doc__ or ""), inspect.signature(cls).parameters
    entries = re.split(r"\n(?=\S)", _PARAMETERS.rstrip())
    shared = {entry.split(" :")[0]: entry for entry in entries}
    parameters = "\n".join(shared[name] for name in own)
    for name, part in {"parameters": parameters, "selection": _SELECTION, "model": _MODEL}.items():
        text = text.replace(f"{{{name}}}", part.rstrip())
    cls.__doc__ = text
    return cls

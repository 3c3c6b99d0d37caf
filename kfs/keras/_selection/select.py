"""`select` and `selection_path` are the two ways to select in a trained model."""

import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import keras
import numpy as np
import pandas as pd

from kfs._core.groups import Column
from kfs._core.recipe import CURVE_SIZES
from kfs.keras._selection.path import SelectionPath
from kfs.keras._selection.scores import HeldOutScore, constant_loss, smallest_as_good
from kfs.keras._selection.search import Order, Refitted
from kfs.keras._selection.task import Task, prepared
from kfs.keras._surgery.structure import Structure

_EVERY_SIZE_UP_TO = 12
Say = Callable[[str], None] | None


def select(
    model: keras.Model,
    X: Any,
    y: Any = None,
    n_features_to_select: int | Literal["auto"] | None = None,
    *,
    validation_data: Any = None,
    class_weight: Mapping[int, float] | Literal["balanced"] | None = None,
    sample_weight: Any = None,
    feature_names: Iterable[str] | None = None,
    feature_groups: Mapping[str, Iterable[Column]] | None = None,
    keep: Iterable[Column] | Column | None = None,
    feature_costs: Mapping[Column, float] | None = None,
    max_cost: float | None = None,
    random_state: int | None = 0,
    verbose: int | Literal["auto"] = "auto",
) -> tuple[keras.Model, np.ndarray]:
    """Train a copy of a model down to a few of its features.

    The features are the model's inputs if it has several, and else the columns or channels of its
    input's last axis. The copy trains on the model's own loss under the ℓ2,1-2 penalty, loses
    its least useful features a few at a time, and is refitted for as long as its loss on held-out
    rows falls.

    Parameters
    ----------
    model : keras.Model
        A trained and compiled model, which is left as it was.
    X : array, DataFrame, dict, list or tf.data.Dataset
        The rows, as for `fit`. A dataset has batches with their targets.
    y : array, default=None
        The targets, as for `fit`.
    n_features_to_select : int or "auto", default=None
        A group counts as one. "auto" takes the fewest that are as good as all. Under
        `max_cost` it may be left out.
    validation_data : tuple or tf.data.Dataset, default=None
        Rows that `model` wasn't trained on. None holds out a fifth of X.
    class_weight : dict or "balanced", default=None
        None takes the weights that the model's outputs show it was trained with. An empty
        dict weighs all classes alike.
    sample_weight : array, default=None
        A weight for each row.
    feature_names : list of str, default=None
        None takes those of X's columns, or of the model's inputs.
    feature_groups : dict, default=None
        Names, each with the features that stay or go together.
    keep : list, default=None
        Features or groups that must stay.
    feature_costs : dict, default=None
        The cost of every feature or group.
    max_cost : float, default=None
        The most that the kept ones may cost.
    random_state : int, default=0
        The same seed gives the same result.
    verbose : int or "auto", default="auto"
        Print progress and scores. "auto" does so in a terminal or a notebook.

    Returns
    -------
    compact : keras.Model
        The smaller model. It is uncompiled, plain Keras, and loads without kfs.
    kept : ndarray
        The ascending positions of its features.

    Examples
    --------
    >>> import numpy as np
    >>> import keras
    >>> from kfs.keras import select
    >>> keras.utils.set_random_seed(0)
    >>> X = np.random.default_rng(0).normal(size=(300, 10)).astype("float32")
    >>> y = X[:, 2] - X[:, 7]
    >>> first = keras.layers.Dense(16, "relu")
    >>> model = keras.Sequential([keras.Input((10,)), first, keras.layers.Dense(1)])
    >>> model.compile(keras.optimizers.Adam(0.01), "mse")
    >>> history = model.fit(X, y, epochs=5, verbose=0)
    >>> compact, kept = select(model, X, y, 2, verbose=0)
    >>> kept.tolist(), compact(X[:, kept]).shape.as_list()
    ([2, 7], [300, 1])
    """
    is_auto, say = _is_auto(n_features_to_select), _printer(verbose)
    task = prepared(
        model,
        (X, y, sample_weight),
        None if is_auto else n_features_to_select,
        needs_k=not is_auto,
        validation_data=validation_data,
        class_weight=class_weight,
        feature_names=feature_names,
        constraints=(keep, feature_groups, feature_costs, max_cost),
        random_state=random_state,
    )
    if is_auto:
        ranking, fits, size = _every_size(task, say)
    else:
        ranking = task.search.rank(task.k, say=say)
        size = task.k or ranking.largest
        fits = task.search.fits(ranking, [size])
    fit = fits[size]
    if task.ends_on_everything:
        ranking = task.search.rank(size, on_everything=True)
        fit = task.search.on_everything(ranking, {size: fit})[size]
    kept = ranking.kept(size)
    _warn_of_constants(task.structure, kept)
    if say:
        say(_before_and_after(task, len(kept), fit.score, is_inferred=class_weight is None))
    return fit.bench.compact(kept, fit.state), kept


def selection_path(
    model: keras.Model,
    X: Any,
    y: Any = None,
    n_features_to_select: int | Literal["auto"] | None = None,
    *,
    validation_data: Any = None,
    class_weight: Mapping[int, float] | Literal["balanced"] | None = None,
    sample_weight: Any = None,
    feature_names: Iterable[str] | None = None,
    feature_groups: Mapping[str, Iterable[Column]] | None = None,
    keep: Iterable[Column] | Column | None = None,
    feature_costs: Mapping[Column, float] | None = None,
    max_cost: float | None = None,
    random_state: int | None = 0,
    verbose: int | Literal["auto"] = "auto",
) -> SelectionPath:
    """Do what `select` does for many sizes at once, to see what each feature is worth.

    Parameters
    ----------
    model : keras.Model
        A trained and compiled model, which is left as it was.
    X : array, DataFrame, dict, list or tf.data.Dataset
        The rows, as for `fit`. A dataset has batches with their targets.
    y : array, default=None
        The targets, as for `fit`.
    n_features_to_select : int, default=None
        A size to train besides the usual ones.
    validation_data : tuple or tf.data.Dataset, default=None
        Rows that `model` wasn't trained on. None holds out a fifth of X.
    class_weight : dict or "balanced", default=None
        None takes the weights that the model's outputs show it was trained with. An empty
        dict weighs all classes alike.
    sample_weight : array, default=None
        A weight for each row.
    feature_names : list of str, default=None
        None takes those of X's columns, or of the model's inputs.
    feature_groups : dict, default=None
        Names, each with the features that stay or go together.
    keep : list, default=None
        Features or groups that must stay.
    feature_costs : dict, default=None
        The cost of every feature or group.
    max_cost : float, default=None
        The most that the kept ones may cost.
    random_state : int, default=0
        The same seed gives the same result.
    verbose : int or "auto", default="auto"
        Print progress and scores. "auto" does so in a terminal or a notebook.

    Returns
    -------
    SelectionPath
        The scores at each size, and the models.

    Examples
    --------
    >>> import numpy as np
    >>> import keras
    >>> from kfs.keras import selection_path
    >>> keras.utils.set_random_seed(0)
    >>> X = np.random.default_rng(0).normal(size=(300, 4)).astype("float32")
    >>> y = X[:, 2] - X[:, 3]
    >>> first = keras.layers.Dense(16, "relu")
    >>> model = keras.Sequential([keras.Input((4,)), first, keras.layers.Dense(1)])
    >>> model.compile(keras.optimizers.Adam(0.01), "mse")
    >>> history = model.fit(X, y, epochs=5, verbose=0)
    >>> path = selection_path(model, X, y, verbose=0)
    >>> path.scores.n_features.tolist()
    [1, 2, 3, 4]
    """
    say = _printer(verbose)
    task = prepared(
        model,
        (X, y, sample_weight),
        None if _is_auto(n_features_to_select) else n_features_to_select,
        needs_k=False,
        validation_data=validation_data,
        class_weight=class_weight,
        feature_names=feature_names,
        constraints=(keep, feature_groups, feature_costs, max_cost),
        random_state=random_state,
    )
    ranking, fits, size = _every_size(task, say)
    if task.ends_on_everything:
        ranking = task.search.rank(None, to_the_end=True, on_everything=True)
        fits = {each: fit for each, fit in fits.items() if ranking.is_affordable(each)}
        fits, size = task.search.on_everything(ranking, fits), min(size, max(fits))
    _warn_of_constants(task.structure, ranking.kept(min(fits)))
    if say:
        n_kept = len(ranking.kept(size))
        say(_before_and_after(task, n_kept, fits[size].score, is_inferred=class_weight is None))
    return SelectionPath(ranking, fits, size, task.given, task.has_validation_data)


def _every_size(task: Task, say: Say) -> tuple[Order, dict[int, Refitted], int]:
    """Return the fits within the budget, and the smallest size that is as good as the full
    model.
    """
    ranking = task.search.rank(None, to_the_end=True, say=say)
    full, fewest = len(ranking.order), max(int(ranking.groups.required.sum()), 1)
    usual = {*range(1, _EVERY_SIZE_UP_TO + 1), *CURVE_SIZES, fewest}
    sizes = {size for size in usual if fewest <= size <= ranking.largest} | {full, task.k or full}
    sizes |= set() if ranking.is_affordable(full) else {ranking.largest}
    fits = task.search.fits(ranking, sizes, say)
    rivals = [fits[full].score, *([task.given] if task.has_validation_data else [])]
    fits = {size: fit for size, fit in fits.items() if ranking.is_affordable(size)}
    size = smallest_as_good(
        {size: fit.score for size, fit in fits.items()},
        min(rivals, key=lambda score: score.loss),
        constant_loss(task.model, task.held_out),
    )
    return ranking, fits, size


def _before_and_after(task: Task, n_kept: int, after: HeldOutScore, is_inferred: bool) -> str:
    rows = {
        "before": {"features": task.structure.n_features, **task.given.row},
        "after": {"features": n_kept, **after.row},
    }
    table = pd.DataFrame(list(rows.values()), index=list(rows))
    lines = [
        f"On {len(task.held_out):,} held-out rows:",
        table.to_string(float_format="{:.4g}".format),
    ]
    if not task.has_validation_data:
        lines += ["If the model was trained on them, 'before' is too good. Pass validation_data."]
    if task.class_weights and is_inferred:
        least = min(task.class_weights.values())
        weights = ", ".join(f"{at}: {w / least:.3g}" for at, w in task.class_weights.items())
        lines += [f"The model's outputs imply class_weight={{{weights}}}, so that was kept."]
    return "\n".join(lines)


def _warn_of_constants(structure: Structure, kept: np.ndarray) -> None:
    staying = structure.lanes.staying(kept)
    for port in structure.rigid_ports:
        if not staying[port.lanes].all():
            warnings.warn(
                f"Can't cut {port.step.label}, so the compact model feeds it constants for the "
                "dropped inputs. There it saves measurements, and not compute.",
                stacklevel=3,
            )
            return


def _is_auto(count: object) -> bool:
    return isinstance(count, str) and count == "auto"


def _printer(verbose: int | str) -> Say:
    if verbose == "auto":
        verbose = "ipykernel" in sys.modules or bool(sys.stdout and sys.stdout.isatty())
    return (lambda line: print(line, flush=True)) if verbose else None

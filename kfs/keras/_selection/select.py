"""`select` and `selection_path`."""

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
    """Train a copy of a trained, compiled model down to exactly that many features.

    >>> compact, kept = select(model, X, y, 10)
    >>> compact.predict(X[..., kept])

    The features are the model's inputs if it has several, and else the columns or channels of its
    input's last axis. The copy trains on the model's own loss under the ℓ2,1-2 penalty, loses
    its least useful features a few at a time, and is refitted for as long as its loss on held-out
    rows falls. `model` is left as it was.

    Args:
        X: an array, a DataFrame, a dict or list with a part for each input, or a
            `tf.data.Dataset` of batches, with `y=None`.
        n_features_to_select: a group counts as one. "auto" takes the fewest that are as good as
            all. Under `max_cost` it may be left out.
        validation_data: `(X, y)`, `(X, y, sample_weight)` or a dataset, of rows that `model`
            wasn't trained on. By default a fifth of X is held out.
        class_weight: as for `fit`, or "balanced". By default, the weights that the model's own
            outputs show it was trained with. `{}` weighs all classes alike.
        feature_names: by default those of X's columns, or of the model's inputs.
        feature_groups: names mapped to the features that stay or go together.
        keep: features or groups that must stay.
        feature_costs: the cost of every feature or group.
        max_cost: the most that the kept ones may cost.
        verbose: whether to print progress, and the scores before and after. "auto" does so in a
            terminal or a notebook.

    Returns:
        The compact model, which is uncompiled, plain Keras and loads without kfs; and the
        ascending positions of its features.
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

    >>> path = selection_path(model, X, y)
    >>> path.plot()
    >>> compact, kept = path.at(5)

    The arguments are `select`'s. `n_features_to_select` is a size to train besides the usual ones.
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
    """The fits within the budget, and the smallest size that is as good as the full model."""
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

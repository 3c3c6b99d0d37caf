"""The methods: each chooses columns, and then a model is fitted on what it chose."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.model import Model, Network, Panel
from kfs._core.recipe import CURVE_SIZES
from kfs._core.result import ALL_COLUMNS, COVARIATES, UNPRUNED, baseline_limit
from kfs._core.selection import Selection
from kfs._core.settings import Settings
from kfs._core.targets import Survival
from kfs._elimination.candidates import Candidates
from kfs._elimination.path import by_ranking
from kfs._encoding.training_set import TrainingSet
from kfs._linear import column_importance
from kfs._methods.additive import additive_order
from kfs._network.runtime import load_tensorflow


@dataclass(frozen=True)
class Goal:
    """Which models a fit needs. None of this changes the columns that a method chooses."""

    size: int | None = None  # a full model on the largest selection that is no larger than this
    brief: bool = False  # only its columns matter, so train that model briefly
    curve: bool = False  # a briefly trained model for every size on the curve
    baseline: bool = False  # a model on all the columns, and the others to compare with
    ranking: bool = False  # no model, only the order of the columns
    given: Selection | None = None  # a model on these columns, which were chosen already


@dataclass
class Models:
    chosen: Panel | None = None
    curve: list[Panel] = field(default_factory=list)  # largest first
    others: dict[str, Model] = field(default_factory=dict)  # to compare with


def check_method(data: Dataset, settings: Settings) -> None:
    """Refuse what a method would, before TensorFlow loads."""
    if settings.method != "orthogonal":
        return
    if isinstance(data.target, Survival):
        raise InputError("The orthogonal method has no survival loss. Use --method neural.")
    n_inputs = sum(len(data.categories.get(name, "x")) for name in data.names)
    if n_inputs < data.target.n_outputs:
        raise InputError(
            f"The orthogonal method needs at least as many columns as classes, and this data has "
            f"{n_inputs} columns for {data.target.n_outputs} classes. Use --method neural."
        )


def train_models(training: TrainingSet, settings: Settings, goal: Goal, seed: int) -> Models:
    load_tensorflow()
    from kfs._network.final_model import fit_model
    from kfs._network.fixed import train_at_fixed_strength

    def panel(selection: Selection, brief: bool) -> Panel:
        return selection.with_model(fit_model(training, selection.columns, settings, seed, brief))

    models, rng = Models(), np.random.default_rng(seed)
    if goal.baseline:
        models.others[ALL_COLUMNS] = fit_model(training, _all_columns(training), settings, seed)
    if goal.baseline and settings.covariates:
        covariates = np.array(settings.covariates)
        models.others[COVARIATES] = fit_model(training, covariates, settings, seed)
    if given := goal.given:
        is_empty = not len(given.columns)
        models.chosen = given.with_model(_no_model(training)) if is_empty else panel(given, False)
        return models
    if settings.method == "fixed":
        fitted = train_at_fixed_strength(training, _candidates(training, settings), settings, rng)
        models.chosen, models.others[UNPRUNED] = fitted
        return models

    for position, selection in enumerate(selections(training, settings, rng)):
        size, is_smallest = selection.size, selection.is_smallest
        if models.chosen is None and goal.size and (size <= goal.size or is_smallest):
            models.chosen = panel(selection, goal.brief)
            if not goal.curve:
                break
        is_largest = position == 0 and size < max(CURVE_SIZES)
        if goal.curve and (size in (*CURVE_SIZES, settings.size) or is_largest or is_smallest):
            models.curve.append(panel(selection, brief=True))
    return models


def rank_columns(training: TrainingSet, settings: Settings, seed: int) -> dict[str, np.ndarray]:
    """The best columns in order, by the path and by an additive model."""
    sizes, importance = np.full((2, len(training.data.names)), np.inf)
    for selection in selections(training, settings, np.random.default_rng(seed)):
        sizes[selection.columns] = selection.size
        importance[selection.columns] = selection.importance
    return {
        "path": np.lexsort((-importance, sizes))[: np.isfinite(sizes).sum()],
        "additive": additive_order(training, settings.feature_groups, seed),
    }


def _candidates(training: TrainingSet, settings: Settings) -> Candidates:
    schema = training.schema
    return Candidates(settings.feature_groups, schema.column, schema.varying, settings.size)


def selections(
    training: TrainingSet, settings: Settings, rng: np.random.Generator
) -> Iterator[Selection]:
    """Ever smaller ones, down to the fewest columns that the constraints allow."""
    if settings.method == "orthogonal":
        return _orthogonal_path(training, _candidates(training, settings), settings, rng)
    load_tensorflow()
    from kfs._network.path import shrinking_path

    return shrinking_path(training, _candidates(training, settings), settings, rng)


def _no_model(training: TrainingSet) -> Model:
    """Stands in the result of a run that selected nothing. It is never asked to predict."""
    n_outputs = training.data.target.n_outputs
    network = Network((np.zeros((0, n_outputs)),), (np.zeros(n_outputs),))
    return Model(training.data.target.task, training.schema.take(np.empty(0, int)), network)


def _all_columns(training: TrainingSet) -> np.ndarray:
    schema, inputs = training.schema, np.flatnonzero(training.schema.gain)
    if limit := baseline_limit(training.data):
        inputs = inputs[np.argsort(-np.maximum(*training.relevance(inputs)), kind="stable")[:limit]]
    return np.unique(schema.column[inputs])


def _orthogonal_path(
    training: TrainingSet, candidates: Candidates, settings: Settings, rng: np.random.Generator
) -> Iterator[Selection]:
    """Rank once with the linear selector, then cut the ranking shorter and shorter."""
    if not isinstance(training.data.X, np.ndarray):  # it needs dense rows
        candidates.screen(np.maximum(*training.relevance(candidates.inputs)))
    rows = training.encode(candidates.inputs, rng)
    return by_ranking(candidates, column_importance(rows.x, rows.y, settings.alpha, rows.weights))

"""The one solver signature: training rows, settings, a goal and a seed give a `SelectionPath`."""

import gc
import os
import threading
from collections.abc import Iterator

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError
from kfs._core.model import Panel, SelectionPath
from kfs._core.settings import CURVE_SIZES, Goal, Settings
from kfs._core.stage import Stage
from kfs._elimination.candidates import Pool
from kfs._elimination.saliency import Saliency
from kfs._encoding.training_set import Problem, baseline_limit
from kfs._linear import column_importance

_loading = threading.Lock()


def load_tensorflow() -> None:
    """Import it quietly, and from one thread at a time. It takes seconds, so this comes late."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with _loading:
        # The import makes a million objects and no garbage. Collecting would take a fifth of it.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            import kfs.keras  # noqa: F401
        finally:
            if was_collecting:
                gc.enable()


def check_solvable(data: Dataset, settings: Settings) -> None:
    """Refuse what a solver would, before TensorFlow loads."""
    if settings.method != "orthogonal":
        return
    if data.target.task == "survival":
        raise InputError("The orthogonal method has no survival loss. Use --method neural.")
    n_inputs = sum(len(data.categories.get(name, "x")) for name in data.names)
    if n_inputs < data.target.n_outputs:
        raise InputError(
            f"The orthogonal method needs at least as many columns as classes, and this data has "
            f"{n_inputs} columns for {data.target.n_outputs} classes. Use --method neural."
        )


def solve(problem: Problem, settings: Settings, goal: Goal, seed: int) -> SelectionPath:
    load_tensorflow()
    from kfs._network.final_model import polish, refit
    from kfs._network.fixed import train_at_fixed_strength
    from kfs._network.path import shrinking_path

    baseline = chosen = None
    if goal.baseline:
        baseline = refit(problem, settings, _baseline_inputs(problem), seed)
    if settings.method == "fixed":
        path = train_at_fixed_strength(problem, settings, seed)
        return SelectionPath(path.chosen, baseline=baseline, unpruned=path.unpruned)

    find_stages = shrinking_path if settings.method == "neural" else _orthogonal_path
    curve: list[Panel] = []
    affordable = (stage for stage in find_stages(problem, settings, seed) if stage.is_affordable)
    for position, stage in enumerate(affordable):
        if chosen is None and goal.size and (stage.size <= goal.size or stage.is_last):
            if goal.brief:
                chosen = stage.panel(polish(problem, settings, stage, seed))
            else:
                chosen = stage.panel(refit(problem, settings, stage.inputs, seed))
            if not goal.curve:
                break
        is_largest = position == 0 and stage.size < max(CURVE_SIZES)
        is_stop = stage.size in (*CURVE_SIZES, settings.size) or is_largest or stage.is_last
        if goal.curve and is_stop:
            curve.append(stage.panel(polish(problem, settings, stage, seed)))
    return SelectionPath(chosen, tuple(curve), baseline)


def _baseline_inputs(problem: Problem) -> np.ndarray:
    inputs = np.flatnonzero(problem.schema.gain)
    if limit := baseline_limit(problem.data):
        relevance = np.maximum(*problem.relevance(inputs))
        return np.sort(inputs[np.argsort(-relevance, kind="stable")[:limit]])
    return inputs


def _orthogonal_path(problem: Problem, settings: Settings, seed: int) -> Iterator[Stage]:
    """Rank once with the linear selector, then cut the ranking shorter and shorter."""
    rng, pool = np.random.default_rng(seed), Pool(problem, settings)
    if not isinstance(problem.data.X, np.ndarray):
        pool.screen(settings.recipe.screen)  # it needs dense rows
    block = problem.block(pool.inputs, rng)
    scores = column_importance(block.x, block.y, settings.alpha)
    while True:
        yield Stage.of(pool, scores)
        if not pool.can_shrink:
            return
        scores = scores[pool.shrink(Saliency(scores[:, None], pool.unit_of_input, None))]

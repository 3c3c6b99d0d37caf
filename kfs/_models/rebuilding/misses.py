"""Measure how far rebuilt rows are from the true ones, in each column's standard deviations."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kfs._core import recipe
from kfs._core.model import Model
from kfs._core.schema import Schema

Rebuild: TypeAlias = Callable[[np.ndarray], np.ndarray]  # from raw rows, to rows on the scale


class Misses(NamedTuple):
    """These are sums of squares: first of a model's misses, and then of the training means'."""

    by_row: np.ndarray  # rows × 2
    by_column: np.ndarray  # 2 × columns


def scoring_scale(schema: Schema) -> Schema:
    return replace(schema, clip=recipe.FARTHEST)


def by_model(model: Model, scale: Schema) -> Rebuild:
    network = model.network.rescaled(scale.gain, -scale.mean * scale.gain).in_float32()

    def rebuild(raw: np.ndarray) -> np.ndarray:
        outputs = network(model.schema.encode(raw[:, model.columns]).astype("f4"))
        return outputs.clip(-recipe.FARTHEST, recipe.FARTHEST, out=outputs)

    return rebuild


def by_projection(axes: np.ndarray, scale: Schema) -> Rebuild:
    return lambda raw: scale.encode(raw).astype("f4", copy=False) @ axes.T @ axes


def measure(
    rebuilds: Mapping[str, Rebuild], scale: Schema, blocks: Iterable[np.ndarray]
) -> dict[str, Misses]:
    """`blocks` hold raw rows of every column. Gaps don't count."""
    by_row: dict[str, list[np.ndarray]] = {name: [] for name in rebuilds}
    by_column = {name: np.zeros((2, len(scale.column))) for name in rebuilds}
    for raw in blocks:
        truth, gaps = scale.encode(raw).astype("f4", copy=False), np.nonzero(np.isnan(raw))
        deviations = np.vecdot(truth, truth), np.einsum("ij,ij->j", truth, truth)
        for name, rebuild in rebuilds.items():
            errors = rebuild(raw) - truth
            errors[gaps] = 0
            by_row[name].append(np.c_[np.vecdot(errors, errors), deviations[0]].astype(float))
            by_column[name] += np.einsum("ij,ij->j", errors, errors), deviations[1]
    return {name: Misses(np.concatenate(by_row[name]), by_column[name]) for name in rebuilds}

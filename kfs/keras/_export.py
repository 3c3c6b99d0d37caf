"""From a user's own Keras model to a compact, verified ONNX file."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing
from kfs._core.targets import Label
from kfs._deploy.calling import outputs_of
from kfs._deploy.onnx_file import write_onnx
from kfs.keras._probe import flat, probe_rows, without_half_precision
from kfs.keras._prune import compact_copy, warn_about


@dataclass(frozen=True)
class ExportSummary:
    """What `export` wrote."""

    kept: tuple[int, ...]  # ascending positions among the model's `n_inputs` inputs
    features: tuple[str, ...]  # their names
    n_inputs: int
    parameters_before: int
    parameters_after: int
    difference: float  # the largest between the file and Keras, on random rows
    moved: float  # how far the threshold moved the outputs on those rows


def export(
    model: keras.Model,
    path: Path | str,
    *,
    feature_names: Iterable[str] | None = None,
    classes: Iterable[Label] | None = None,
    threshold: float = 0.0,
) -> ExportSummary:
    """Prune `model` and write it as an ONNX file that reads only the inputs it kept.

    >>> summary = export(model, "panel.onnx", feature_names=table.columns)
    >>> summary.features
    ('glucose', 'age')

    The file has the float32 input `features` and the output `output`. It is compared with
    `model` in onnxruntime first, and a failed export leaves `path` as it was.

    `feature_names` names all of the model's inputs, by default `x0`, `x1` and so on. `classes`
    names the columns of a classifier's output. `threshold` is that of `prune`.
    """
    compact, kept = compact_copy(model, threshold, in_float32=True)
    if len(model.outputs) != 1:
        raise InputError(
            f"{model.name!r} has {len(model.outputs)} outputs, and the file can have one. "
            "Export keras.Model(model.input, one_output), or join them with Concatenate."
        )
    n_inputs = math.prod(model.inputs[0].shape[1:])
    names = _checked_names(feature_names, n_inputs)
    card = ModelCard(
        features=[names[position] for position in kept],
        positions=kept.tolist(),
        n_columns=n_inputs,
        classes=_checked_classes(classes, model.outputs[0].shape[-1]),
    )
    moved = warn_about(model, compact, kept, threshold)
    probe = probe_rows(model)
    expected = None if moved else outputs_of(without_half_precision(model), probe)
    return ExportSummary(
        kept=tuple(card.positions),
        features=tuple(card.features),
        n_inputs=n_inputs,
        parameters_before=model.count_params(),
        parameters_after=compact.count_params(),
        difference=write_onnx(compact, path, card, flat(probe)[:, kept], expected),
        moved=moved,
    )


def _checked_names(feature_names: Iterable[str] | None, n_inputs: int) -> list[str]:
    if feature_names is None:
        return [f"x{position}" for position in range(n_inputs)]
    names = [str(name) for name in _distinct("feature_names", feature_names)]
    if len(names) != n_inputs:
        raise InputError(
            f"feature_names has {len(names):,} names, and the model has {n_inputs:,} inputs. "
            "Name every input, in order, including those that will be dropped."
        )
    return names


def _checked_classes(classes: Iterable[Label] | None, n_outputs: int) -> list[Label]:
    if classes is None:
        return []
    labels = _distinct("classes", classes)
    if len(labels) != max(n_outputs, 2):  # one output is the probability of the second class
        raise InputError(
            f"classes has {len(labels):,} labels, and the model's output has {n_outputs:,} "
            "columns. Give one label a column, or two for a single probability."
        )
    return labels


def _distinct(argument: str, values: Iterable[Label]) -> list[Label]:
    """The values as JSON can hold them. Two that read the same couldn't be told apart."""
    if isinstance(values, str | set) or not isinstance(values, Iterable):
        raise InputError(f"{argument} must be a list, in order. Got {values!r}.")
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    if repeated := [text for text, count in Counter(map(str, items)).items() if count > 1]:
        raise InputError(f"{argument} repeats {listing(repeated)}. Make them distinct.")
    return [item if isinstance(item, Label) else str(item) for item in items]

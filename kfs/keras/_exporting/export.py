"""Go from a user's own Keras model to a compact, verified ONNX file or C header."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import keras

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.targets import Label
from kfs._deploy.c_header import Footprint, write_header
from kfs._deploy.calling import outputs_of
from kfs._deploy.destination import Destination
from kfs._deploy.onnx_file import write_onnx
from kfs.keras._arguments import checked_names, distinct
from kfs.keras._exporting.dense_stack import as_program
from kfs.keras._exporting.portable import portable
from kfs.keras._surgery.origin import Origin
from kfs.keras._surgery.probe import only, probe_rows, without_half_precision
from kfs.keras._surgery.prune import collapse, compact_copy, warn_about
from kfs.keras._surgery.structure import Structure

_one_at_a_time = threading.Lock()  # Keras's names and Python's warning filters are global


@dataclass(frozen=True)
class ExportSummary:
    """Hold what `export` wrote."""

    kept: tuple[int, ...]  # ascending positions among `n_inputs`
    features: tuple[str, ...]  # their names
    n_inputs: int  # of the model, or of the one that `select` or `prune` cut it from
    parameters_before: int
    parameters_after: int
    difference: float  # the largest between the file and Keras, on random rows
    moved: float  # how far the threshold moved the outputs on those rows
    footprint: Footprint | None = None  # of a C header


def export(
    model: keras.Model,
    path: Path | str,
    *,
    feature_names: Iterable[str] | None = None,
    classes: Iterable[Label] | None = None,
    threshold: float = 0.0,
    int8: bool = False,
    overwrite: bool = False,
) -> ExportSummary:
    """Prune `model`, and write it as an ONNX file or a C header.

    The file reads only the features that were kept. It is compared with `model` first, and a
    failed export leaves `path` as it was.

    Parameters
    ----------
    model : keras.Model
        A Sequential or Functional model.
    path : str or Path
        The file to write. A name that ends in .h gives a C header.
    feature_names : list of str, default=None
        The names of all the model's features. None takes those that `select` knew, those of
        named inputs, or `x0`, `x1` and so on.
    classes : list, default=None
        The labels of a classifier's outputs.
    threshold : float, default=0.0
        Features whose rows have up to this Euclidean norm go too. That changes the outputs,
        and a warning says by how much.
    int8 : bool, default=False
        Store a header's weights in 8 bits.
    overwrite : bool, default=False
        Replace a file that isn't an unchanged export.

    Returns
    -------
    ExportSummary
        The `features` that the file reads, its number of parameters, and its `difference`
        from Keras.

    Examples
    --------
    >>> import numpy as np
    >>> import keras
    >>> from kfs.keras import export
    >>> model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    >>> model.layers[0].set_weights([np.array([[2.0], [0.0], [-1.0]]), np.zeros(1)])
    >>> export(model, "panel.onnx", feature_names=["glucose", "height", "age"]).features
    ('glucose', 'age')
    """
    to = Destination(Path(path), overwrite, int8=int8)
    with _one_at_a_time:
        structure = Structure(model)
        # In float32, or dead units would be folded into biases that round them.
        exact = without_half_precision(model)
        compact, kept = compact_copy(structure if exact is model else Structure(exact), threshold)
        if message := collapse(structure, compact, kept):
            raise InputError(f"{message} No file was written.")
        origin = _named(structure.origin, feature_names).narrowed(kept)
        labels = _checked_classes(classes, model)
        card = ModelCard(origin.features, origin.positions, origin.n_features, classes=labels)
        moved = warn_about(structure, compact, kept, threshold)
        probe = probe_rows(structure)
        rows, footprint = only(structure, probe, kept), None
        source, its_rows = (compact, rows) if moved else (structure.model, probe)
        expected = outputs_of(without_half_precision(source), its_rows)
        if to.is_header:
            footprint = write_header(as_program(compact), to, card, rows[0], expected)
            difference = footprint.difference
        else:
            difference = write_onnx(
                portable(compact, origin.is_named),
                to,
                card,
                rows if origin.is_named else rows[0],
                expected,
            )
    return ExportSummary(
        kept=tuple(card.positions),
        features=tuple(card.features),
        n_inputs=card.n_columns,
        parameters_before=model.count_params(),
        parameters_after=compact.count_params(),
        difference=difference,
        moved=moved,
        footprint=footprint,
    )


def _named(origin: Origin, feature_names: Iterable[str] | None) -> Origin:
    """A compact model takes the names of its own features, or of all that it was cut from."""
    if feature_names is None:
        return origin
    names = checked_names(feature_names, len(origin.positions), origin.n_features)
    is_all = len(names) > len(origin.positions)
    return replace(origin, names=[names[at] for at in origin.positions] if is_all else names)


def _checked_classes(classes: Iterable[Label] | None, model: keras.Model) -> list[Label]:
    if classes is None:
        return []
    if len(model.outputs) > 1:
        raise InputError(f"classes names one output, and the model has {len(model.outputs)}.")
    labels, n_outputs = distinct("classes", classes), model.outputs[0].shape[-1]
    if len(labels) != max(n_outputs, 2):  # one output is the probability of the second class
        raise InputError(
            f"classes has {len(labels):,} labels, and the model's output has {n_outputs:,} "
            "columns. Give one label a column, or two for a single probability."
        )
    return labels

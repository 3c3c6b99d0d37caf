"""Find out ahead of a long training whether its result can be exported."""

import tempfile
from pathlib import Path

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._deploy.calling import outputs_of
from kfs._deploy.destination import Destination
from kfs._deploy.onnx_file import write_onnx
from kfs.keras._exporting.portable import portable
from kfs.keras._surgery import kinds
from kfs.keras._surgery.graph import Step
from kfs.keras._surgery.probe import probe_rows, without_half_precision
from kfs.keras._surgery.structure import Structure

_CONVERTIBLE = kinds.DISCRETE | {"Dense", "Embedding", "LayerNormalization", "Reshape", "Softmax"}


def onnx_obstacle(structure: Structure) -> str | None:
    """Say why the model can't be written as ONNX.

    Converting takes seconds, so it is tried only for layers that aren't known to convert.
    """
    steps, origin = structure.graph.steps, structure.origin
    is_known = all(map(_is_known, steps))
    if is_known and not any(kinds.kind(step.op) in kinds.DISCRETE for step in steps):
        return None
    try:
        copy = portable(structure.model, structure.is_named)
        if not is_known:
            rows = probe_rows(structure)
            expected = outputs_of(without_half_precision(structure.model), rows)
            card = ModelCard(origin.features, origin.positions, origin.n_features)
            with tempfile.TemporaryDirectory() as folder:
                probe = rows if structure.is_named else rows[0]
                write_onnx(copy, Destination(Path(folder, "trial.onnx")), card, probe, expected)
    except InputError as error:
        return str(error)
    return None


def _is_known(step: Step) -> bool:
    activation = getattr(step.op, "activation", None)
    if activation and not kinds.is_common_activation(activation):
        return False
    passes_on = (kinds.keeps_channels, kinds.is_flatten, kinds.is_concatenation, kinds.is_merge)
    is_listed = kinds.kind(step.op) in _CONVERTIBLE | {"Activation"}
    return is_listed or bool(kinds.input_kernels(step.op)) or any(test(step) for test in passes_on)

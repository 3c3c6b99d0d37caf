"""Export a trained panel, which needs no TensorFlow."""

from dataclasses import replace

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.model import Model
from kfs._deploy.c_header import Footprint, write_panel_header
from kfs._deploy.destination import Destination
from kfs._deploy.onnx_outputs import (
    add_class_names,
    add_interval,
    add_outputs,
    finished,
    output_name,
)
from kfs._deploy.panel_graph import panel_graph
from kfs._deploy.precision import imprecise_columns, probe, probe_inputs
from kfs._deploy.session import by_column
from kfs._deploy.verifying import write_verified


def drop_small_rows(model: Model, threshold: float) -> tuple[Model, np.ndarray, float]:
    """Return the smaller model, the positions of its columns, and how far the outputs moved."""
    schema, network = model.schema, model.network
    first = np.hstack([part for part in (network.kernels[0], network.skip) if part is not None])
    staying = np.sqrt(np.bincount(schema.source, np.square(first).sum(axis=1))) > threshold
    if not staying.any():
        raise InputError(f"A threshold of {threshold:g} would drop every column. Lower it.")
    smaller, rows = model.narrowed(staying), probe(schema)
    moved = np.abs(smaller.predict(rows[:, staying]) - model.predict(rows)).max()
    return smaller, np.flatnonzero(staying), float(moved)


def export_panel(model: Model, card: ModelCard, to: Destination) -> Footprint | float:
    """Write the file, once it agrees with the model on rows like the training rows.

    Return what a C header needs, or by how much an ONNX file differs from the model.
    """
    rows = probe_inputs(model, card)
    if to.is_header:
        return write_panel_header(model, card, to, rows)
    if to.label_index and not card.classes:
        raise InputError(f"--label-index is for classes, and this is a {card.task} model.")
    card = replace(card, label_index=to.label_index)
    dtype = "f8" if to.float64 or len(imprecise_columns(model)) else "f4"
    is_named = to.inputs == "named" or (to.inputs is None and bool(card.categories))
    graph = panel_graph(model, card, dtype, is_named)
    add_outputs(graph, card)
    if is_named and card.classes:
        add_class_names(graph, card)
    if to.interval is not None:
        add_interval(graph, card, to.interval)
    feed = by_column(card, rows.astype(dtype)) if is_named else {"features": rows.astype(dtype)}
    exact = model.predict(card.normalised(rows))
    return write_verified(finished(graph, card), to, feed, [output_name(card)], exact, card.task)

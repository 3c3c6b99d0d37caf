"""Write and read the files that a finished run leaves, as docs/deploying.md describes them."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.model import Model, Panel
from kfs._store import ownership, packing
from kfs._store.ownership import (
    COEFFICIENTS,
    FEATURES,
    MODEL,
    PANELS,
    PREDICTIONS,
    REPORT,
    RESULT,
)
from kfs._store.results import read_table, write_figures, write_results

FORMAT = 4


@dataclass(frozen=True)
class Contents:
    """This is a run folder in memory.

    An earlier release's lacks some parts, which are then empty.
    """

    record: dict[str, Any]
    card: ModelCard
    panel: Panel | None  # None if nothing was selected
    other_panels: Sequence[tuple[ModelCard, Panel]]
    features: pd.DataFrame
    predictions: pd.DataFrame
    coefficients: pd.DataFrame | None
    report: str | Callable[[], str]  # drawing it takes a second, so it can wait until it is needed
    figures: Callable[[], Mapping[str, Any]]  # by name, a `Drawing` or the text of a stored SVG


def write_run(
    folder: Path,
    contents: Contents,
    report: str,
    figures: Mapping[str, str],
    write_model: Callable[[Path], object],
) -> None:
    """`write_model` saves the Keras model, if the run has one."""
    features = contents.features
    if "above_noise" in features:
        features = features.assign(above_noise=np.where(features.above_noise, "true", "false"))
    tables = {
        FEATURES: features,
        PREDICTIONS: contents.predictions,
        COEFFICIENTS: contents.coefficients,
    }
    shipped = [(contents.card, contents.panel)] if contents.panel else []
    models = {MODEL: write_model} if shipped else {}
    models[PANELS] = partial(packing.write, value=[*shipped, *contents.other_panels])
    write_figures(folder, figures)
    write_results(folder, contents.record | {"format": FORMAT}, report, tables, models)


def read_run(folder: Path, shipped: Callable[[], Model]) -> Contents:
    """`shipped` gives the run's model, if it has one."""
    record, card = read_record(folder)
    n_rows = record.get("table_rows", {})

    def table(name: str, *texts: str) -> pd.DataFrame:
        return read_table(folder / name, texts, n_rows.get(name, 0))

    features = table(FEATURES, "feature", "group", "stand_ins", "block")
    coefficients = table(COEFFICIENTS, "term", "outcome")
    labelled = ["truth", "prediction"] if card.classes else []
    predictions = table(PREDICTIONS, card.reader.get("id") or "id", "id", "site", *labelled)
    labels = {str(label): label for label in card.classes}
    for name in predictions.columns.intersection(labelled):
        predictions[name] = predictions[name].map(labels)
    return Contents(
        record,
        card,
        _panel(record, card, shipped(), features) if card.features else None,
        [pair for pair in read_panels(folder) if pair[1].size != record["k"]],
        features,
        predictions,
        coefficients if len(coefficients) else None,
        (folder / REPORT).read_text("utf-8") if (folder / REPORT).is_file() else "",
        {path.stem: path.read_text("utf-8") for path in ownership.figure_files(folder)}.copy,
    )


def read_result(folder: Path) -> tuple[dict[str, Any], ModelCard]:
    """Return the record and the card of a run that has a model."""
    record, card = read_record(folder)
    if not card.features:
        raise InputError(
            f"The run in {folder} selected no column, so it has no model. For the best few "
            "columns regardless, run kfs-train with -k in place of --fdr."
        )
    return record, card


def read_record(folder: Path) -> tuple[dict[str, Any], ModelCard]:
    path = folder / RESULT
    if not path.is_file():
        raise InputError(
            f"{folder} has no {RESULT}, so it isn't a finished run. "
            "If kfs-train was interrupted, give the same command again to resume."
        )
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        if record["format"] <= FORMAT:
            return record, ModelCard.from_record(record["model"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Remove it, and run kfs-train again.") from None
    raise InputError(
        f"{path} has format {record['format']}, and this kfs reads formats up to {FORMAT}. "
        "Upgrade kfs."
    )


def read_panels(folder: Path) -> list[tuple[ModelCard, Panel]]:
    """From format 3 on, the first is the one that ships."""
    stored = packing.load(folder / PANELS)
    if stored is None:
        raise InputError(f"{folder / PANELS} is missing or damaged. Run kfs-train again.")
    return stored


def panel_of_size(panels: Sequence[tuple[ModelCard, Panel]], size: int) -> tuple[ModelCard, Panel]:
    by_size = {panel.size: (card, panel) for card, panel in panels}
    if size not in by_size:
        sizes = ", ".join(map(str, sorted(by_size))) or "no other size"
        raise InputError(
            f"This run has no panel of size {size}. It has {sizes}. "
            f"For that size, run kfs-train with -k {size}."
        )
    return by_size[size]


def _panel(record: dict[str, Any], card: ModelCard, model: Model, features: pd.DataFrame) -> Panel:
    """A model from a Keras file counts its columns from 0, and a panel's are the table's."""
    schema = replace(model.schema, column=np.take(card.positions, model.schema.source))
    shares = dict(zip(record["selected"], features.get("importance", ()), strict=False))
    importance = np.array([shares.get(name, 0.0) for name in card.columns])
    return Panel(record["k"], record.get("cost", 0.0), replace(model, schema=schema), importance)

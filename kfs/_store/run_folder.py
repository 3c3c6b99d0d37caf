"""The files that a finished run leaves, as docs/deploying.md describes them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._core.model import Model, Panel
from kfs._store import packing
from kfs._store.files import CsvWriter, spreadsheet_safe
from kfs._store.ownership import (
    COEFFICIENTS,
    FEATURES,
    PANELS,
    PREDICTIONS,
    REPORT,
    RESULT,
    recorded_path,
)

FORMAT = 3
BLOCK_ROWS = 20_000


@dataclass(frozen=True)
class Contents:
    """A run folder in memory. An earlier release's lacks some parts, which are then empty."""

    record: dict[str, Any]
    card: ModelCard
    panel: Panel | None  # None if nothing was selected
    other_panels: Sequence[tuple[ModelCard, Panel]]
    features: pd.DataFrame
    predictions: pd.DataFrame
    coefficients: pd.DataFrame | None
    report: str | Callable[[], str]  # drawing it takes a second, so it can wait until it is needed


def write_run(folder: Path, contents: Contents, report: str) -> None:
    """Write all but the Keras model. result.json comes last: it marks the run as finished."""
    features = contents.features
    if "above_noise" in features:
        features = features.assign(above_noise=np.where(features.above_noise, "true", "false"))
    tables = {
        FEATURES: features,
        PREDICTIONS: contents.predictions,
        COEFFICIENTS: contents.coefficients,
    }
    for name, table in tables.items():
        if table is not None and len(table.columns):
            _write_table(folder / name, table)
    shipped = [(contents.card, contents.panel)] if contents.panel else []
    packing.save(folder / PANELS, [*shipped, *contents.other_panels])
    record = json.dumps(contents.record | {"format": FORMAT}, indent=2, ensure_ascii=False)
    for name, text in ((REPORT, report), (RESULT, record + "\n")):
        if text:
            with recorded_path(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_run(folder: Path, shipped: Callable[[], Model]) -> Contents:
    """`shipped` gives the run's model, if it has one."""
    record, card = read_record(folder)
    features = _read_table(folder / FEATURES, ["feature", "group", "stand_ins"])
    predictions = _read_predictions(folder / PREDICTIONS, card)
    coefficients = _read_table(folder / COEFFICIENTS, ["term"])
    return Contents(
        record,
        card,
        _panel(record, card, shipped(), features) if card.features else None,
        [pair for pair in read_panels(folder) if pair[1].size != record["k"]],
        features,
        predictions,
        coefficients if len(coefficients) else None,
        (folder / REPORT).read_text("utf-8") if (folder / REPORT).is_file() else "",
    )


def read_result(folder: Path) -> tuple[dict[str, Any], ModelCard]:
    """The record and the card of a run that has a model."""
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
        raise InputError(f"{path} is damaged. Run kfs-train again to rewrite it.") from None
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


def read_panel(folder: Path, size: int) -> tuple[ModelCard, Panel]:
    return panel_of_size(read_panels(folder), size)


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


def _write_table(path: Path, table: pd.DataFrame) -> None:
    with recorded_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = CsvWriter(file)
        writer.write_header(table.columns)
        for start in range(0, len(table), BLOCK_ROWS):
            columns = (column for _, column in table[start : start + BLOCK_ROWS].items())
            writer.write_columns(np.ma.array(c.to_numpy(), mask=c.isna()) for c in columns)


def _read_predictions(path: Path, card: ModelCard) -> pd.DataFrame:
    labelled = ["truth", "prediction"] if card.classes else []
    table = _read_table(path, [card.reader.get("id") or "id", "id", *labelled])
    labels = {str(label): label for label in card.classes}
    return table.assign(**{name: table[name].map(labels) for name in labelled if name in table})


def _read_table(path: Path, texts: Sequence[str]) -> pd.DataFrame:
    """`texts` are the columns that hold the user's text."""
    if not path.is_file():
        return pd.DataFrame()
    table = pd.read_csv(path, dtype=dict.fromkeys(texts, str), keep_default_na=False, na_values="")
    found = {name: table[name].map(_as_given, "ignore") for name in texts if name in table}
    return table.assign(**found).rename(columns=_as_given)


def _as_given(text: str) -> str:
    return text[1:] if spreadsheet_safe(text[1:]) == text else text

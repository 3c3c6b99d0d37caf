"""predictions.csv: what each row was predicted to be by the fold that held it out."""

import csv
from pathlib import Path

import numpy as np

from kfs._core.result import PANEL
from kfs._core.run import Run
from kfs._store.files import atomic_path, csv_cells, spreadsheet_safe

BLOCK_ROWS = 20_000


def write_predictions(path: Path, run: Run) -> None:
    result, card = run.result, run.card
    rows, outputs = result.held_out()
    folds = np.repeat(range(1, len(result.folds) + 1), [len(fold.rows) for fold in result.folds])
    # A table of every rebuilt value would be as large as the data.
    misses = ["squared_error", "squared_deviation"], list(outputs.T)
    header, columns = misses if run.is_unsupervised else _predicted(run)
    header = ["fold", *header]
    columns = [rows + 1 if run.ids is None else run.ids[rows], folds, *columns]
    id_name = "row" if run.ids is None else card.reader.get("id") or "id"
    order = np.argsort(rows)
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(spreadsheet_safe, ["id" if id_name in header else id_name, *header]))
        for part in np.array_split(order, len(order) // BLOCK_ROWS + 1):
            writer.writerows(zip(*(csv_cells(column[part]) for column in columns), strict=True))


def _predicted(run: Run) -> tuple[list[str], list[np.ndarray]]:
    target, result = run.data.target, run.result
    (rows, outputs), predicted = result.held_out(), result.decisions(target)
    truth, has_probabilities = target.values[rows], target.activation != "linear"
    if target.classes:
        labels = np.array([str(label) for label in target.classes], dtype=object)
        truth, predicted = labels[truth], labels[predicted]
    truth, predicted = (values.reshape(len(rows), -1) for values in (truth, predicted))
    header = [f"truth_{name}" for name in target.names] if truth.shape[1] > 1 else ["truth"]
    header += run.card.prediction_header(predicted.shape[1], has_probabilities)
    probabilities = outputs.T if has_probabilities else ()
    return header, [*truth.T, *predicted.T, *probabilities, *_survival(run).T]


def _survival(run: Run) -> np.ndarray:
    """At the final model's horizons, from each fold's own baseline hazard."""
    times, parts = run.card.horizons, []
    for fold in run.result.folds:
        if times and fold.hazard and len(fold.hazard.times):
            card = run.card.with_hazard(fold.hazard.times, fold.hazard.cumulative)
            parts.append(card.survival(fold.outputs[PANEL][:, 0], times))
        else:
            parts.append(np.full((len(fold.rows), len(times)), np.nan))
    return np.concatenate(parts).astype(np.float32)

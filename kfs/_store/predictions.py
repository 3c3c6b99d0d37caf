"""predictions.csv: what each row was predicted to be by the fold that held it out."""

import numpy as np
import pandas as pd

from kfs._core.result import PANEL
from kfs._core.run import Run


def held_out_predictions(run: Run) -> pd.DataFrame:
    result = run.result
    rows, outputs = result.held_out()
    folds = np.repeat(range(1, len(result.folds) + 1), [len(fold.rows) for fold in result.folds])
    # A table of every rebuilt value would be as large as the data.
    misses = ["squared_error", "squared_deviation"], list(outputs.T)
    header, columns = misses if run.is_unsupervised else _predicted(run)
    header, ids = ["fold", *header], run.source.ids
    id_name = "row" if ids is None else run.source.id_name
    header.insert(0, "id" if id_name in header else id_name)
    columns, order = [rows + 1 if ids is None else ids[rows], folds, *columns], np.argsort(rows)
    return pd.DataFrame(dict(enumerate(column[order] for column in columns))).set_axis(
        header, axis=1
    )


def _predicted(run: Run) -> tuple[list[str], list[np.ndarray]]:
    target, result = run.data.target, run.result
    (rows, outputs), predicted = result.held_out(), result.decisions(target)
    truth, has_probabilities = target.values[rows], target.activation != "linear"
    if target.classes:
        labels = pd.Series(target.classes).to_numpy()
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

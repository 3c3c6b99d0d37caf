"""predictions.csv: what each row was predicted to be by the fold that held it out."""

import numpy as np
import pandas as pd

from kfs._core.run import Run


def held_out_predictions(run: Run) -> pd.DataFrame:
    result = run.result
    rows, outputs = result.held_out()
    folds = np.repeat(range(1, len(result.folds) + 1), [len(fold.rows) for fold in result.folds])
    # A table of every rebuilt value would be as large as the data.
    misses = ["squared_error", "squared_deviation"], list(outputs.T)
    header, columns = misses if run.is_unsupervised else run.evidence.held.table(run.card)
    if guesses := [np.tile(f.guess, (len(f.rows), 1)) for f in result.folds if f.guess is not None]:
        names = run.data.target.names
        header += [f"chance_{name}" for name in names] if len(names) > 1 else ["chance"]
        columns += list(np.concatenate(guesses).T)
    header, ids = ["fold", *header], run.source.ids
    id_name = "row" if ids is None else run.source.id_name
    header.insert(0, "id" if id_name in header else id_name)
    columns, order = [rows + 1 if ids is None else ids[rows], folds, *columns], np.argsort(rows)
    return pd.DataFrame(dict(enumerate(column[order] for column in columns))).set_axis(
        header, axis=1
    )

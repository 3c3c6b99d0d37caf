"""predictions.csv has what each row was predicted to be by the fold that held it out."""

import numpy as np
import pandas as pd

from kfs._core.run import Run


def held_out_predictions(run: Run) -> pd.DataFrame:
    result = run.result
    rows, outputs = result.held_out()
    repeats, sizes = result.repeat_of_fold, [len(fold.rows) for fold in result.folds]
    folds = np.repeat(np.arange(len(sizes)) - np.searchsorted(repeats, repeats) + 1, sizes)
    # A table of every rebuilt value would be as large as the data.
    misses = ["squared_error", "squared_deviation"], list(outputs.T)
    header, columns = misses if run.is_unsupervised else run.evidence.held.table(run.card)
    if guesses := [np.tile(f.guess, (len(f.rows), 1)) for f in result.folds if f.guess is not None]:
        names = run.data.target.names
        header += [f"chance_{name}" for name in names] if len(names) > 1 else ["chance"]
        columns += list(np.concatenate(guesses).T)
    if result.n_repeats > 1:
        header, columns = [*header, "repeat"], [*columns, np.repeat(repeats + 1, sizes)]
    if sites := run.data.sites:
        header, columns = (
            [*header, "site"],
            [*columns, np.array(sites.names, object)[sites.codes[rows]]],
        )
    table = with_ids(["fold", *header], [folds, *columns], rows, run.source.ids, run.source.id_name)
    return table.iloc[np.argsort(rows, kind="stable")].reset_index(drop=True)


def with_ids(
    header: list[str],
    columns: list[np.ndarray],
    rows: np.ndarray,
    ids: np.ndarray | None,
    name: str,
) -> pd.DataFrame:
    """Make a table that opens with these rows' ids, or else with their numbers from 1."""
    name, first = ("row", rows + 1) if ids is None else (name, ids[rows])
    table = pd.DataFrame(dict(enumerate([first, *columns])))
    return table.set_axis(["id" if name in header else name, *header], axis=1)

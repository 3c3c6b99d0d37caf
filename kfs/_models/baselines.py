"""A panel is compared with chance, two lassos and trees, each in the family's view."""

from collections.abc import Iterable

import numpy as np

from kfs._core.dataset import Matrix
from kfs._core.matrix import dense_blocks, read, sample_rows
from kfs._core.result import BOOSTING, CHANCE, FOREST, LASSO, TUNED_LASSO, baseline_rows
from kfs._encoding.training_set import HELD_CELLS, TrainingSet
from kfs._models.lassos import lasso_inputs, tuned_lasso
from kfs._models.trees import Predict, boosting, forest, linear

MOST_INPUTS = 5000  # a wider table is cut to its most relevant inputs
LONG_TABLE, MOST_BOOSTED_OUTPUTS = 5000, 30  # beyond the first, a forest would see only a sample
FEWEST_BOOSTED = 50  # columns, for which a very long table gives up some rows


def chance(training: TrainingSet) -> np.ndarray:
    """Return the one row of outputs that suits the training rows best."""
    return linear(training, np.zeros((len(training.rows), 0)))(np.zeros((1, 0)))[0]


def baseline_outputs(
    training: TrainingSet, X: Matrix, test: np.ndarray, n_columns: int, kept: np.ndarray, seed: int
) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Return each one's outputs for these rows of `X`, and how many columns it reads.

    The plain lasso has `n_columns`. Both lassos have those in the mask `kept`, unpenalised.
    """
    data, rng = training.data, np.random.default_rng(seed)
    inputs = np.flatnonzero(training.schema.gain)
    required = inputs[kept[training.schema.column[inputs]]]
    schema = training.schema.take(np.union1d(training.screen(inputs, MOST_INPUTS), required))
    sample = training.take(sample_rows(len(training.rows), baseline_rows(data), rng))
    x = np.concatenate([block.astype("f4") for block in schema.encoded_blocks(data.X, sample.rows)])

    is_kept = kept[schema.column]
    kernel = tuned_lasso(sample, x, is_kept, seed)
    head = linear(sample, x @ kernel)  # which undoes the shrinking, and the classes' weights
    models: dict[str, Predict] = {TUNED_LASSO: lambda rows: head(rows @ kernel)}
    sizes = {LASSO: n_columns, TUNED_LASSO: len(np.unique(schema.column[kernel.any(axis=1)]))}
    if n_columns:
        chosen = lasso_inputs(x, sample.signal, sample.weights, schema.column, is_kept, n_columns)
        # It is refitted, as the lasso shrinks its columns far too much while they are few.
        refitted = linear(sample, x[:, chosen])
        models[LASSO] = lambda rows: refitted(rows[:, chosen])
    guess = np.tile(chance(training), (len(test), 1))
    found = {CHANCE: guess, LASSO: guess}
    if data.n_rows > LONG_TABLE and data.target.network_width <= MOST_BOOSTED_OUTPUTS:
        most = max(HELD_CELLS // 4 // len(training.rows), FEWEST_BOOSTED)
        is_wide = len(training.schema.varying) > most
        columns = np.unique(
            training.schema.column[training.screen(inputs, most) if is_wide else inputs]
        )
        rows = training.take(sample_rows(len(training.rows), HELD_CELLS // len(columns), rng))
        boosted = boosting(rows, read(data.X, rows.rows, columns), columns, seed)
        found |= _outputs({BOOSTING: boosted}, dense_blocks(X, test, columns))
        sizes[BOOSTING] = len(columns)
    else:
        models[FOREST], sizes[FOREST] = forest(sample, x, seed), len(schema.columns)
    return found | _outputs(models, schema.encoded_blocks(X, test)), sizes


def _outputs(models: dict[str, Predict], blocks: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    parts = zip(*([model(rows) for model in models.values()] for rows in blocks), strict=True)
    return dict(zip(models, map(np.concatenate, parts), strict=True))

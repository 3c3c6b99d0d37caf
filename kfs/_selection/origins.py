"""Trace each input of a pipeline's selector back to its column of X."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from kfs._core.errors import InputError
from kfs._core.matrix import sample_rows
from kfs._intake.cells import positional_names
from kfs._selection.pipelines import brief, steps_of

MADE_UP = -1  # the origin of a column that is no column of X
TRACED_ROWS = 300
SAME, ALIKE = 0.999, 0.8  # rank correlations: of a rescaled column, and of one scaled row by row


def input_origins(pipeline: Any, X: Any) -> np.ndarray:
    """Trace the inputs of the fitted pipeline's last selector back to the columns of `X`."""
    *steps, selector = steps_of(pipeline)
    origins, culprit = np.arange(X.shape[1]), None
    rows = _safe_indexing(X, sample_rows(X.shape[0], TRACED_ROWS, np.random.default_rng(0)))
    for position, step in enumerate(steps):
        outputs = step.transform(rows) if any(map(_is_opaque, steps[position:])) else None
        sources = _by_values(rows, outputs) if _is_opaque(step) else _by_names(step, len(origins))
        culprit = culprit or (step if MADE_UP in sources else None)
        origins, rows = np.r_[origins, MADE_UP][sources], outputs
    if MADE_UP in origins[selector.get_support()]:
        raise InputError(
            f"The pipeline selects columns that {brief(culprit)} makes itself, so they aren't "
            "columns of X. Make those columns first, and give them as X."
        )
    return origins


def _is_opaque(step: Any) -> bool:
    """A function may move columns, whatever it says of their names."""
    has_names = hasattr(step, "get_support") or hasattr(step, "get_feature_names_out")
    return isinstance(step, FunctionTransformer) or not has_names


def _by_names(step: Any, width: int) -> np.ndarray:
    if hasattr(step, "get_support"):
        return np.flatnonzero(step.get_support())
    given = list(getattr(step, "feature_names_in_", positional_names(width)))
    known = {name: position for position, name in enumerate(given)}
    return np.array(
        [  # a ColumnTransformer writes `scaler__age`
            known.get(name, known.get(name.partition("__")[2], MADE_UP))
            for name in step.get_feature_names_out(given)
        ]
    )


def _by_values(inputs: Any, outputs: Any) -> np.ndarray:
    """Give each output the input that orders the rows most like it. A tie leaves it in place."""
    before, after = _unit_ranks(inputs), _unit_ranks(outputs)
    sources = np.arange(after.shape[1])
    is_settled = np.zeros(len(sources), bool)
    if before.shape == after.shape:
        is_constant = ~before.any(axis=0) & ~after.any(axis=0)
        is_settled = is_constant | (np.abs((before * after).sum(axis=0)) > SAME)
    for at in np.flatnonzero(~is_settled):
        alike = np.abs(after[:, at] @ before)
        is_in_place = before.shape == after.shape and alike[at] >= alike.max() - 1e-6
        sources[at] = at if is_in_place else alike.argmax() if alike.max() > ALIKE else MADE_UP
    return sources


def _unit_ranks(table: Any) -> np.ndarray:
    frame = pd.DataFrame(table.toarray() if sparse.issparse(table) else table).infer_objects()
    numbers = frame.apply(lambda c: c if c.dtype.kind in "biuf" else pd.factorize(c, sort=True)[0])
    ranks = rankdata(numbers.to_numpy(float), axis=0, nan_policy="omit")
    centred = np.nan_to_num(ranks - (np.isfinite(ranks).sum(axis=0) + 1) / 2)
    return centred / np.linalg.norm(centred, axis=0).clip(1e-30)

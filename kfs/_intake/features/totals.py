"""Add up, over all the columns, the row totals that a model of counts needs."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from kfs._core.card import ModelCard
from kfs._core.counts import TOTAL
from kfs._core.errors import InputError, listing
from kfs._intake.features.inserting import inserted


def summing(card: ModelCard) -> ModelCard:
    """Return the card to read rows by when they lack the total: its columns stand in for it."""
    own = dict(zip(card.features[:-1], card.positions[:-1], strict=True))
    columns = sorted((own | card.counts).items(), key=lambda column: column[1])
    return replace(card, features=[n for n, _ in columns], positions=[at for _, at in columns])


def with_total(X: Any, card: ModelCard, summed: ModelCard) -> Any:
    """Go from rows of `summed`'s features, dense or sparse, to the model's inputs."""
    is_count = np.array([name in card.counts for name in summed.features])
    if sparse.issparse(X):
        counts = sparse.csr_array((np.nan_to_num(X.data), X.indices, X.indptr), X.shape)
        totals = counts @ is_count.astype(np.float64)
    else:
        totals = np.nansum(X[:, is_count], axis=1, dtype=np.float64)
    own = np.searchsorted(summed.positions, card.positions[:-1])
    return inserted(X[:, own].astype(np.float64), {len(own): totals})


def no_total(source: str, card: ModelCard, missing: list[str]) -> InputError:
    return InputError(
        f"The model needs each row's total count. Add it to {source} as the column {TOTAL!r}, or "
        f"give all {len(card.counts):,} columns that it sums. Missing: {listing(missing)}."
    )

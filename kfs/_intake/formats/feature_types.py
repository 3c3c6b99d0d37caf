"""10x Genomics puts antibodies, guides and peaks among the genes. Only one type is read."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.options import ReadOptions
from kfs._intake.tables.table import Table, array_table, checked_sparse

_GENES, _ALL = "Gene Expression", "all"


def table_of_one_type(
    source: str,
    matrix: Any,
    names: Sequence[object] | None,
    types: Sequence[object],
    barcodes: Sequence[str] | None,
    options: ReadOptions,
) -> Table:
    """`types` is empty for a file that has none."""
    texts = list(map(cells.to_text, types))
    counts = Counter(texts)
    # A model that records no type may read columns of any.
    usual = _GENES if _GENES in counts and options.reader is None else _ALL
    trained = options.trained.get("feature_type")
    asked = options.layer or (str(trained) if trained in counts else usual)
    (at,) = cells.find_names([asked], choices := [*counts, _ALL])
    if at is None:
        raise InputError(
            f"{source} has no features of the type {asked!r}. --layer takes {listing(choices, 10)}."
        )
    chosen, notes = choices[at], []
    if chosen != _ALL and len(counts) > 1 and names is not None:
        kept = np.flatnonzero(np.equal(texts, chosen))
        matrix = checked_sparse(matrix) if sparse.issparse(matrix) else matrix
        matrix, names = matrix[:, kept], [names[position] for position in kept.tolist()]
        notes.append(
            f"Read the {len(kept):,} {chosen!r} features of {source}, and left out "
            f"{listing(other for other in counts if other != chosen)}. --layer picks another."
        )
    extras = {} if barcodes is None else {"barcode": barcodes}
    reader = {"feature_type": chosen} if counts else {}
    return array_table(
        source, matrix, names, extras, options, "barcode", notes=notes, reader=reader
    )

"""Columns that are no features and have no role, for the checks on subjects, drift and batches.

Nobody asked for them, so nothing in them is refused.
"""

import numpy as np

from kfs._core.dataset import Annotation
from kfs._readers import cells, ids, row_facts
from kfs._readers.columns import DATE, FREE_TEXT, ID, Column


def annotate(column: Column, reason: str | None) -> Annotation | None:
    """A column that was set aside for this reason or, without one, that only describes the rows."""
    if len(column.counts) < 2:
        return None
    reason = reason or ids.why_no_measurement(column)
    if reason == DATE or (reason == ID and column.why_no_feature() == DATE):
        return Annotation("date", row_facts.rough_seconds(column))
    if reason in (ID, ids.ROW_COUNTER) or (reason == FREE_TEXT and not column.is_prose):
        codes, texts = column.distinct
        names = ["" if text in cells.TEXT_GAPS else text.removesuffix(".0") for text in texts]
        return Annotation("id", np.array(names, dtype=object)[codes])
    if reason:
        return None
    if levels := column.levels():
        return Annotation("category", column.codes(levels)[0])
    numbers = np.array(column.parsed, dtype=np.float64)[column.distinct[0]]
    return Annotation("number", np.where(np.isinf(numbers), np.nan, numbers))

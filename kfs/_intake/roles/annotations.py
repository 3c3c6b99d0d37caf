"""Keep the columns that are no features and have no role, for the checks on rows and batches.

Nobody asked for them, so nothing in them is refused.
"""

from collections.abc import Mapping

from kfs._core.dataset import Annotation
from kfs._intake.columns import DATE, FREE_TEXT, ID, Column
from kfs._intake.options import ReadOptions
from kfs._intake.roles import ids, join, row_facts
from kfs._intake.roles.labelled import Labelled
from kfs._intake.roles.places import Place

_MOST_STREAMED_IDS = 250_000  # in a longer file, only those that repeat are held


def annotate(column: Column, reason: str | None) -> Annotation | None:
    """Return a column that was set aside for this reason or, without one, that only describes the
    rows.
    """
    if len(column.counts) < 2:
        return None
    reason = reason or ids.why_no_measurement(column)
    if reason == DATE or (reason == ID and column.head(1000).why_no_feature() == DATE):
        return Annotation("date", row_facts.rough_seconds(column))
    if reason in (ID, ids.ROW_COUNTER) or (reason == FREE_TEXT and not column.is_prose):
        return Annotation("id", column.ids())
    if reason:
        return None
    if levels := column.levels():
        return Annotation("category", column.codes(levels)[0])
    return Annotation("number", column.rough_numbers())


def read_annotations(
    labelled: Labelled, options: ReadOptions, set_aside: Mapping[int, str], is_streamed: bool
) -> dict[str, Annotation]:
    """`set_aside` says why the data's columns at these positions are no features."""
    roles, table = labelled.roles, labelled.roles.data
    reasons: dict[Place, str | None] = {Place(table, at): set_aside[at] for at in sorted(set_aside)}
    reasons |= {Place(table, at): None for at in range(table.n_candidates, len(table.names))}
    if roles.labels:
        reasons |= {Place(roles.labels, at): None for at in join.describing(roles.labels)}
    reasons |= {place: ID for place in (labelled.id, *labelled.keys) if place}
    used = [*roles.targets, *roles.covariates, roles.group, roles.site, roles.time, roles.weight]
    used += map(roles.find, roles.split(options.drop))
    names = {place.name for place in used if place}  # by name, since both files may have one
    found: dict[str, Annotation] = {}
    for place, reason in reasons.items():
        if place.name in names or place.name in found:
            continue
        if is_streamed and place.table is table and table.n_rows > _MOST_STREAMED_IDS:
            sample = table.sample(place.position)
            if 2 * len(sample.counts) > len(sample.values):
                continue
        if annotation := annotate(labelled.column(place), reason):
            found[place.name] = annotation
    return found

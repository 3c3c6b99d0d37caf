"""Compare a feed that has no target with the rows that a model was trained on."""

from typing import Any

import numpy as np

from kfs._checks.independence import find_units
from kfs._core.card import ModelCard
from kfs._core.errors import listing
from kfs._core.matrix import dense_blocks
from kfs._evidence.shift import Shift, shifts
from kfs._intake.cohort import Cohort
from kfs._intake.ranges import RangeWatch, Tally
from kfs._study.record import VALIDATION_FORMAT, as_stored


def watch_feed(card: ModelCard, feed: Cohort) -> tuple[dict[str, Any], dict[str, Shift]]:
    """Return the record of a validation without scores, and the shifts in it."""
    watch, tally = RangeWatch(card), Tally(card.columns, card.categories)
    for block in dense_blocks(feed.X, np.arange(feed.n_rows), np.arange(len(card.features))):
        watch.add(block)
        tally.add(card.normalised(block))
    groups = find_units(feed).groups if feed.groups is None else feed.groups
    n_subjects = feed.n_rows if groups is None else len(np.unique(groups))
    found = shifts(card, tally.distributions(card), watch.shares_outside(), n_subjects)
    shifted = [name for name, shift in found.items() if shift.is_shifted]
    verdict = f"The inputs in {feed.source} look like those of training."
    if shifted:
        verdict = f"In {feed.source}, these inputs have shifted from training: {listing(shifted)}."
    record = {
        "validation_format": VALIDATION_FORMAT,
        "verdict": [verdict, f"There is no {listing(card.targets)} to score the predictions by."],
        "conclusion": "shifted" if shifted else "stable",
        "remarks": [],
        "source": feed.source,
        "task": card.task,
        "n_samples": feed.n_rows,
        "n_subjects": n_subjects,
        "scores": {},
        "shift": {name: shift.to_record() for name, shift in found.items()},
        "notes": feed.notes,
        "warnings": feed.warnings,
        "model": card.to_record(),
    }
    return as_stored(record), found

"""Decide whether cross-validated predictions can be told from chance."""

from collections.abc import Sequence

import numpy as np

from kfs._core.dataset import Dataset
from kfs._core.result import Score
from kfs._core.targets import Regression
from kfs._evidence.beyond import p_beyond
from kfs._evidence.drift import follows_changes
from kfs._evidence.jackknife import Jackknife
from kfs._evidence.metrics import by_chance

LEVEL = 0.025  # one-sided, like an end of a 95% interval


def beats_chance(
    data: Dataset,
    folds: Sequence[np.ndarray],
    outputs: Sequence[np.ndarray],
    own: Score,
    lead: Score,
) -> bool:
    """`own` is the score of these outputs for the folds' rows, and `lead` that over a guess."""
    guess, constant = own.mean - lead.mean, by_chance(own.metric)
    if data.time is not None:
        # Under drift the past's mean is a poor guess, which any model of the recent level beats.
        # So the model must also beat each period's own mean, or follow its ups and downs.
        within = own
        if isinstance(data.target, Regression):
            jackknife = Jackknife(data, folds)
            within = jackknife.score(jackknife.scored(own.metric, outputs))
        if lead.interval[0] > 0 and within.interval[0] > constant:
            return True
        return lead.mean > 0 and follows_changes(data, folds, outputs)
    if lead.interval[0] > 0 and own.interval[0] > guess:
        return True
    if not (isinstance(data.target, Regression) and own.mean > max(guess, constant)):
        return False
    # A share explained hangs on a few large values, so its interval is wide. Whether the
    # predictions move with the target is much surer.
    which = np.repeat(np.eye(len(folds)), [len(rows) for rows in folds], axis=0)
    return p_beyond(data, np.concatenate(folds), np.concatenate(outputs), which) < LEVEL

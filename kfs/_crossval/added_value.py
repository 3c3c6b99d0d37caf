"""Decide whether a group of columns adds to some others, by an F-test on a line and a V for each
input.
"""

import numpy as np
from scipy.stats import rankdata

from kfs._core.groups import FeatureGroups
from kfs._core.matrix import sample_rows
from kfs._encoding.training_set import TrainingSet
from kfs._evidence.association import association

# A column may only echo another if they correlate by three standard errors, within these bounds.
RELATED = 0.1, 0.3
MOST_ROWS = 4000


class AddedValue:
    """It tests these `members`, always beside the required groups."""

    def __init__(self, members: np.ndarray, training: TrainingSet, groups: FeatureGroups) -> None:
        data, self._required = training.data, np.flatnonzero(groups.required)
        group_of = groups.of_column[training.schema.column]
        is_wanted = np.isin(group_of, np.r_[members, self._required]) & (training.schema.gain > 0)
        schema = training.schema.take(np.flatnonzero(is_wanted))
        sample = sample_rows(len(training.rows), MOST_ROWS, np.random.default_rng(0))
        rows = training.rows[sample]
        self._x = np.concatenate(list(schema.encoded_blocks(data.X, rows)))
        self._members, self._group_of = members, group_of[is_wanted]
        self._y = data.target.as_numbers(training.targets.y)[sample]
        self._n_subjects = None if data.groups is None else len(np.unique(data.groups[rows]))

    def alone(self) -> np.ndarray:
        """Test each member's ranks, whose p-value holds far into the tail, beside the required."""
        ranks, given = (
            rankdata(self._x, axis=0),
            self._x[:, np.isin(self._group_of, self._required)],
        )
        tests = (
            association(ranks[:, self._group_of == group], self._y, given, self._n_subjects)
            for group in self._members
        )
        return np.array([test.p_value for test in tests])

    def beside_all(self) -> np.ndarray:
        """Return each member's p-value, given all the others."""
        return np.array([self._p_value(group, self._members) for group in self._members])

    def beside_relatives(self) -> np.ndarray:
        """Return each member's p-value, or NaN if it has no relative to echo. List the best first.

        Of the members with a relative, the one that adds least to the rest goes, again and again.
        So of several that carry one signal, the last is left untested.
        """
        x, group_of, members = self._x, self._group_of, self._members
        least_related = np.clip(3 / np.sqrt(len(x)), *RELATED)
        is_related = (np.abs(x.T @ x) > least_related * len(x)) & (group_of[:, None] != group_of)
        p_values, least = np.full(len(members), np.nan), 1.0
        while True:
            is_present = np.isin(group_of, np.r_[members, self._required])
            doubtful = members[np.isin(members, group_of[is_related[:, is_present].any(axis=1)])]
            if not len(doubtful):
                return p_values
            found = {group: self._p_value(group, members) for group in doubtful[::-1]}
            weakest = max(found, key=found.__getitem__)
            p_values[self._members == weakest] = least = min(least, found[weakest])
            members = members[members != weakest]

    def _p_value(self, group: int, members: np.ndarray) -> float:
        is_own = self._group_of == group
        is_other = np.isin(self._group_of, np.r_[members, self._required]) & ~is_own
        own, others = (np.c_[x, np.abs(x)] for x in (self._x[:, is_own], self._x[:, is_other]))
        return association(own, self._y, others, self._n_subjects).p_value

"""Find other codings of a class, its factors, and what only some classes have."""

from collections.abc import Iterator

import numpy as np

from kfs._checks.profiles import ranks
from kfs._checks.restated.sample import SLIPS, Suspects

MOST_STAGES = 6  # a number with more values is a count


def restating_classes(
    sample: Suspects, x: np.ndarray, y: np.ndarray, target: str
) -> Iterator[tuple[int, str]]:
    """`x` has those of the sample's rows that have a class, and `y` its code."""
    gapped = np.flatnonzero((sample.gaps > 0) & (sample.gaps < 1))
    for at in gapped[_is_associated(np.isnan(x[:, gapped]).astype(float), y)].tolist():
        is_telling = not sample.has_many_gaps or sample.is_named_like(at, target)
        if is_telling and _splits_alike(_crossed(np.isnan(x[:, at]), y), sample.least_evidence):
            yield at, f"is filled in for only some classes of {target!r}"
    most = np.where(sample.is_text, len(y) // 2, max(MOST_STAGES, y.max() + 1))
    if not sample.is_assay:  # the hours that only those in work have
        amounts = np.flatnonzero((sample.n_values > most) & (x == 0).any(axis=0) & ~sample.is_text)
        for at in amounts.tolist():
            if _splits_alike(_crossed(x[:, at] == 0, y), sample.least_evidence):
                yield at, f"is 0 for only some classes of {target!r}"
    discrete = np.flatnonzero((sample.n_values <= most) & (sample.n_values > 1))
    for at in discrete[_is_associated(x[:, discrete], y) | sample.is_text[discrete]].tolist():
        is_known = ~np.isnan(x[:, at])
        table, has_peers = _crossed(x[is_known, at], y[is_known]), sample.has_peers(at, target)
        if min(table.shape) < 2:
            continue
        # Among columns of its kind, only an exact copy with a name of its own is no marker.
        if _is_coding(table, 0 if has_peers else SLIPS, sample.least_evidence):
            if not (has_peers and sample.has_namesakes(at)):
                yield at, f"is another coding of {target!r}"
        elif (
            not has_peers
            and (sample.is_text[at] or sample.is_whole[at])
            and _splits_alike(table, sample.least_evidence)
        ):
            yield at, f"gives {target!r} away, wholly or in part"


def _is_associated(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return a quick screen: the class explains much of the column, or of its distance from the
    middle.
    """
    centred, classes = ranks(x) - 0.5, (y[:, None] == np.arange(y.max() + 1)).astype("f4")
    found = np.zeros(x.shape[1], bool)
    for z in (centred, np.abs(centred) - np.abs(centred).mean(axis=0)):
        explained = (np.square(classes.T @ z) / classes.sum(axis=0)[:, None]).sum(axis=0)
        found |= explained > 0.25 * np.square(z).sum(axis=0) + 1e-6
    return found


def _crossed(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the number of rows with each value in each class."""
    (distinct, row), (seen, column) = (np.unique(v, return_inverse=True) for v in (values, classes))
    table = np.zeros((len(distinct), len(seen)), int)
    np.add.at(table, (row, column), 1)
    return table


def _is_coding(table: np.ndarray, slips: float, least_evidence: float) -> bool:
    """Tell whether each class has one value of its own."""
    wrong = table.sum() - min(table.max(axis=0).sum(), table.max(axis=1).sum())
    minority = table.sum() - table.sum(axis=0).max()
    return bool(wrong <= slips * minority and _evidence(table, len(table)) > least_evidence)


def _splits_alike(table: np.ndarray, least_evidence: float) -> bool:
    """Tell whether one class is just some of the values, or one value just some of the classes."""
    for counts in (table, table.T):
        sizes = counts.sum(axis=1)
        is_inside = 2 * counts > sizes[:, None]
        inside, hits = sizes @ is_inside, (counts * is_inside).sum(axis=0)
        outside, missed = sizes.sum() - inside, counts.sum(axis=0) - hits
        smaller = np.minimum(inside, outside)
        for at in np.flatnonzero((smaller > 0) & (inside - hits + missed <= SLIPS * smaller)):
            two = np.array([[hits, missed], [inside - hits, outside - missed]])[:, :, at]
            if _evidence(two, len(counts)) > least_evidence:
                return True
    return False


def _evidence(table: np.ndarray, n_choices: int) -> float:
    """Return the log likelihood ratio against independence, less a bit for each value's choice of
    side.
    """
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    is_filled = table > 0
    return table[is_filled] @ np.log(table[is_filled] / expected[is_filled]) - n_choices * np.log(2)

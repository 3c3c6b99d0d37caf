"""Decide whether classes are grades, and in which order."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import fdtrc, logsumexp

from kfs._core.errors import InputError, listing
from kfs._core.targets import Classification, Label, Ordered
from kfs._core.targets.ordered import normal_scores
from kfs._guessing.outliers import LINE_COLUMNS, Inputs, quick_line, spread_out

LEAST_EVIDENCE = 1.0  # the logarithm of the Bayes factor for an order
_ROMAN = ("0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
_WORDS = (
    *("none", "absent", "normal", "minimal", "very low", "low", "mild", "small", "poor", "fair"),
    *("medium", "mid", "intermediate", "moderate", "good", "high", "large", "severe"),
    *("very good", "very high", "very severe", "excellent", "critical"),
)


def choose_order(
    target: Classification, rows: np.ndarray, family: str, inputs: Inputs | None
) -> Classification:
    """By default, only whole numbers can be grades, and only if the columns bear that out."""
    if family == "auto":
        are_whole = all(isinstance(c, int | float) and c % 1 == 0 for c in target.classes)
        if not (inputs and are_whole and target.n_outputs > 2):
            return target
    order = _natural_order(target.classes, target.names[0])
    parts = (target.values, target.names, target.classes, target.positive)
    ordered = Ordered(*parts, order=order, is_inferred=family == "auto")
    if family != "auto":
        return ordered
    assert inputs is not None
    sample = spread_out(rows)
    x, levels = inputs(sample).clip(-4, 4), ordered.levels(sample)
    evidence = evidence_for_order(x, levels)
    if -3 * LEAST_EVIDENCE < evidence <= LEAST_EVIDENCE:  # single columns leave it open
        evidence = _evidence_for_a_line(x, normal_scores(levels))
    return ordered if evidence > LEAST_EVIDENCE else target


def _evidence_for_a_line(x: np.ndarray, scores: np.ndarray) -> float:
    """Return what a line through a few columns gains in log likelihood, less the cost of choosing
    them.
    """
    left = np.var(scores - quick_line(x, scores, x)) + 1e-12
    return -len(x) / 2 * np.log(left) - LINE_COLUMNS * (np.log(x.shape[1]) + 1.5)


def evidence_for_order(x: np.ndarray, levels: np.ndarray) -> float:
    """Return the log Bayes factor of two accounts of the few columns whose means differ by class.

    In one the means follow the grades' scores, and in the other they lie anywhere.
    """
    levels = np.unique(levels, return_inverse=True)[1]
    counts, n_rows = np.bincount(levels), len(levels)
    n_other, n_within = len(counts) - 2, n_rows - len(counts)
    x = (x - x.mean(axis=0))[:, x.std(axis=0) > 0]
    if n_other < 1 or n_within < 10 or not x.shape[1]:
        return -np.inf
    indicators = (levels == np.arange(len(counts))[:, None]).astype(x.dtype)
    between = (np.square(indicators @ x, dtype=float) / counts[:, None]).sum(axis=0)
    total = np.einsum("ij,ij->j", x, x)
    noise = np.maximum(total - between, 0.01 * total) / n_within
    along = np.square(normal_scores(levels).astype(x.dtype) @ x) / n_rows / noise
    across = (between / noise - along).clip(0)
    is_off = fdtrc(n_other, n_within, across / n_other) < 1e-3 / len(along)
    if (is_off & (across > 0.1 * along)).any():
        return -np.inf

    def log_likelihood(share_along: float) -> float:
        effects = n_rows * np.geomspace(0.03, 30, 7)[:, None]
        factors = np.zeros((len(effects), len(along)))
        for squares, count, share in ((along, 1, share_along), (across, n_other, 1 - share_along)):
            prior = effects * share / count
            factors += (squares * prior / (1 + prior) - count * np.log1p(prior)) / 2
        factors = np.logaddexp(factors[1:], factors[:-1]) - np.log(2)
        rates = np.geomspace(min(1 / len(along), 0.5), 0.9, 6)[:, None, None]
        return logsumexp(np.logaddexp(np.log1p(-rates), np.log(rates) + factors).sum(axis=2))

    return log_likelihood(0.98) - log_likelihood(1 / (n_other + 1))


def _natural_order(classes: Sequence[Label], name: str) -> tuple[int, ...]:
    """Order the classes by value, by the first number or Roman numeral in the text, or by
    words such as mild.
    """
    texts = [re.sub(r"[_\s]+", " ", str(label).lower()).strip() for label in classes]
    numbers = [re.search(r"(?:^-)?\d+(?:\.\d+)?", text) for text in texts]
    numerals = [re.search(r"\b(0|x|ix|vi{0,3}|iv|i{1,3})([a-c]?)$", text) for text in texts]
    keys: list[Any]
    if not any(isinstance(label, str) for label in classes):
        keys = list(classes)
    elif all(numbers):  # "<18" comes before "18-30"
        keys = [(float(n[0]), t[0] != "<", t) for n, t in zip(numbers, texts, strict=True) if n]
    elif all(numerals):
        keys = [(_ROMAN.index(numeral[1]), numeral[2]) for numeral in numerals if numeral]
    elif all(text in _WORDS for text in texts):
        keys = [_WORDS.index(text) for text in texts]
    elif all(len(text) == 1 for text in texts) or len(texts) == 2:
        keys = texts
    else:
        raise InputError(
            f"The order of the classes {listing(classes)} in {name!r} isn't evident. "
            "Number them, as in '1 poor' and '2 fair'."
        )
    return tuple(sorted(range(len(keys)), key=keys.__getitem__))

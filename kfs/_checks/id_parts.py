"""Split ids into the parts that may name a subject."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd

MOST_PARTS = 7
_FIELD = re.compile(r"[^\W_]+")  # between separators
_RUN = re.compile(r"[^\W\d_]+|\d+")  # of letters or of digits


def id_cuts(ids: np.ndarray) -> Iterator[Callable[[str], str]]:
    """Return functions that take `P07` or `v2` from `P07_v2`, and `1007` from `10072`.

    Of those that group a sample of the ids alike, only the first is given.
    """
    sample = [text for text in ids[:: max(len(ids) // 200, 1)] if text]
    if 10 * sum(not re.search(r"\d", text) for text in sample) > len(sample):
        return  # they are names, and a shared word such as `University` makes no subject
    seen = {_repeats(sample), (0,) * len(sample)}
    spelled = {tuple(sample)}
    for cut in _cuts(ids, sample) if sample else ():
        parts = tuple(map(cut, sample))
        may_repeat_elsewhere = len(sample) < len(ids) and len(set(parts)) == len(parts)
        if parts not in spelled and (may_repeat_elsewhere or _repeats(parts) not in seen):
            seen.add(_repeats(parts))
            spelled.add(parts)
            yield cut


def _cuts(ids: np.ndarray, sample: list[str]) -> Iterator[Callable[[str], str]]:
    for pattern in (_FIELD, _RUN):
        count = min(max(len(pattern.findall(text)) for text in sample), MOST_PARTS)
        spans = [slice(-1), slice(1, None), slice(-1, None)] * (count > 1)
        spans += [span for at in range(1, count) for span in (slice(at), slice(at, at + 1))]
        yield from (partial(_parts, pattern, span) for span in spans)
    if len({text[-1] for text in ids[:2000] if text}) < 10:  # or it is a plain counter
        yield from (lambda text: text[:-1], lambda text: text[:-2])


def _parts(pattern: re.Pattern[str], span: slice, text: str) -> str:
    return "_".join(pattern.findall(text)[span]) or text


def _repeats(texts: list[str] | tuple[str, ...]) -> tuple[int, ...]:
    return tuple(pd.factorize(np.array(texts))[0])

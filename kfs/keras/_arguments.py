"""Check arguments that several functions share."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral

import numpy as np

from kfs._core.errors import InputError, listing
from kfs._core.targets import Label


def is_count(value: object, most: float = np.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and 1 <= int(value) <= most


def checked_names(feature_names: Iterable[str], *lengths: int) -> list[str]:
    """The first of `lengths` is the number of the model's own features."""
    names = [str(name) for name in distinct("feature_names", feature_names)]
    if len(names) not in lengths:
        raise InputError(
            f"feature_names has {len(names):,} names, and the model has {lengths[0]:,} inputs. "
            "Name every input, in order, including those that will be dropped."
        )
    return names


def distinct(argument: str, values: Iterable[Label]) -> list[Label]:
    """Return the values as JSON can hold them. Two that read the same couldn't be told apart."""
    if isinstance(values, str | set) or not isinstance(values, Iterable):
        raise InputError(f"{argument} must be a list, in order. Got {values!r}.")
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    if repeated := [text for text, count in Counter(map(str, items)).items() if count > 1]:
        raise InputError(f"{argument} repeats {listing(repeated)}. Make them distinct.")
    return [item if isinstance(item, Label) else str(item) for item in items]

"""Hold some rows of the candidate columns, and tell what kind of column each is."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from kfs._checks.names import names_outcomes, words

SLIPS = 0.08  # a copy may be wrong in this share of the rows outside its largest class
FEWEST_ROWS = 12
FEW_VALUES = 10  # a column or a target with more is a measurement, and no class
MANY_PEERS = 8  # columns of one kind, such as genotypes or counts


class Suspects:
    def __init__(
        self, x: np.ndarray, names: list[str], categories: Mapping[str, tuple[str, ...]]
    ) -> None:
        self.x, self.names, self._categories = x, names, categories
        self.is_text = np.array([name in categories for name in names], bool)
        ordered = np.sort(x, axis=0)
        self.n_values = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
        self.gaps = np.isnan(x).mean(axis=0)
        self.is_whole = ~self.is_text & ~(np.floor(ordered) < ordered).any(axis=0)

    @property
    def least_evidence(self) -> float:
        """Return a log likelihood ratio. Among many columns, one would fit a few rows by chance."""
        return float(np.log(len(self.names))) + 6

    def is_named_like(self, at: int, target: str) -> bool:
        name = self.names[at]
        return names_outcomes(name) or (len(target) > 2 and words(target) in words(name).split())

    def has_peers(self, at: int, target: str) -> bool:
        """Tell whether it is one of many columns of its kind, and so a measurement like them."""
        if self.is_named_like(at, target):
            return False
        if self.is_text[at]:
            levels = self._categories[self.names[at]]
            return len(self._categories) > MANY_PEERS and all(self._uses[v] > 2 for v in levels)
        n_peers = np.count_nonzero(self.is_whole & (self.n_values > 1)) - 1
        return bool(self.is_whole[at] and n_peers >= max(MANY_PEERS, len(self.names) / 2))

    def is_one_of_many(self, at: int, target: str) -> bool:
        """Tell whether it is named or counted like many others, and so is a measurement
        like them.
        """
        return self.has_namesakes(at) or (self.is_assay and self.has_peers(at, target))

    @cached_property
    def is_assay(self) -> bool:
        """Tell whether nearly all of many columns are of one kind, so that 0 means "not
        detected".
        """
        shares = np.mean(self.is_whole), np.mean(~self.is_whole & ~self.is_text)
        return len(self.names) >= 3 * MANY_PEERS and max(shares) > 0.85

    def has_namesakes(self, at: int) -> bool:
        """Tell whether it has a numbered name, as `rs7` has among `rs1` to `rs500`."""
        return self._stems[_stem(self.names[at])] >= MANY_PEERS

    @cached_property
    def has_many_gaps(self) -> bool:
        return int((self.gaps > 0.1).sum()) > max(MANY_PEERS, 0.3 * len(self.names))

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(level for levels in self._categories.values() for level in levels)

    @cached_property
    def _stems(self) -> Counter[str]:
        return Counter(map(_stem, self.names))


def _stem(name: str) -> str:
    return re.sub(r"\d+", "", name)

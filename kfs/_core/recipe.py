"""The constants of the shrinking path. docs/benchmarks.md shows what each one is worth."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    hidden: tuple[int, ...] = (100,)
    batch_size: int = 128
    rate: float = 6e-3
    steps: int = 50  # between two removals
    removal: float = 0.1  # the share of the units that one removal takes
    screen: int = 1000  # a wider table starts from this many units, the most relevant on their own
    alpha: float = 0.3  # times 1 / √rows, the size of a useless column's gradient
    decay: float = 1e-3  # behind the first kernel, which could otherwise escape by rescaling
    noise: float = 0.5  # added to the inputs
    correlated_removal: bool = True

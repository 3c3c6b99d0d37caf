"""The constants of the shrinking path. docs/benchmarks.md shows what they are worth."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    hidden: tuple[int, ...] = (100,)
    batch_size: int = 128
    rate: float = 5e-3
    removal: float = 0.1  # the share of the units that one removal takes
    epochs: float = 4  # between two removals, within the bounds below
    most_steps: tuple[int, int] = (100, 350)  # up to `plenty` rows, and on far taller tables
    plenty: int = 10_000  # beyond this many rows, noise and smoothing fade
    square_steps: int = 25  # the fewest on a square table; more on a tall one, less on a wide one
    fewest_steps: tuple[int, int] = (6, 45)  # on the widest and the tallest
    screen: int = 1000  # a wider table starts from this many units, the most relevant on their own
    prior: float = 3.0  # on the widest tables, a price is multiplied by this power of the F-ratio
    doubt: float = 1.0  # on the widest tables, how little the network is believed; see Saliency
    head_start: float = 1.0  # the first norm of a column whose effect is U-shaped
    alpha: float = 0.9  # times the residuals over √rows
    decay: float = 2.0  # times 1 / rows. Without it, the network escapes the penalty by rescaling
    noise: float = 0.4  # added to the inputs
    smoothing: float = 0.1  # of class labels, so that a few hard rows don't pick the columns
    most_correlated: int = 150  # from this many inputs down, removal allows for correlations
    ridge: float = 0.4  # added to those correlations; see Saliency
    weigh_by_sensitivity: bool = True

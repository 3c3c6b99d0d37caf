"""Find the most valuable groups that a budget can buy."""

from collections.abc import Callable

import numpy as np

# Given a mask of the groups already taken, what each other group would add.
Gains = Callable[[np.ndarray], np.ndarray]


def value_for_money(values: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Free groups come first, and of two worthless ones the cheaper."""
    return (values + 1e-30) / (costs + 1e-6 * costs.mean())


def best_basket(
    gains: Gains, costs: np.ndarray, required: np.ndarray, budget: float, size: int | None
) -> np.ndarray:
    """Fill the budget greedily, by gain for cost and by gain, and return the better mask.

    Given a `size`, each choice leaves enough money to reach exactly that many groups.
    """

    def fill(for_money: bool) -> tuple[float, np.ndarray]:
        basket, total = required.copy(), 0.0
        while len(choices := _affordable(costs, basket, budget, size)):
            values = gains(basket)
            best = choices[
                (value_for_money(values, costs) if for_money else values)[choices].argmax()
            ]
            basket[best], total = True, total + values[best]
        return total, basket

    return max(fill(True), fill(False), key=lambda filled: filled[0])[1]


def _affordable(
    costs: np.ndarray, basket: np.ndarray, budget: float, size: int | None
) -> np.ndarray:
    others, left = np.flatnonzero(~basket), budget - costs[basket].sum()
    places = 1 if size is None else size - basket.sum()
    if not 0 < places <= len(others):
        return others[:0]
    cheapest = np.partition(costs[others], places - 1)[:places]
    # Taking a group displaces the dearest of the cheapest way to fill the places.
    return others[cheapest[:-1].sum() + np.maximum(costs[others], cheapest[-1]) <= left]

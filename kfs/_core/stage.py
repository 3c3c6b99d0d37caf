"""One stop on the way from every column to one."""

from dataclasses import dataclass

import numpy as np

from kfs._core.model import Model, Network, Panel
from kfs._elimination.candidates import Pool
from kfs._encoding.training_set import Block


@dataclass(frozen=True)
class Stage:
    inputs: np.ndarray  # of the problem's schema
    size: int
    cost: float
    is_affordable: bool
    is_last: bool
    strengths: np.ndarray  # one an input
    network: Network | None  # where the solver trained one that a refit can start from
    block: Block | None

    @classmethod
    def of(
        cls,
        pool: Pool,
        strengths: np.ndarray,
        network: Network | None = None,
        block: Block | None = None,
    ) -> "Stage":
        state = (pool.size, pool.cost, pool.is_affordable, not pool.can_shrink)
        return cls(pool.inputs, *state, strengths, network, block)

    def panel(self, model: Model) -> Panel:
        by_column = np.sqrt(np.bincount(model.schema.source, np.square(self.strengths))) + 1e-30
        return Panel(self.size, self.cost, model, by_column / by_column.sum())

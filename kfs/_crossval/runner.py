"""Run a list of fits, and skip those that are already done."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from kfs._crossval.fits import Fit, Outcome, Workers
from kfs._store.checkpoints import Checkpoints

_Key = TypeVar("_Key")
Progress: TypeAlias = Callable[[str, int, int], None]  # the phase, the fits done, and all its fits


@dataclass(frozen=True)
class Runner:
    workers: Workers
    store: Checkpoints | None = None
    progress: Progress = lambda phase, done, total: None

    def run(self, phase: str, fits: Sequence[Fit[Outcome]]) -> list[Outcome]:
        stored = (self.store.load(fit.name) if self.store else None for fit in fits)
        done = {position: found for position, found in enumerate(stored) if found is not None}
        waiting = [position for position in range(len(fits)) if position not in done]
        self.progress(phase, len(done), len(fits))
        if waiting:
            for place, outcome in self.workers([fits[position] for position in waiting]):
                if self.store:
                    self.store.save(fits[waiting[place]].name, outcome)
                done[waiting[place]] = outcome
                self.progress(phase, len(done), len(fits))
        return [done[position] for position in range(len(fits))]

    def run_groups(
        self, phase: str, groups: Mapping[_Key, Sequence[Fit[Outcome]]]
    ) -> dict[_Key, list[Outcome]]:
        """Run them as one list, so that no worker waits for the end of a group."""
        outcomes = iter(self.run(phase, [fit for fits in groups.values() for fit in fits]))
        return {key: [next(outcomes) for _ in fits] for key, fits in groups.items()}

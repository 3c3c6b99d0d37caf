"""Spell the way to overrule a guess: as a flag of the command, or as a parameter in Python."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

MOST_NAMED = 3


@dataclass(frozen=True)
class Spelling:
    has_flags: bool

    @property
    def independent_rows(self) -> str:
        return "--independent-rows" if self.has_flags else "independent_rows=True"

    def allow(self, names: Sequence[str]) -> str:
        if self.has_flags:
            return _flags("--allow", names)
        return f"allow={list(names)}" if len(names) <= MOST_NAMED else "allow="

    def categorical(self, names: Sequence[str]) -> str:
        return _flags("--categorical", names) if self.has_flags else "The dtype 'category'"

    def drop(self, names: Sequence[str]) -> str:
        return _flags("--drop", names) if self.has_flags else "Leaving them out of X"


def _flags(flag: str, names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED:
        return f"{flag} COL"
    return " ".join(f"{flag} {shlex.quote(name)}" for name in names)


COMMAND, PYTHON = Spelling(has_flags=True), Spelling(has_flags=False)

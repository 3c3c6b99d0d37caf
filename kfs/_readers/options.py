"""What the user said about a file."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command-line flag of the same name."""

    target: tuple[str, ...] = ()
    task: str | None = None
    duration: str | None = None
    event: str | None = None
    labels: Path | None = None
    id: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    group: str | None = None
    group_pattern: str | None = None
    time: str | None = None
    weight: str | None = None

    transpose: bool = False
    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    na: tuple[str, ...] = ()

    @property
    def named_columns(self) -> list[str]:
        """Every name that the user expects in a header."""
        lists = _whole_and_split([*self.target, *self.drop, *self.categorical])
        single = [self.duration, self.event, self.id, self.group, self.time, self.weight]
        return [name for name in dict.fromkeys([*lists, *single]) if name]

    @property
    def named_drops(self) -> list[str]:
        return _whole_and_split(list(self.drop))


def _whole_and_split(given: list[str]) -> list[str]:
    """`a,b` is one name or two, and only the file can tell."""
    return [*given, *(part.strip() for names in given for part in names.split(","))]

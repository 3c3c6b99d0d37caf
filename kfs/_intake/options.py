"""The options hold what the user said about a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kfs._core.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Each field up to `na` is the command-line flag of the same name."""

    target: tuple[str, ...] = ()
    task: str | None = None
    duration: str | None = None
    event: str | None = None
    censored: str | None = None
    labels: Path | None = None
    id: str | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    group: str | None = None
    group_pattern: str | None = None
    site: str | None = None
    time: str | None = None
    weight: str | None = None

    long: str | None = None
    transpose: bool = False
    header: bool | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    layer: str | None = None
    na: tuple[str, ...] = ()

    columns: tuple[str, ...] = ()  # other names that the header should have
    samples: tuple[str, ...] = ()  # what the labels file may call the samples
    allowed: tuple[str, ...] = ()  # numbers that stay, even if they look like ids or counters
    reader: Mapping[str, Any] | None = None  # how the training file was read
    # For each column that a model reads, its levels. A column of numbers has none.
    levels: Mapping[str, Sequence[str]] | None = None
    fewest_in_class: int = 0  # a study can't score a smaller class, and leaves it out
    keeps_empty_rows: bool = False
    lists_features: bool = False  # as a table of costs does

    @property
    def trained(self) -> Mapping[str, Any]:
        return self.reader or {}

    @property
    def trained_roles(self) -> Mapping[str, Any]:
        return self.trained.get("roles", {})

    @property
    def layout_flags(self) -> dict[str, Any]:
        """Return the flags that were given about the layout, as a model records them."""
        flags = ("transpose", "header", "sep", "decimal", "encoding", "sheet", "layer")
        given = {flag: getattr(self, flag) for flag in flags}
        return {flag: item for flag, item in given.items() if item != getattr(ReadOptions, flag)}

    def trained_flag(self, flag: str) -> Any:
        return self.trained.get("flags", {}).get(flag)

    def decimal_mark(self, found: str | None, separator: str | None) -> str | None:
        """Return the flag, else the mark that the cells point to.

        Training's settles a file like its.
        """
        if self.trained.get("sep") == separator:
            found = self.trained_flag("decimal") or found or self.trained.get("decimal")
        return self.decimal or found or self.trained_flag("decimal")

    def refuse_transpose(self, source: str, kind: str) -> None:
        if self.transpose:
            raise InputError(f"{source} is {kind}, which has samples in rows: no --transpose.")

    @property
    def target_names(self) -> list[str]:
        survival = [self.duration, self.event, self.event and self.event.partition("=")[0].strip()]
        return [*_whole_and_split(list(self.target)), *filter(None, survival)]

    @property
    def role_names(self) -> list[str]:
        lists = _whole_and_split([*self.categorical, *self.covariates])
        single = [self.id, self.group, self.site, self.time, self.weight]
        return [*self.target_names, *lists, *filter(None, single)]

    @property
    def expected(self) -> list[str]:
        """Return every name that may be in the header. They help to find it, and the sheet."""
        long = self.long.split(",") if self.long else self.trained.get("long", ())
        names = [*self.columns, *self.role_names, *self.named_drops, *map(str.strip, long)]
        return [name for name in dict.fromkeys(names) if name]

    @property
    def named_drops(self) -> list[str]:
        return _whole_and_split(list(self.drop))


def _whole_and_split(given: list[str]) -> list[str]:
    """`a,b` is one name or two, and only the file can tell."""
    return [*given, *(part.strip() for names in given for part in names.split(","))]

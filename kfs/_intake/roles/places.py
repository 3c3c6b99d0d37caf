"""Find the columns that the user named, in the data or in the labels file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

from kfs._core.errors import InputError, listing
from kfs._core.targets import Reconstruction, Survival
from kfs._intake.columns import Column
from kfs._intake.options import ReadOptions
from kfs._intake.tables.table import Table


@dataclass(frozen=True)
class Place:
    """A place is a column of one of the files."""

    table: Table
    position: int

    @property
    def name(self) -> str:
        return self.table.names[self.position]

    def column(self) -> Column:
        return self.table.column(self.position)


@dataclass
class Roles:
    """These columns have a job other than being a feature."""

    data: Table
    labels: Table | None
    targets: list[Place] = field(default_factory=list)  # for survival: the event, the duration
    event_value: str | None = None  # of --event COL=VALUE
    covariates: list[Place] = field(default_factory=list)
    group: Place | None = None
    site: Place | None = None
    time: Place | None = None
    weight: Place | None = None
    by: list[Place] = field(default_factory=list)  # columns that split a validation's scores
    is_paired: bool = False  # given side by side in Python, so nothing is left to find or to join

    @property
    def tables(self) -> list[Table]:
        return [self.data] if self.labels is None else [self.labels, self.data]

    def find(self, name: str) -> Place | None:
        for table in self.tables:
            if (position := table.find(name)) is not None:
                return Place(table, position)
        return None

    def locate(self, flag: str, name: str) -> Place:
        if place := self.find(name):
            return place
        raise unknown_column(flag, name, self.tables)

    def is_candidate(self, place: Place) -> bool:
        """Return False for a column that only describes the rows, in the labels file or `obs`."""
        return place.table is self.data and place.position < self.data.n_candidates

    def split(self, given: Sequence[str]) -> list[str]:
        """Split lists at commas, unless the whole is itself a column's name."""
        names = []
        for text in given:
            is_whole = any(table.find(text) is not None for table in self.tables)
            names += [text] if is_whole else [part.strip() for part in text.split(",")]
        return [name for name in dict.fromkeys(names) if name]

    def in_data(self, flag: str, given: Sequence[str]) -> set[int]:
        """Return where these columns are in the data file. They may be in the labels file only."""
        found = set()
        for name in self.split(given):
            if (position := self.data.find(name)) is not None:
                found.add(self.data.names.index(self.data.names[position]))  # a gene comes first
            elif name not in self.data.reader.get("dropped", ()):
                self.locate(flag, name)
        return found

    def not_ids(self, table: Table) -> set[int]:
        """Return the columns of this table whose job rules out being its id. A group may be
        the id.
        """
        places = [*self.targets, *self.covariates, self.site, self.time, self.weight]
        return {place.position for place in places if place and place.table is table}


def find_roles(given: Roles, options: ReadOptions) -> Roles:
    """Find the columns that the options name, for the roles that have none yet."""
    roles = replace(given)
    roles.targets = roles.targets if roles.is_paired else _find_targets(roles, options)
    for role in ("group", "site", "time", "weight"):
        if (name := getattr(options, role)) and not getattr(roles, role):
            setattr(roles, role, roles.locate(f"--{role}", name))
    for flag, place in (("--group", roles.group), ("--site", roles.site), ("--time", roles.time)):
        if place and place in roles.targets:
            raise InputError(
                f"{flag} names {place.name!r}, which is the target. The folds would then be split "
                "by the outcome. Name another column, or leave the flag out."
            )
    named = (roles.locate("--covariates", name) for name in roles.split(options.covariates))
    roles.covariates = list(dict.fromkeys(named))
    others = dict.fromkeys(map(roles.find, roles.split(options.drop)), "in --drop")
    others |= {roles.find(options.id): "the id"} if options.id else {}
    others |= dict.fromkeys(roles.targets, "the target")
    others |= {roles.site: "the site, which the model mustn't need"}
    for place in roles.covariates:
        if place in others:
            raise InputError(
                f"--covariates names {place.name!r}, which is also {others[place]}. "
                "Give it one role."
            )
    return roles


def _find_targets(roles: Roles, options: ReadOptions) -> list[Place]:
    if options.task == Reconstruction.task:
        return []
    if options.duration or options.event or options.censored or options.task == Survival.task:
        if not (options.duration and options.event):
            raise InputError("Survival needs both --duration COL and --event COL.")
        if options.target or options.task not in (None, Survival.task):
            raise InputError("--duration and --event mean survival: leave out --target and --task.")
        event = options.event
        if "=" in event and roles.find(event) is None:
            event, roles.event_value = map(str.strip, event.split("=", 1))
        places = [roles.locate("--event", event), roles.locate("--duration", options.duration)]
        if options.censored and roles.event_value is None:
            raise InputError("--censored needs the event's value too, as in --event status=Dead.")
        if places[0] == places[1]:
            raise InputError("--duration and --event must name different columns.")
        return places
    holder = roles.tables[0]
    names = roles.split(options.target)
    # An array of several targets, such as Y, stands for its columns Y0, Y1, …
    if not names or (len(names) == 1 and holder.targets[:1] == [f"{names[0]}0"]):
        names = holder.targets
    return [roles.locate("--target", name) for name in names]


def default_targets(roles: Roles, label_id: int | None) -> list[Place]:
    """Without --target, a labels file's only other column is the target."""
    holder = roles.tables[0]
    if holder is roles.labels:
        taken = {label_id, *roles.not_ids(holder)}
        taken |= {roles.group.position} if roles.group and roles.group.table is holder else set()
        others = [position for position in range(len(holder.names)) if position not in taken]
        if len(others) == 1:
            return [Place(holder, others[0])]
    raise InputError(
        "Name the column to predict with --target, or a file of labels with --labels. "
        "If there is none, pass --unsupervised. "
        f"{_describe(holder)} {holder.hint}".rstrip()
    )


def unknown_column(flag: str, name: str, tables: Sequence[Table]) -> InputError:
    names = {other.lower(): other for table in tables for other in table.names[-100_000:]}
    near = [names[key] for key in get_close_matches(name.lower(), names, n=3)]
    hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else _describe(tables[0])
    data = tables[-1]
    if data.n_candidates and name in data.column(0).counts:
        hint = "A row has that name: pass --transpose if features are in rows."
    sources = " or ".join(table.source for table in tables)
    hint = " ".join([hint, *(table.hint for table in tables if table.hint)])
    return InputError(f"{flag}: there is no column {name!r} in {sources}. {hint}")


def _describe(table: Table) -> str:
    names = table.names[table.n_candidates :] or table.names
    if not table.named and len(names) == len(table.names):
        return f"{table.source} has no header, so its columns are {names[0]} to {names[-1]}."
    if len(names) == 1 == len(table.names):
        return f"{table.source} was read as the one column {names[0][:60]!r}; --sep may help."
    if len(names) > 8:
        return f"{table.source} has {listing(names[:4])}, …, {listing(names[-4:])}."
    return f"{table.source} has {listing(names, 8)}."

"""Join several files or frames about the same samples, such as one for each assay."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kfs._core.dataset import Dataset
from kfs._core.errors import InputError, listing
from kfs._intake.columns import Column
from kfs._intake.options import ReadOptions
from kfs._intake.roles import ids, join
from kfs._intake.roles.places import Roles
from kfs._intake.tables.table import Table

_KNOWN_BY = 10  # a model recognises a block by so many of its columns' names


def block_name(path: Path) -> str:
    """Name a block after its file, without the extensions."""
    name = path.resolve().name
    while (suffix := Path(name).suffix)[1:2].isalpha():
        name = name.removesuffix(suffix)
    return name


def joined_names(
    blocks: Mapping[str, Sequence[str]], trained: Mapping[str, Any], wanted: Collection[str]
) -> dict[str, list[str]]:
    """Name each block's columns. One that another block has too gets its block's as a prefix.

    For a model, a name has the prefix that training gave it, whichever blocks are here.
    """
    counts, wanted = Counter(name for names in blocks.values() for name in {*names}), set(wanted)
    found = {}
    for block, names in blocks.items():
        known = _as_trained(block, names, trained.get("blocks", {}))
        found[block] = [
            f"{known}:{name}" if f"{known}:{name}" in wanted or counts[name] > 1 else name
            for name in names
        ]
        if trained:  # another file's namesake can't take the place of a column that had no prefix
            pairs = zip(names, found[block], strict=True)
            own = trained.get("blocks", {}).get(known, {}).get("plain", ())
            found[block] = [name if name in own else new for name, new in pairs]
    return found


def _as_trained(block: str, names: Sequence[str], trained: Mapping[str, Any]) -> str:
    """A new cohort's files have other names, so their columns tell which block each is."""
    present = set(names)
    shared = {known: len(present.intersection(each["known_by"])) for known, each in trained.items()}
    best = [known for known, count in shared.items() if count == max(shared.values())]
    by_name = [known for known in best if known in block]
    return (
        (by_name or best)[0]
        if len(by_name or best) == 1 and (by_name or shared[best[0]])
        else block
    )


def columns_by_block(
    table: Table, features: Sequence[str], notes: list[str]
) -> dict[str, tuple[int, ...]]:
    found = {block: np.flatnonzero(np.isin(features, own)) for block, own in table.blocks.items()}
    if empty := [block for block, columns in found.items() if not len(columns)]:
        notes.append(f"No column of {listing(empty)} can be selected.")
    found = {block: columns for block, columns in found.items() if len(columns)}
    return {block: tuple(columns.tolist()) for block, columns in found.items()}


def describe(data: Dataset) -> dict[str, Any]:
    """Record what `joined_names` needs. A card later keeps only its own of the `plain` names."""
    found = {}
    for block, columns in data.blocks.items():
        plain = [data.names[at] for at in columns if not data.names[at].startswith(f"{block}:")]
        found[block] = {"known_by": plain[:: len(plain) // _KNOWN_BY + 1], "plain": plain}
    return {"blocks": found} if found else {}


@dataclass(frozen=True)
class _Part:
    table: Table
    rows: np.ndarray  # for each joined row, its row in this table, or -1

    def column(self, position: int) -> Column:
        column = self.table.column(position)
        values = column.values.reset_index(drop=True)
        if values.dtype.kind in "iub" and (self.rows < 0).any():
            values = values.convert_dtypes()  # or long ids would be rounded to floats

        def place(row: int) -> str:
            return (
                self.table.place(self.rows[row])
                if self.rows[row] >= 0
                else f"Absent from {self.table.source}"
            )

        return replace(column, values=values.reindex(self.rows).reset_index(drop=True), place=place)


@dataclass(kw_only=True, eq=False)
class _Joined(Table):
    """It has the ids, then each table's candidates, then the columns that describe the rows."""

    origins: list[list[tuple[_Part, int]]]  # for each column, where it is. Roles may be in several
    n_describing: int

    @property
    def n_candidates(self) -> int:
        return len(self.names) - self.n_describing

    def values(self, position: int) -> pd.Series:
        return self.column(position).values

    def column(self, position: int) -> Column:
        first, *others = (part.column(at) for part, at in self.origins[position])
        for other in others:
            ours, theirs = first.ids(), other.ids()
            differ = (ours != theirs) & (ours != "") & (theirs != "")
            first.require(~differ, "differs from that sample's in another file. Make them agree.")
            first = replace(first, values=pd.Series(np.where(ours == "", theirs, ours)))
        return replace(first, name=self.names[position], na=self.na)

    def numbers(self, positions: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        X, is_text = np.full((self.n_rows, len(positions)), np.nan), np.ones(len(positions), bool)
        wanted: dict[int, list[tuple[int, _Part, int]]] = {}
        for index, position in enumerate(positions):
            (part, at), *others = self.origins[position]
            if not others and at < part.table.n_candidates:
                wanted.setdefault(id(part), []).append((index, part, at))
        for indices, (part, *_), own in (zip(*each, strict=True) for each in wanted.values()):
            values, is_text[list(indices)] = part.table.numbers(own)
            values = values if isinstance(values, np.ndarray) else values.toarray()
            X[np.ix_(part.rows >= 0, indices)] = values[part.rows[part.rows >= 0]]
        return X, is_text


def joined(tables: Mapping[str, Table], options: ReadOptions) -> Table:
    """Join by id, as a labels file is joined. A sample that some file lacks has gaps there."""
    notes = [note for table in tables.values() for note in table.notes]
    keys, rows = _matched(list(tables.values()), options, notes)
    parts = [_Part(*pair) for pair in zip(tables.values(), rows, strict=True)]
    merged: dict[str, list[tuple[_Part, int]]] = {}
    if keys[0] is not None:
        merged[parts[0].table.names[keys[0]]] = [
            (p, k) for p, k in zip(parts, keys, strict=True) if k is not None
        ]
    describing: dict[str, list[tuple[_Part, int]]] = {}
    own = {}
    for block, part, key in zip(tables, parts, keys, strict=True):
        table = part.table
        roles = {table.find(name): name for name in (*options.role_names, *options.named_drops)}
        own[block] = {
            table.names[at]: (part, at)
            for at in range(table.n_candidates)
            if at != key and at not in roles
        }
        for at in (at for at in range(len(table.names)) if at != key):
            if at in roles and at < table.n_candidates:
                merged.setdefault(roles[at], []).append((part, at))
            elif at >= table.n_candidates:
                describing.setdefault(table.names[at], [(part, at)])
        if n_lacking := np.count_nonzero(part.rows < 0):
            notes.append(
                f"{table.source} lacks {n_lacking:,} of the {len(part.rows):,} samples, "
                "which have gaps there."
            )
    names = joined_names(
        {block: [*each] for block, each in own.items()}, options.trained, options.columns
    )
    origins = [[origin] for each in own.values() for origin in each.values()]
    return _Joined(
        " and ".join(table.source for table in tables.values()),
        [*merged, *(name for each in names.values() for name in each), *describing],
        len(rows[0]),
        row_names=None if keys[0] is None else 0,
        na=options.na,
        notes=notes,
        reader={
            "dropped": [
                name for table in tables.values() for name in table.reader.get("dropped", ())
            ]
        },
        blocks=names,
        origins=[*merged.values(), *origins, *describing.values()],
        n_describing=len(describing),
    )


def _matched(
    tables: list[Table], options: ReadOptions, notes: list[str]
) -> tuple[list[int | None], list[np.ndarray]]:
    """Return each table's column of ids, and its row for each sample of any table."""
    first = tables[0]
    taken = {at for name in options.target_names if (at := first.find(name)) is not None}
    own_id = first.find(options.id) if options.id else None
    own_id = ids.find_id(first, taken) if own_id is None else own_id
    joins = [
        join.join_labels(Roles(first, other), own_id, options.id, [], []) for other in tables[1:]
    ]
    if by_position := [
        t.source for t, each in zip(tables[1:], joins, strict=True) if each.data_key is None
    ]:
        if len(by_position) < len(joins):
            raise InputError(
                f"{listing(by_position)} has no ids in common with {first.source}. Add them."
            )
        notes.append(f"Joined {listing(by_position)} by position, since the files share no ids.")
        return [own_id, *[None] * len(joins)], [np.arange(first.n_rows)] * len(tables)
    keys = [joins[0].data_key, *(each.label_key for each in joins)]
    indices = []
    for table, key in zip(tables, keys, strict=True):
        assert key is not None
        index = pd.Index((column := table.column(key)).ids())
        column.require(
            (index != "") & ~index.duplicated(), "is missing or repeated, and joins the files."
        )
        indices.append(index)
    samples = pd.Index(np.concatenate(indices)).unique()
    return keys, [index.get_indexer(samples) for index in indices]

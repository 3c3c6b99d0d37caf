"""Read the long layout, with a row for each sample and assay, as many instruments write it."""

import re
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.columns import Column, is_id_name
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits
from kfs._intake.tables.table import Table, array_table

_SAMPLE = re.compile(r"sample|specimen|subject|patient|participant|animal|barcode|cell", re.I)
_ASSAY = re.compile(
    r"(assay|analyte|gene|protein|peptide|metabolite|compound|(bio)?marker|probe|feature|variable"
    r"|target|parameter|param|test|lbtestcd|component|molecule|cytokine|measure)"
    r"([\s_.-]?(name|symbol|id))?|name|key|symbol",
    re.IGNORECASE,
)
_VALUE = re.compile(
    r"npx|value|result|aval|lbstresn|conc(entration)?|intensity|abundance|expression|counts?|c[tq]",
    re.IGNORECASE,
)
_OCCASION = re.compile(r"visit|time|day|week|month|year|wave|session|trial|rep|date", re.I)
_MOST_COLUMNS, _MOST_MEASURED = 40, 6
_MOST_ROWS_UNNAMED = 100_000  # past this, only a header that speaks of assays is followed up
_FEWEST_ASSAYS = 3


class Long(NamedTuple):
    """These are positions of columns."""

    sample: int
    name: int
    value: int


def in_wide_layout(
    table: Table, options: ReadOptions, labels_have: Callable[[], Collection[str]]
) -> Table:
    """Return the table with a row for each sample. `labels_have` gives the ids of the
    labels file.
    """
    if options.long:
        return _pivoted(table, _named(table, options.long), options)
    trained = [table.find(name) for name in options.trained.get("long", ())]
    if trained and None not in trained:
        return _pivoted(table, Long._make(trained), options)
    found = _detect(table, options, labels_have) if trained or options.reader is None else None
    return _pivoted(table, found, options) if found else table


def refuse_long_frame(table: Table) -> None:
    """A frame can't be pivoted, since its target comes with a value for each of its rows."""
    if len(table.names) > _MOST_COLUMNS or not any(map(_VALUE.fullmatch, table.names)):
        return
    found = _detect(table, ReadOptions(), tuple)
    sample, name, value = [table.names[at] for at in found] if found else ["", "", ""]
    if _ASSAY.fullmatch(name) and _VALUE.fullmatch(value):
        raise InputError(
            f"{table.source} has a row for each sample and assay. Give it a row for each sample: "
            f"X.pivot(index={sample!r}, columns={name!r}, values={value!r})."
        )


def _named(table: Table, flag: str) -> Long:
    names = [name.strip() for name in flag.split(",")]
    found = {at: None for name in names if (at := table.find(name)) is not None}
    if not len(found) == len(names) == 3 or table.is_matrix:
        raise InputError(
            f"--long takes three different columns, SAMPLE,NAME,VALUE, and got {listing(names)}. "
            f"{table.source} has {listing(table.names, 20)}."
        )
    return Long(*found)


def _pivoted(table: Table, long: Long, options: ReadOptions) -> Table:
    sample, name, value = map(table.column, long)
    (rows, samples), (columns, assays) = sample.distinct, name.distinct
    sample.require(sample.texts() != "", "names no sample, and the long layout needs one.")
    name.require(name.texts() != "", "names no assay, and the long layout needs one.")
    limits.check_shape(table.source, (len(samples), len(assays)))
    places = rows.astype(np.int64) * len(assays) + columns
    if len(repeats := np.flatnonzero(pd.Index(places).duplicated())):
        first, second = np.flatnonzero(places == places[repeats[0]])[:2]
        raise InputError(
            f"{_both(table, first, second)}: the sample {samples[rows[first]]!r} has two values "
            f"for {assays[columns[first]]!r}. Keep one, or give them different names."
        )
    numbers, is_text = table.numbers([long.value])
    matrix = np.full((len(samples), len(assays)), np.nan)
    is_plain = not (is_text[0] or np.isinf(numbers).any())
    matrix[rows, columns] = numbers[:, 0] if is_plain else value.numbers()

    extras, varying = {sample.name: samples}, []
    needed = {table.find(wanted) for wanted in options.role_names}
    for position in sorted(set(range(len(table.names))) - set(long)):
        column = table.column(position)
        chosen, clashes = _one_for_each(rows, column)
        if not len(clashes):
            extras[column.name] = column.values.iloc[chosen].array
        elif position in needed:
            clash = clashes[0]
            raise InputError(
                f"{_both(table, chosen[rows[clash]], clash)}: the sample {samples[rows[clash]]!r} "
                f"has two values of {column.name!r}. Make them agree."
            )
        else:
            varying.append(column.name)
    note = (
        f"{table.source} is in the long layout: {len(samples):,} samples ({sample.name!r}) by "
        f"{len(assays):,} assays ({name.name!r}), with the values in {value.name!r}."
    )
    note += f" Left out, as they vary within a sample: {listing(varying, 10)}." * bool(varying)
    reader = table.reader | {"long": [sample.name, name.name, value.name]}
    reader["dropped"] = varying
    details = {"notes": [*table.notes, note], "reader": reader, "decimal": table.decimal}
    return array_table(table.source, matrix, assays, extras, options, sample.name, **details)


def _both(table: Table, first: int, second: int) -> str:
    return f"{table.place(first)} and {table.place(second).rpartition(', ')[2]}"


def _one_for_each(groups: np.ndarray, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return a row of each group, with a value if any has one, and the rows that have another
    value.
    """
    codes, texts = column.distinct
    is_filled = np.array([text not in cells.TEXT_GAPS for text in texts])[codes]
    codes = pd.factorize(np.array(list(map(cells.loose, texts)), dtype=object))[0][codes]
    chosen = np.empty(groups.max() + 1, dtype=np.int64)
    for rows in (np.arange(len(groups)), np.flatnonzero(is_filled)):
        chosen[groups[rows[::-1]]] = rows[::-1]
    return chosen, np.flatnonzero(is_filled & (codes != codes[chosen[groups]]))


def _detect(
    table: Table, options: ReadOptions, labels_have: Callable[[], Collection[str]]
) -> Long | None:
    """The layout is plain when two columns span a grid, and one measurement fills it.

    Visits of subjects span a grid too, but they have many measurements, or a target that changes.
    """
    names = table.names
    has_word = any(map(_ASSAY.fullmatch, names))
    if table.is_matrix or not table.named or options.transpose or len(names) > _MOST_COLUMNS:
        return None
    if table.n_rows > _MOST_ROWS_UNNAMED and not has_word:
        return None
    heads = [table.head(at, 200) for at in range(len(names))]
    taken = {table.find(name) for name in (*options.role_names, *options.named_drops)}
    free = [at for at in range(len(names)) if at not in taken and heads[at].counts]
    numeric = [at for at in free if heads[at].is_meant_as_numbers()]
    if sum(2 * len(heads[at].counts) > len(heads[at].values) for at in numeric) > _MOST_MEASURED:
        return None

    column = cache(table.column)
    outcomes = [at for name in options.target_names if (at := table.find(name)) is not None]

    def varies(position: int, within: int, slips: float = 0.0) -> bool:
        _, clashes = _one_for_each(column(within).distinct[0], column(position))
        return len(clashes) > slips * table.n_rows

    def is_sample(position: int) -> bool:
        if outcomes:  # a few slips are to be reported, and don't make it another layout
            return not any(varies(outcome, position, 0.1 * has_word) for outcome in outcomes)
        if ids := labels_have():
            return not column(position).counts.keys().isdisjoint(ids)
        return bool(_SAMPLE.search(names[position])) or names[position].lower() == "id"

    assays = [at for at in free if at not in numeric and not _OCCASION.search(names[at])]
    assays = [at for at in assays if _FEWEST_ASSAYS <= len(column(at).counts) <= table.n_rows / 2]
    keys = [at for at in range(len(names)) if not heads[at].has_fractions and at not in outcomes]
    samples = [at for at in keys if assays and len(column(at).counts) > 1 and is_sample(at)]
    grids = [
        (share, bool(_ASSAY.fullmatch(names[name])), _sample_rank(names[sample]), -name, sample)
        for sample in samples
        for name in assays
        if name != sample and (share := _distinct_pairs(column(sample), column(name)))
    ]
    if not grids:
        return None
    _, is_assay, _, name, sample = max(grids)
    # Unless the header speaks of assays, text that varies too is a feature of a wide table.
    values = [
        at for at in (numeric if is_assay else free) if varies(at, sample) and varies(at, -name)
    ]
    if len(values) > 1 and is_assay:
        values = [at for at in values if _VALUE.fullmatch(names[at])] or values
    if len(values) > 1 and is_assay:
        table.notes.append(
            f"If {table.source} has a row for each sample and assay, name the column of values: "
            f"--long '{names[sample]},{names[-name]},{names[values[0]]}'."
        )
    return Long(sample, -name, values[0]) if len(values) == 1 and values[0] in numeric else None


def _sample_rank(name: str) -> tuple[bool, bool]:
    return bool(_SAMPLE.search(name)), is_id_name(name)


def _distinct_pairs(sample: Column, name: Column) -> float:
    """Return the share of rows whose pair is new, or 0 unless the pairs fill most of a grid.

    Many pairs may repeat only if the header speaks of samples and assays.
    """
    is_said = any(_sample_rank(sample.name)) and _ASSAY.fullmatch(name.name)
    (rows, samples), (columns, assays) = sample.distinct, name.distinct
    n_pairs = len(pd.unique(rows.astype(np.int64) * len(assays) + columns))
    is_grid = 2 * n_pairs > len(samples) * len(assays) and (is_said or n_pairs >= 0.9 * len(rows))
    return n_pairs / len(rows) if is_grid else 0.0

"""Open a file for a model: with the flags of its training, and its columns found."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from kfs._core.card import ModelCard
from kfs._core.counts import TOTAL
from kfs._core.errors import InputError
from kfs._intake.columns import Coding, codings
from kfs._intake.features import totals
from kfs._intake.features.matching import by_name, find_inputs
from kfs._intake.files import Files, read_files, read_files_in_blocks
from kfs._intake.options import ReadOptions
from kfs._intake.roles.places import Place, Roles
from kfs._intake.tables.table import ABSENT, Table


class Opened(NamedTuple):
    roles: Roles  # its data is the first block
    rest: Iterator[Table]
    card: ModelCard  # of the columns to read: the model's, or those that give its total
    own: dict[int, int]  # by their positions in that card: where they are in the data
    described: dict[int, Place]  # likewise, the others, in a labels file or `obs`
    notes: list[str]

    @property
    def coded(self) -> list[Coding]:
        return codings(self.card.features, self.card.categories, self.card.reader)

    def inputs(self, X: Any, model: ModelCard) -> Any:
        """Go from the columns that were read to those of the model."""
        is_summed = model.counts and TOTAL not in self.card.features
        return totals.with_total(X, model, self.card) if is_summed else X


def trained_options(options: ReadOptions, card: ModelCard) -> ReadOptions:
    """Add what the model knows of its columns, their gaps and its training file."""
    reader = {"n_features": card.n_columns, **card.reader}
    na, covariates = (*options.na, *reader.get("na", ())), tuple(reader.get("covariates", ()))
    levels = {name: card.categories.get(name, ()) for name in card.features if card.task}
    levels |= {name: list(map(str, card.classes)) for name in card.targets}
    options = replace(options, columns=tuple(card.features), reader=reader, levels=levels)
    return replace(options, na=na, covariates=covariates)


def _read(
    path: Files, options: ReadOptions, card: ModelCard, is_whole: bool
) -> tuple[Roles, Iterator[Table]]:
    """Training's layout flags apply, unless the file shows that it doesn't need them."""

    def read(given: ReadOptions) -> tuple[Roles, Iterator[Table]]:
        return (
            (read_files(path, given), iter(())) if is_whole else read_files_in_blocks(path, given)
        )

    flags = {
        flag: value
        for flag, value in options.trained.get("flags", {}).items()
        if flag in ("transpose", "header", "sep") and flag not in options.layout_flags
    }
    if flags:
        with suppress(InputError):  # as a file that needs the flags may well be, without them
            if _is_plain((found := read(options))[0].data, card):
                return found
        flags["keeps_empty_rows"] = options.keeps_empty_rows and not flags.get("transpose")
    return read(replace(options, **flags))


def _is_plain(table: Table, card: ModelCard) -> bool:
    if not table.named:
        return False
    found, _ = by_name(card.features, card.positions, card.n_columns, table.names)
    # With features in rows, the first of them can pass for a header.
    pairs = zip(card.features, found, strict=True)
    is_row = not table.sample(0).is_meant_as_numbers()
    return any(at > 0 or (at == 0 and (n in card.categories or not is_row)) for n, at in pairs)


def open_for(
    card: ModelCard,
    source: Files | Roles,
    options: ReadOptions,
    is_whole: bool = False,
    may_lack: bool = False,
) -> Opened:
    """`options` are from `trained_options`. Only a `--test` file `may_lack` columns."""
    notes: list[str] = []
    if not isinstance(source, Roles):
        roles, rest = _read(source, options, card, is_whole)
    else:
        roles, rest = source, iter(())
        for table in roles.tables:
            table.na, table.decimal = options.na, options.trained_flag("decimal")
    card = _card_for_total(roles, card) if card.counts else card
    positions, described = find_inputs(roles, card, notes, may_lack)
    own = (index for index in range(len(card.features)) if index not in described)
    return Opened(roles, rest, card, dict(zip(own, positions, strict=True)), described, notes)


def _card_for_total(roles: Roles, card: ModelCard) -> ModelCard:
    """Take the total from the data's own column, else from a sum, else from labels or `obs`.

    Those come last, since scanpy's `total_counts` may count genes that training didn't have.
    """
    table, summed, width = roles.data, totals.summing(card), len(card.features)
    if not table.named:
        if table.n_candidates == width < len(summed.features):
            return replace(card, positions=list(range(width)), n_columns=width, reader={})
        return summed
    place = roles.find(TOTAL)
    if place and roles.is_candidate(place):
        return card
    counts, present = card.counts, table.names[: table.n_candidates]
    found, _ = by_name(list(counts), list(counts.values()), card.n_columns, present)
    missing = [name for name, at in zip(counts, found, strict=True) if at == ABSENT]
    if not missing or len(missing) == len(counts):  # matching explains a file with none of them
        return card if missing else summed
    if place is None:
        raise totals.no_total(table.source, card, missing)
    described = [*card.reader.get("covariates", ()), TOTAL]
    reader = {"n_features": card.n_columns, **card.reader, "covariates": described}
    return replace(card, reader=reader)

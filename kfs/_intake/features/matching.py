"""Find a model's columns in another file: by name, or by position when it has no header."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing
from kfs._intake import cells
from kfs._intake.ranges import ENOUGH_ROWS
from kfs._intake.roles.places import Place, Roles
from kfs._intake.tables.table import ABSENT, Table


def describe_layout(table: Table, features: Sequence[int], targets: set[int]) -> dict[str, Any]:
    """Return what `find_columns` needs to know about the training file."""
    width = table.n_candidates
    return {
        "width": width,
        "n_features": len(features),
        "not_features": sorted(set(range(width)) - set(features)),
        "target_positions": sorted(position for position in targets if position < width),
    }


def blank_names(names: Sequence[str], n_gaps: np.ndarray, n_rows: int) -> tuple[str, ...]:
    """Return the columns that are as good as absent. In a few rows, a gap in each may be chance."""
    return tuple(compress(names, n_gaps == n_rows)) if n_rows >= ENOUGH_ROWS else ()


def find_columns(
    table: Table,
    names: Sequence[str],
    positions: Sequence[int],
    n_columns: int,
    reader: Mapping[str, Any],
    notes: list[str],
    may_lack: bool = False,
) -> list[int]:
    """Return where `names` are in `table`. In training they stood at `positions` among `n_columns`.

    With `may_lack`, some of them may be `ABSENT`.
    """
    if not table.named:
        return _by_position(table, positions, n_columns, reader)
    columns, respelled = by_name(names, positions, n_columns, table.names[: table.n_candidates])
    missing = [name for name, position in zip(names, columns, strict=True) if position == ABSENT]
    if not missing or (may_lack and len(missing) < len(names)):
        if respelled:
            notes.append(f"Matched in {table.source} despite case or spaces: {listing(respelled)}.")
        return columns
    message = f"{table.source} lacks {len(missing):,} of the {len(names):,} columns needed: "
    message += f"{listing(missing, 20)}."
    if set(missing) & set(table.column(table.row_names or 0).counts):
        message += (
            " Its rows have those names: pass --transpose (or leave it out, if you passed it)."
        )
    raise InputError(f"{message} {table.hint}".rstrip())


def find_inputs(
    roles: Roles, card: ModelCard, notes: list[str], may_lack: bool
) -> tuple[list[int], dict[int, Place]]:
    """Work like `find_columns`, where covariates may be in a labels file or `obs` instead.

    Those come apart, by their positions among the card's features.
    """
    names, positions, reader = card.features, card.positions, card.reader
    labels_flag = "--test-labels" if may_lack else "--labels"
    table, covariates = roles.data, set(reader.get("covariates", ()))
    n_own = reader["n_features"] if covariates else card.n_columns
    described, lacking = {}, []
    for index, name in enumerate(names):
        if name in covariates:
            place = roles.find(name)
            if place and not roles.is_candidate(place):
                described[index] = place
            elif place and name in reader.get("shadowed", ()):
                raise InputError(
                    f"In training, the covariate {name!r} was not the data's column of that name. "
                    f"Name the file that has the covariate with {labels_flag}."
                )
            elif place is None and (table.named or positions[index] >= n_own):
                lacking.append(name)
    if lacking:
        raise InputError(
            f"The covariates {listing(lacking, 10)} aren't in "
            f"{' or '.join(each.source for each in roles.tables)}. Add them, or name a file "
            f"that has them with {labels_flag}."
        )
    own = [index for index in range(len(names)) if index not in described]
    names, positions = [names[at] for at in own], [positions[at] for at in own]
    return find_columns(table, names, positions, n_own, reader, notes, may_lack), described


def by_name(
    names: Sequence[str], positions: Sequence[int], n_columns: int, present: Sequence[str]
) -> tuple[list[int], list[str]]:
    """Return where `names` are among `present`, or `ABSENT`, and the matches that weren't exact."""
    names, present = list(map(cells.to_text, names)), list(map(cells.to_text, present))
    # pandas heads unnamed columns 0, 1, 2. A header that counts from 1 would be one off.
    is_unnamed = names == [f"x{position}" for position in positions]
    if not (is_unnamed and "0" not in present and str(n_columns) in present):
        aliases = set(names) - set(present)
        present = [f"x{n}" if n.isdigit() and f"x{n}" in aliases else n for n in present]
    found = [ABSENT if at is None else at for at in cells.find_names(names, present)]
    pairs = [(name, present[at]) for name, at in zip(names, found, strict=True) if at != ABSENT]
    return found, [given for name, given in pairs if given != name]


def _by_position(
    table: Table, positions: Sequence[int], n_columns: int, reader: Mapping[str, Any]
) -> list[int]:
    # Later layouts win a tie: only the selected columns, all features, then the training file's.
    skipped = int(table.row_names == 0)  # the ids of a transposed file
    layouts = {
        skipped + len(positions): skipped + np.arange(len(positions)),
        skipped + n_columns: skipped + np.asarray(positions),
    }
    if "width" in reader:
        in_file = np.delete(np.arange(reader["width"]), reader["not_features"])[list(positions)]
        targets = reader["target_positions"]
        layouts[reader["width"] - len(targets)] = in_file - np.searchsorted(targets, in_file)
        layouts[reader["width"]] = in_file
    if table.n_candidates not in layouts:
        widths = " or ".join(f"{width:,}" for width in sorted(layouts))
        raise InputError(
            f"{table.source} has {table.n_candidates:,} columns and no names for them. Without a "
            f"header it needs {widths}, in the order of training."
        )
    return layouts[table.n_candidates].tolist()

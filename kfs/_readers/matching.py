"""Finding a model's columns in another file: by name, or by position when it has no header."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kfs._core.errors import InputError, listing
from kfs._readers import cells
from kfs._readers.table import Table


def describe_layout(table: Table, features: Sequence[int], targets: set[int]) -> dict[str, Any]:
    """What `find_columns` needs to know about the training file."""
    width = table.n_candidates
    return {
        "width": width,
        "n_features": len(features),
        "not_features": sorted(set(range(width)) - set(features)),
        "target_positions": sorted(position for position in targets if position < width),
    }


def find_columns(
    table: Table,
    names: Sequence[str],
    positions: Sequence[int],
    n_columns: int,
    reader: Mapping[str, Any],
    notes: list[str],
) -> list[int]:
    """Where `names` are in `table`. In training they stood at `positions` among `n_columns`."""
    if not table.named:
        return _by_position(table, positions, n_columns, reader)
    present = table.names[: table.n_candidates]
    if reader.get("named") is False:  # pandas heads an array's columns 0, 1, 2
        present = [f"x{name}" if name.isdigit() else name for name in present]
    found = cells.find_names(map(cells.to_text, names), present)
    missing = [name for name, position in zip(names, found, strict=True) if position is None]
    if not missing:
        columns = [position for position in found if position is not None]
        if respelled := [
            present[at] for at, name in zip(columns, names, strict=True) if present[at] != name
        ]:
            notes.append(f"Matched in {table.source} despite case or spaces: {listing(respelled)}.")
        return columns
    message = f"{table.source} lacks {len(missing):,} of the {len(names):,} columns needed: "
    message += f"{listing(missing, 20)}."
    if set(missing) & set(table.column(table.row_names or 0).counts):
        message += (
            " Its rows have those names: pass --transpose (or leave it out, if you passed it)."
        )
    raise InputError(message)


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

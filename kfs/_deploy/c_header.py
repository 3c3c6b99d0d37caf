"""Write a model as one C header, once its arithmetic agrees with the model's."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError, listing
from kfs._core.model import Model
from kfs._deploy.c_program import Program
from kfs._deploy.c_source import Source
from kfs._deploy.destination import Destination
from kfs._deploy.precision import MOST_LOSS, imprecise_columns, lost_share

_TOLERANCE = 1e-3  # of the largest output: the reference may have been computed in float32


@dataclass(frozen=True)
class Footprint:
    flash: int  # bytes of constants
    ram: int  # bytes of stack for the layers' values
    difference: float  # the largest from the model's outputs, on random rows


def write_panel_header(
    model: Model, card: ModelCard, to: Destination, probe: np.ndarray
) -> Footprint:
    """Return the header of one of kfs's own models. `probe` has rows of the card's features."""
    program, exact = Program.of(model, card.is_count), model.predict(card.normalised(probe))
    with np.errstate(over="ignore", invalid="ignore"):
        lost = lost_share(program(probe).astype("f4"), exact, card.task)
    if lost > MOST_LOSS:
        columns = [card.features[at] for at in imprecise_columns(model)]
        raise InputError(
            f"C's float has too few digits for {listing(columns or card.targets)}, so no header "
            "was written. Export to ONNX, or shift or rescale those values and train again."
        )
    with np.errstate(over="ignore"):
        expected = model.predict(card.normalised(probe.astype("f4")))
    return write_header(program, to, card, probe, expected)


def write_header(
    program: Program,
    to: Destination,
    card: ModelCard,
    probe: np.ndarray,
    expected: np.ndarray,
) -> Footprint:
    """`expected` has the model's own outputs for the rows `probe`."""
    int8, expected = to.int8, expected.reshape(len(probe), -1)
    difference = float(np.abs(program(probe) - expected).max())
    if not difference <= _TOLERANCE * np.abs(expected).max():
        raise InputError(
            f"The header would differ from the model by {difference:.2g}, so no file was written. "
            "Look for inputs that need more than float32's 7 digits."
        )
    if int8:
        difference = float(np.abs(program(probe, int8) - expected).max())
    source = Source(program, card, identifier(to.path), int8)
    to.write(source.text.encode())
    return Footprint(source.flash, source.ram, difference)


def identifier(path: Path) -> str:
    """Return the file's name, as C can spell it."""
    name = re.sub(r"\W", "_", path.stem, flags=re.ASCII)
    return name if name[0].isalpha() else f"model_{name}"

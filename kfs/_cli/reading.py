"""These flags say how to read a file."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from kfs._intake.options import ReadOptions

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _column(flag: str, help: str, multiple: bool = False) -> Callable[[_Command], _Command]:
    return click.option(flag, metavar="COL", multiple=multiple, help=help)


_TARGET = [
    _column("--target", "Column to predict. Repeat it, or use commas, for several.", True),
    _column("--duration", "Survival: the time to the event, or to the end of follow-up."),
    click.option(
        "--event",
        metavar="COL[=VALUE]",
        help="Survival: 1 if the event happened and 0 if censored, or say which: status=Dead.",
    ),
    click.option(
        "--censored",
        metavar="A,B",
        help="Survival: the values that mean no event so far. Any others are missing.",
    ),
    click.option(
        "--labels",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Second file that holds the target, joined by id.",
    ),
    _column("--group", "Subject of each row. A subject stays on one side of every split."),
    click.option(
        "--group-pattern",
        metavar="REGEX",
        help="Take the subject from part of --group or of the id: '^[^_]+' takes 309 from 309_1.",
    ),
    _column("--weight", "Weight of each row."),
]
_TRAINING = [
    click.option(
        "--task",
        type=click.Choice(["classification", "regression", "multilabel", "survival"]),
        help="Override the task that is guessed from the target.",
    ),
    _column("--drop", "Columns to leave out. Repeat it, or use commas.", True),
    _column("--categorical", "Columns to read as categories, whatever they look like.", True),
    _column("--covariates", "Columns such as age,sex that the panel must add to. Not in k.", True),
    _column("--site", "Hospital or study of each row. Each is held out in turn."),
    _column("--time", "Numbers or dates that order the rows. Training uses the past only."),
]
_FILE = [
    _column("--id", "Column that names the rows."),
    click.option("--transpose", is_flag=True, help="The file has features in rows."),
    click.option(
        "--long",
        metavar="SAMPLE,NAME,VALUE",
        help="The file has a row for each sample and assay, in these columns.",
    ),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--sep", metavar="CHAR", help="Field separator: a character, tab or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Decimal mark."),
    click.option(
        "--encoding", metavar="NAME", help="Encoding of text, such as cp1250 or shift-jis."
    ),
    click.option("--sheet", metavar="NAME", help="Sheet of a workbook."),
    click.option(
        "--layer", metavar="NAME", help="Layer of an .h5ad file or raw, or a 10x feature type."
    ),
    click.option("--na", metavar="TEXT", multiple=True, help="Text that marks a gap. Repeatable."),
]


def _with(options: list[Callable[[Any], Any]], command: _Command) -> _Command:
    for option in reversed(options):
        command = option(command)
    return command


def file_options(command: _Command) -> _Command:
    """Add the flags that describe a file's layout."""
    return _with(_FILE, command)


def validation_options(command: _Command) -> _Command:
    """Add those, and the flags that find the target and the subjects."""
    return _with([*_TARGET, *_FILE], command)


def training_options(command: _Command) -> _Command:
    """Add all the flags that give columns their roles, and those of the layout."""
    return _with([*_TARGET, *_TRAINING, *_FILE], command)


def take_read_options(kwargs: dict[str, Any]) -> ReadOptions:
    """Pop the reading flags out of a command's keyword arguments."""
    names = [field.name for field in fields(ReadOptions) if field.name in kwargs]
    return ReadOptions(**{name: kwargs.pop(name) for name in names})

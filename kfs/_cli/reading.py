"""The flags that say how to read a file."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from kfs._readers.options import ReadOptions

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _column(flag: str, help: str, multiple: bool = False) -> Callable[[_Command], _Command]:
    return click.option(flag, metavar="COL", multiple=multiple, help=help)


_TRAINING = [
    _column("--target", "Column to predict. Repeat it, or use commas, for several.", True),
    click.option(
        "--task",
        type=click.Choice(["classification", "regression", "multilabel", "survival"]),
        help="Override the task that is guessed from the target.",
    ),
    _column("--duration", "Survival: the time to the event, or to the end of follow-up."),
    click.option(
        "--event",
        metavar="COL[=VALUE]",
        help="Survival: 1 if the event happened and 0 if censored, or say which: status=Dead.",
    ),
    click.option(
        "--labels",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Second file that holds the target, joined by id.",
    ),
    _column("--drop", "Columns to leave out. Repeat it, or use commas.", True),
    _column("--categorical", "Columns to read as categories, whatever they look like.", True),
    _column("--covariates", "Columns such as age,sex that the panel must add to. Not in k.", True),
    _column("--group", "Subject of each row. A subject stays on one side of every split."),
    click.option(
        "--group-pattern",
        metavar="REGEX",
        help="Take the subject from part of --group or of the id: '^[^_]+' takes 309 from 309_1.",
    ),
    _column("--time", "Numbers or dates that order the rows. Training uses the past only."),
    _column("--weight", "Weight of each row."),
]
_FILE = [
    _column("--id", "Column that names the rows."),
    click.option("--transpose", is_flag=True, help="The file has features in rows."),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--sep", metavar="CHAR", help="Field separator: a character, tab or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Decimal mark."),
    click.option(
        "--encoding", metavar="NAME", help="Encoding of text, such as cp1250 or shift-jis."
    ),
    click.option("--sheet", metavar="NAME", help="Sheet of a workbook."),
    click.option("--layer", metavar="NAME", help="Layer of an .h5ad file, or raw, in place of X."),
    click.option("--na", metavar="TEXT", multiple=True, help="Text that marks a gap. Repeatable."),
]


def file_options(command: _Command) -> _Command:
    """Add the flags that describe a file's layout."""
    for option in reversed(_FILE):
        command = option(command)
    return command


def training_options(command: _Command) -> _Command:
    """Add the flags that give columns their roles, and those of `file_options`."""
    command = file_options(command)
    for option in reversed(_TRAINING):
        command = option(command)
    return command


def take_read_options(kwargs: dict[str, Any]) -> ReadOptions:
    """Pop the reading flags out of a command's keyword arguments."""
    names = [field.name for field in fields(ReadOptions) if field.name in kwargs]
    return ReadOptions(**{name: kwargs.pop(name) for name in names})

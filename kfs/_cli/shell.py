"""What the commands share: the consoles and the exit status."""

import atexit
import gc
import sys

import click
from rich.console import Console

from kfs._core.errors import InputError

# Users' column names pass through these, so nothing is read as markup.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def warn(message: str) -> None:
    err.print(f"Warning: {message}", style="yellow")


class Command(click.Command):
    """Exits with 2 after a mistake in the input, and with 1 when the system gets in the way."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        kwargs["context_settings"] = {"help_option_names": ["-h", "--help"]}
        super().__init__(*args, **kwargs)  # type: ignore[arg-type]

    def invoke(self, ctx: click.Context) -> object:
        atexit.register(gc.freeze)  # or Python spends seconds on TensorFlow's objects as it exits
        try:
            return super().invoke(ctx)
        except InputError as error:
            err.print(f"Error: {error}")
            sys.exit(2)
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has left
        except OSError as error:
            err.print(f"Error: {error}")
            sys.exit(1)

"""The commands share their consoles, their exit statuses, and a quiet start of TensorFlow."""

import atexit
import errno
import gc
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.text import Text

from kfs._core.errors import InputError, printable
from kfs._models import runtime


class _Console(Console):
    """Users' column names pass through it, so nothing is read as markup or as an escape code."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


out = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def warn(message: str) -> None:
    err.print(f"Warning: {message}", style="yellow")


def load_tensorflow() -> None:
    """Some of its notices, such as oneDNN's, go to file descriptor 2 at any log level."""
    os.environ["KERAS_BACKEND"] = "tensorflow"  # another is meant for the user's other projects
    is_first, real_stderr = "tensorflow" not in sys.modules, os.dup(2)
    try:
        with Path(os.devnull).open("w") as void:
            os.dup2(void.fileno(), 2)
            runtime.load_tensorflow()
    finally:
        os.dup2(real_stderr, 2)
        os.close(real_stderr)
    if is_first:
        gc.freeze()  # or every full collection walks its million objects


class Command(click.Command):
    """It exits with 2 after a mistake in the input, and with 1 when the system gets in the way."""

    def __init__(
        self, *args: object, sections: Mapping[str, str] | None = None, **kwargs: object
    ) -> None:
        kwargs["context_settings"] = {"help_option_names": ["-h", "--help"]}
        super().__init__(*args, **kwargs)  # type: ignore[arg-type]
        self.sections = sections or {}  # heading -> the names of its flags

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        flags = {flag.name: flag for flag in self.get_params(ctx)}
        for heading, names in self.sections.items():
            with formatter.section(heading):
                records = (flags.pop(name).get_help_record(ctx) for name in names.split())
                formatter.write_dl(filter(None, records))
        with formatter.section("Other options" if self.sections else "Options"):
            formatter.write_dl(filter(None, (flag.get_help_record(ctx) for flag in flags.values())))

    def main(self, *args: Any, **kwargs: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):  # a Windows code page lacks most characters
                stream.reconfigure(errors="backslashreplace")
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> object:
        atexit.register(gc.freeze)  # or Python spends seconds on TensorFlow's objects as it exits
        try:
            return super().invoke(ctx)
        except InputError as error:
            message, status = str(error), 2
        except BrokenPipeError:
            raise  # click ends quietly when the reader, such as `head`, has left
        except MemoryError:
            source = " and ".join(map(str, ctx.params.get("data", ()))) or "this model"
            message, status = f"There isn't enough memory for {source}. {self._memory_advice()}", 1
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            advice = ". Free some space, and give the same command again." if is_full else ""
            message, status = f"{error}{advice}", 1
        err.print(f"Error: {message}")
        sys.exit(status)

    def _memory_advice(self) -> str:
        jobs = "Try --jobs 1, which resumes. " if any(p.name == "jobs" for p in self.params) else ""
        return f"{jobs}A large table can be saved as Parquet, which is streamed."

"""Hold every public name, and the methods that kfs adds to it, to numpydoc's rules."""

import inspect
import sys
from collections.abc import Iterator

from numpydoc.validate import validate

import kfs
import kfs.keras

# A summary may open on the quotes' line, needs no more text, and needs no "See Also".
WAIVED = {"GL01", "GL02", "ES01", "SA01"}


def public_names() -> Iterator[tuple[str, set[str]]]:
    """Yield each with the rules that it is spared. A class's example serves its methods."""
    for module in (kfs, kfs.keras):
        for name in module.__all__:
            yield f"{module.__name__}.{name}", set()
            if inspect.isclass(item := getattr(module, name)):
                keras_bases = [base for base in item.__mro__ if base.__module__.startswith("keras")]
                for method, function in inspect.getmembers(item, inspect.isroutine):
                    is_hook = any(hasattr(base, method) for base in keras_bases)
                    is_ours = str(getattr(function, "__module__", "")).startswith("kfs")
                    if is_ours and not is_hook and not method.startswith("_"):
                        yield f"{module.__name__}.{name}.{method}", {"EX01"}


if __name__ == "__main__":
    faults = [
        f"{name}: {code} {message}"
        for name, spared in public_names()
        for code, message in validate(name)["errors"]
        if code not in WAIVED | spared
    ]
    sys.exit("\n".join(faults) or None)

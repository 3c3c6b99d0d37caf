"""Open a user's `.keras` file without running code from it."""

import re
import zipfile
from pathlib import Path

import keras

from kfs._core.errors import InputError


def load_model(path: Path | str) -> keras.Model:
    """Load a local `.keras` archive in safe mode, without its optimizer."""
    path = Path(path)
    _check_archive(path)
    try:
        # An absolute path can't be taken for a remote address, which Keras would fetch.
        model = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
    except Exception as error:  # a damaged file fails in json, h5py or any layer's constructor
        raise InputError(f"Can't load {path}: {_cause(error)}") from error
    if not isinstance(model, keras.Model):
        raise InputError(f"{path} holds a {type(model).__name__}, not a model.")
    return model


def _check_archive(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the path of a local .keras file.")
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{path} is cut short, or is not a .keras archive. Copy it again, or save the model "
            "with model.save('model.keras')."
        ) from error
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    if "config.json" not in members:
        raise InputError(f"{path} is a zip without a model. Use model.save('model.keras').")
    if path.suffix != ".keras":
        raise InputError(f"Keras loads only files named *.keras. Rename {path}.")


def _cause(error: Exception) -> str:
    """Keras's message quotes the whole configuration. Keep what the user can act on."""
    message = str(error)
    from_python = "Export it from Python with kfs.keras.export(model, path)."
    if "safe_mode" in message:
        return f"it has a Lambda layer or function, and loading one runs its code. {from_python}"
    if unknown := re.search(r"Could not locate (?:class|function) '([^']+)'", message):
        return f"it uses {unknown[1]!r}, which is not part of Keras or kfs. {from_python}"
    summary = message.strip().partition("\n")[0][:120]
    return f"it is damaged ({type(error).__name__}: {summary}). Save it again, with Keras 3."

"""Load TensorFlow. It takes seconds, so this comes only when something trains or exports."""

import gc
import os
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module

_loading = threading.Lock()


def load_tensorflow() -> None:
    with _loading:
        _load()


@cache
def _load() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # The import makes a million objects and no garbage. Collecting would take a fifth of it.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        import_module("kfs.keras")
        import tensorflow as tf
    finally:
        if was_collecting:
            gc.enable()
    # Take GPU memory as it is needed, not all at once, so that workers can share a card.
    with suppress(RuntimeError):  # TensorFlow has started, so the user's own settings stand
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)

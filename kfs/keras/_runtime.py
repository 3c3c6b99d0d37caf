"""TensorFlow's process-wide settings, which can only be made before its first operation."""

from contextlib import suppress
from functools import cache

import tensorflow as tf


@cache
def share_gpus() -> None:
    """Take GPU memory as it is needed, not all at once, so that workers can share a card."""
    with suppress(RuntimeError):  # TensorFlow has started, so the user's own settings stand
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)

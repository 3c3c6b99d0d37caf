"""Importing this module refuses a Keras that doesn't run on TensorFlow."""

import os
import sys

# Asked before Keras loads, which fails on its own where the other backend isn't installed.
_backend = None if "keras" in sys.modules else os.environ.get("KERAS_BACKEND")
if _backend in (None, "", "tensorflow"):
    import keras

    _backend = keras.backend.backend()
if _backend != "tensorflow":
    raise ImportError(
        f"kfs trains on Keras's TensorFlow backend, and this process is set to {_backend!r}. "
        "Set KERAS_BACKEND=tensorflow before Keras loads. The kfs commands do that themselves."
    )

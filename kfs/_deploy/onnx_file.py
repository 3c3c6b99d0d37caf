"""Writing a Keras model as an ONNX file, once onnxruntime agrees with Keras."""

import logging
from collections.abc import Callable

import keras
import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._deploy.calling import outputs_of, side_by_side
from kfs._deploy.destination import Destination
from kfs._deploy.precision import MOST_LOSS, lost_share

_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = 5e-7  # onnxruntime approximates sigmoid and tanh about this closely


def write_onnx(
    model: keras.Model,
    to: Destination,
    card: ModelCard,
    probe: np.ndarray | list[np.ndarray],
    expected: np.ndarray | None = None,
    exact: np.ndarray | None = None,
) -> float:
    """Convert `model`, check it on the rows `probe`, write it, and return the largest difference.

    Given an array, the file has the one input `features`. Given a list, it has an input for each
    of the card's features. `card.task` decides its outputs. They are compared with `expected`, by
    default the model's own outputs, and with `exact`, which no float32 has rounded.
    """
    from kfs._deploy.onnx_graph import to_onnx, with_nudged_kernels  # loads tf2onnx and onnx

    names, parts = (card.features, probe) if isinstance(probe, list) else (["features"], [probe])
    feed = {
        name: part.astype(object if given.dtype == "string" else given.dtype)
        for name, part, given in zip(names, parts, model.inputs, strict=True)
    }
    # tf2onnx tells the root logger of float64 layers, which Python would print.
    logging.root.addHandler(quiet := logging.NullHandler())
    try:
        proto, outputs = to_onnx(model, card, names)
    finally:
        logging.root.removeHandler(quiet)
    content = proto.SerializeToString(deterministic=True)
    if expected is None:
        expected = outputs_of(model, list(feed.values()))
    got = _run(content, outputs, feed)
    difference = _compare(
        got, expected, lambda: _run(with_nudged_kernels(proto, _RELATIVE_TOLERANCE), outputs, feed)
    )
    if exact is not None and (lost := lost_share(got, exact, card.task)) > MOST_LOSS:
        raise InputError(
            f"The file's predictions would be off by {lost:.0%} of their spread, so no file was "
            "written. Export with --float64 (float64=True)."
        )
    to.write(content)
    return difference


def _run(content: bytes, outputs: list[str], feed: dict[str, np.ndarray]) -> np.ndarray:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # the user may have imported it before kfs
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        return side_by_side(session.run(outputs, feed))
    except Exception as error:  # onnxruntime's errors share no other base class
        raise InputError(
            f"onnxruntime can't run the converted model, so no file was written: {error}"
        ) from error


def _compare(got: np.ndarray, expected: np.ndarray, nudged: Callable[[], np.ndarray]) -> float:
    finite = np.isfinite(expected)
    if not finite.any():
        raise InputError(
            "The model predicts only NaN or infinity, so no file was written. "
            "Check its weights, and its training data for gaps."
        )
    difference = float(np.abs(got[finite] - expected[finite]).max())
    allowed = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.abs(expected[finite]).max()
    if difference > allowed:
        # Where large terms cancel, as before a confident softmax, rounding is large beside the
        # outputs. So allow as much as they move when each kernel changes by the tolerance.
        moved = np.abs(nudged() - got)
        allowed += moved.max(initial=0, where=np.isfinite(moved))
    if not difference <= allowed:
        raise InputError(
            f"The converted model differs from Keras by {difference:.2g}, where {allowed:.2g} is "
            "allowed, so no file was written. Look for a layer that is random when predicting, "
            "or for inputs that need more than float32's 7 digits."
        )
    return difference

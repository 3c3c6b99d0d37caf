"""Run an ONNX model in onnxruntime, and write it only if it gives what it should."""

from collections.abc import Callable

import numpy as np
import onnx
from onnx import numpy_helper

from kfs._core.errors import InputError
from kfs._deploy.destination import Destination
from kfs._deploy.precision import MOST_LOSS, lost_share

_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = 5e-7  # onnxruntime approximates sigmoid and tanh about this closely


def write_verified(
    proto: onnx.ModelProto,
    to: Destination,
    feed: dict[str, np.ndarray],
    outputs: list[str],
    expected: np.ndarray,
    task: str | None = None,
) -> float:
    """Return the largest difference. With a `task`, it must be small beside the outputs' spread."""
    content = proto.SerializeToString(deterministic=True)
    got = _run(content, outputs, feed)
    if task and (lost := lost_share(got, expected, task)) > MOST_LOSS:
        raise InputError(
            f"The file's predictions would be off by {lost:.0%} of their spread, so no file was "
            "written. Export with --float64 (float64=True)."
        )
    if task:
        difference = float(np.abs(got - expected).max())
    else:
        difference = _compare(got, expected, lambda: _run(_nudged(proto), outputs, feed))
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
        parts = session.run(outputs, feed)
        return np.hstack([part.astype(float).reshape(len(part), -1) for part in parts])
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


def _nudged(proto: onnx.ModelProto) -> bytes:
    """Make each entry of each kernel larger or smaller by the tolerance."""
    rng, nudged = np.random.default_rng(0), onnx.ModelProto()
    nudged.CopyFrom(proto)
    for constant in nudged.graph.initializer:
        values = numpy_helper.to_array(constant)
        if values.dtype.kind == "f" and values.ndim > 1 and len(values) > 1:
            values = values * (1 + _RELATIVE_TOLERANCE * rng.choice([-1, 1], values.shape)).astype(
                values.dtype
            )
            constant.CopyFrom(numpy_helper.from_array(values, constant.name))
    return nudged.SerializeToString()

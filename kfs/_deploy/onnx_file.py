"""Writing a Keras model as an ONNX file, once onnxruntime agrees with Keras."""

from pathlib import Path

import keras
import numpy as np

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._deploy.calling import as_input, outputs_of, side_by_side
from kfs._store.files import atomic_path

_RELATIVE_TOLERANCE = 1e-5
_ABSOLUTE_TOLERANCE = 5e-7  # onnxruntime approximates sigmoid and tanh about this closely


def write_onnx(
    model: keras.Model,
    path: Path | str,
    card: ModelCard,
    probe: np.ndarray,
    expected: np.ndarray | None = None,
) -> float:
    """Convert `model`, check it on the rows `probe`, write it, and return the largest difference.

    `model` has one input, float32 or float64 `[batch, k]`, and one output. `card.task` decides
    the file's outputs. They are compared with `expected`, by default the model's own outputs.
    """
    from kfs._deploy.onnx_graph import to_onnx  # loads tf2onnx and onnx

    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'model.onnx'}.")
    if not path.parent.is_dir():
        raise InputError(f"Can't write {path}: there is no folder {path.parent}. Create it first.")
    probe = np.asarray(probe, model.inputs[0].dtype)
    content = to_onnx(model, card).SerializeToString(deterministic=True)
    if expected is None:
        expected = outputs_of(model, probe)
    difference = _compare(_run(content, probe), expected, model, probe)
    try:
        with atomic_path(path) as scratch:
            scratch.write_bytes(content)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error
    return difference


def _run(content: bytes, probe: np.ndarray) -> np.ndarray:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        return side_by_side(session.run(None, {"features": probe})[-1])
    except Exception as error:  # onnxruntime's errors share no other base class
        raise InputError(
            f"onnxruntime can't run the converted model, so no file was written: {error}"
        ) from error


def _compare(got: np.ndarray, expected: np.ndarray, model: keras.Model, probe: np.ndarray) -> float:
    finite = np.isfinite(expected)
    if not finite.any():
        raise InputError(
            "The model predicts only NaN or infinity, so no file was written. "
            "Check its weights, and its training data for gaps."
        )
    difference = float(np.abs(got[finite] - expected[finite]).max())
    allowed = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.abs(expected[finite]).max()
    if difference > allowed:
        allowed += _rounding_allowance(model, probe)
    if not difference <= allowed:
        raise InputError(
            f"The converted model differs from Keras by {difference:.2g}, where {allowed:.2g} is "
            "allowed, so no file was written. Look for a layer that is random when predicting, "
            "or for inputs that need more than float32's 7 digits."
        )
    return difference


def _rounding_allowance(model: keras.Model, probe: np.ndarray) -> float:
    """How far the outputs move when each kernel entry changes by the relative tolerance.

    Where large terms cancel, as before a confident softmax, rounding is large beside the outputs.
    """
    rng = np.random.default_rng(0)

    def outputs(change: float) -> np.ndarray:
        def nudged(variable: keras.Variable) -> object:
            if variable.name != "kernel":
                return variable.value
            factors = 1 + change * rng.choice([-1, 1], variable.shape)
            return variable.value * factors.astype(variable.dtype)

        result, _ = model.stateless_call(
            [nudged(variable) for variable in model.trainable_variables],
            [nudged(variable) for variable in model.non_trainable_variables],
            as_input(model, probe),
            training=False,
        )
        return side_by_side(result)

    moved = np.abs(outputs(_RELATIVE_TOLERANCE) - outputs(0))
    return float(moved.max(initial=0, where=np.isfinite(moved)))

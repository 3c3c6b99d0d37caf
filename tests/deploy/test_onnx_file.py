"""The shared low-level export step, checked with a bare onnxruntime session."""

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from keras import layers

from kfs._core.card import ModelCard
from kfs._core.errors import InputError
from kfs._deploy.destination import Destination
from kfs._deploy.onnx_file import write_onnx

ROWS = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")


def card(**fields):
    return ModelCard(features=["a", "b", "猫"], positions=[0, 2, 5], n_columns=6, **fields)


def network(*stack, dtype="float32"):
    keras.utils.set_random_seed(0)
    inputs = outputs = keras.Input((3,), dtype=dtype)
    for layer in stack:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs)


def run(path, rows):
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"features": rows}), strict=True))


class Encode(layers.Layer):
    """The operations of a preprocessing layer: fill gaps, centre, scale, clip, match a code."""

    def call(self, raw):
        picked = tf.gather(raw, [0, 1, 2, 2], axis=1)
        filled = tf.where(tf.math.is_nan(picked), tf.constant(1.7e9, raw.dtype), picked)
        scaled = tf.clip_by_value((filled - np.full(4, 1.7e9)) * np.full(4, 0.1), -5, 5)
        matches = tf.cast(tf.equal(picked, np.arange(4.0)), raw.dtype)
        return tf.cast(tf.where([[True, True, False, False]], scaled, matches), "float32")


@pytest.mark.parametrize(
    ("classes", "dtype"),
    [
        (["NA", "007", "猫"], object),
        ([-1, 1, 2**40], np.int64),
        ([0.1, 1.0, 2.5], np.float64),
        ([False, True], bool),
    ],
)
def test_a_classifier_gives_its_labels_as_typed(tmp_path, classes, dtype):
    model = network(layers.Dense(8, "relu"), layers.Dense(len(classes), "softmax"))
    described = card(task="classification", classes=classes)
    difference = write_onnx(model, Destination(tmp_path / "m.onnx"), described, ROWS)

    outputs, expected = run(tmp_path / "m.onnx", ROWS), model(ROWS).numpy()
    assert list(outputs) == ["label", "probabilities"]
    assert outputs["label"].dtype == dtype
    assert outputs["label"].tolist() == [classes[best] for best in expected.argmax(axis=1)]
    assert difference == pytest.approx(np.abs(outputs["probabilities"] - expected).max(), abs=1e-7)
    assert difference < 1e-6
    proto = onnx.load(tmp_path / "m.onnx")
    assert ModelCard.from_metadata({p.key: p.value for p in proto.metadata_props}) == described
    assert (proto.ir_version, [opset.version for opset in proto.opset_import]) == (8, [15])


def test_a_multilabel_model_gives_zeros_and_ones(tmp_path):
    model = network(layers.Dense(4, "sigmoid"))
    write_onnx(model, Destination(tmp_path / "m.onnx"), card(task="multilabel"), ROWS)
    outputs = run(tmp_path / "m.onnx", ROWS)
    assert list(outputs) == ["label", "probabilities"]
    assert outputs["label"].dtype == np.int64
    np.testing.assert_array_equal(outputs["label"], model(ROWS).numpy() > 0.5)


def test_float64_input_with_gaps_keeps_its_precision(tmp_path):
    model = network(
        Encode(dtype="float64"), layers.Dense(2), layers.Rescaling(1e5, 3e5), dtype="float64"
    )
    rows = np.array([[1.7e9 + 1, np.nan, 2], [1.7e9 + 2, 1.7e9, 3], [np.nan, 1.7e9 - 7, np.nan]])
    write_onnx(model, Destination(tmp_path / "m.onnx"), card(task="regression"), rows)
    outputs = run(tmp_path / "m.onnx", rows)
    assert list(outputs) == ["prediction"]
    np.testing.assert_allclose(outputs["prediction"], model(rows), rtol=1e-5)


def test_rounding_before_a_confident_softmax_is_not_refused(tmp_path):
    model = network(layers.Dense(4096, "tanh"), layers.Dense(2, "softmax"))
    shared = np.random.default_rng(0).normal(size=(4096, 1)) * 300
    model.layers[-1].kernel.assign(model.layers[-1].kernel + shared)
    assert 1e-5 < write_onnx(model, Destination(tmp_path / "m.onnx"), card(), ROWS) < 1e-2


def test_a_file_that_differs_from_keras_is_not_written(tmp_path):
    model, path = network(layers.Dense(2)), tmp_path / "m.onnx"
    path.write_text("the previous export")
    with pytest.raises(InputError, match=r"differs from Keras by 0\.001"):
        write_onnx(
            model,
            Destination(path, overwrite=True),
            card(),
            ROWS,
            expected=model(ROWS).numpy() + 1e-3,
        )
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "the previous export"


def test_an_operation_that_onnx_lacks_is_named(tmp_path, capfd):
    model = network(layers.Dense(2), layers.Lambda(tf.math.digamma))
    with pytest.raises(InputError, match="Digamma"):
        write_onnx(model, Destination(tmp_path / "m.onnx"), card(), ROWS)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_the_graph_holds_only_the_arithmetic(tmp_path):
    model = network(layers.Dense(8, "relu"), layers.Dropout(0.5), layers.Dense(2, "softmax"))
    write_onnx(model, Destination(tmp_path / "m.onnx"), card(), ROWS)
    operations = {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
    assert operations <= {"MatMul", "Add", "Gemm", "Relu", "Softmax"}

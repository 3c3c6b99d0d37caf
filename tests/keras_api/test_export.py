"""Exporting a user's own model, checked with a bare onnxruntime session."""

import json
import logging
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import keras
import numpy as np
import onnxruntime
import pytest
from keras import layers
from scipy.special import expit

from kfs import Predictor
from kfs.keras import Frobenius, L21m2, ProximalAdam, export, prune

X = (np.random.default_rng(0).normal(size=(50, 5)) * [1, 10, 100, 0, 1e4] + 7).astype("float32")
KEPT = [1, 2, 4]


def network(activation="relu", dtype=None, rows=(0, 1, 1, 0, 1)):
    keras.utils.set_random_seed(0)
    normalization = layers.Normalization()
    normalization.adapt(X)
    hidden = layers.Dense(8, activation, kernel_regularizer=L21m2(0.1), dtype=dtype)
    stack = [normalization, hidden, layers.BatchNormalization(), layers.Dropout(0.5)]
    model = keras.Sequential([keras.Input((5,)), *stack, layers.Dense(3, "softmax")])
    hidden.kernel.assign(hidden.kernel.numpy() * np.array(rows)[:, None])
    return model


def run(path, rows):
    return onnxruntime.InferenceSession(path).run(["output"], {"features": rows})[0]


def metadata(path):
    stored = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    return {key: json.loads(value) for key, value in stored.items()}


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "celu"])
def test_the_file_reads_only_the_kept_raw_columns(tmp_path, activation):
    model, path = network(activation), tmp_path / "m.onnx"
    summary = export(model, path, feature_names=np.array([*"abcd猫"]), classes=np.array([3, 5, 7]))
    np.testing.assert_allclose(run(path, X[:, KEPT]), model(X), atol=1e-5)
    assert (summary.kept, summary.features, summary.n_inputs) == ((1, 2, 4), ("b", "c", "猫"), 5)
    assert summary.parameters_before - summary.parameters_after == 2 * (8 + 2)
    assert summary.difference < 1e-5 and summary.moved == 0
    stored = metadata(path)
    assert (stored["kfs.features"], stored["kfs.classes"]) == (["b", "c", "猫"], [3, 5, 7])
    assert (stored["kfs.positions"], stored["kfs.task"]) == (KEPT, None)


def test_a_mixed_precision_model_is_written_in_float32(tmp_path):
    export(network(dtype="mixed_float16"), tmp_path / "m.onnx")
    np.testing.assert_allclose(run(tmp_path / "m.onnx", X[:, KEPT]), network()(X), atol=1e-5)


def test_a_functional_model_on_byte_images(tmp_path):
    pixels = keras.Input((2, 2), dtype="uint8")
    dense = layers.Dense(2)
    model = keras.Model([pixels], [dense(layers.Flatten()(layers.Rescaling(1 / 255)(pixels)))])
    dense.kernel.assign(dense.kernel.numpy() * [[1], [0], [0], [1]])
    export(model, tmp_path / "m.onnx")
    images = np.arange(12, dtype="uint8").reshape(3, 2, 2) * 20
    corners = images.reshape(3, 4)[:, [0, 3]].astype("float32")
    np.testing.assert_allclose(run(tmp_path / "m.onnx", corners), model([images]), atol=1e-6)
    assert metadata(tmp_path / "m.onnx")["kfs.features"] == ["x0", "x3"]


def test_without_zero_rows_it_says_so_and_writes_the_full_width(tmp_path):
    with pytest.warns(UserWarning, match="No input can be dropped"):
        summary = export(network(rows=[1e-9, 1, 1, 1, 1]), tmp_path / "m.onnx")
    assert len(summary.kept) == 5
    assert run(tmp_path / "m.onnx", X).shape == (50, 3)


def test_a_threshold_reports_about_what_real_rows_would_show(tmp_path):
    model = network(rows=[0.01, 1, 1, 0, 1])
    with pytest.warns(UserWarning, match="outputs moved"):
        summary = export(model, tmp_path / "m.onnx", threshold=0.1)
    moved = np.abs(run(tmp_path / "m.onnx", X[:, KEPT]) - model(X).numpy()).max()
    assert moved / 3 < summary.moved < moved * 3
    assert summary.difference < 1e-5


def test_a_model_that_needs_float64_is_refused_and_the_old_file_stays(tmp_path):
    wide = {"dtype": "float64"}
    centre = layers.Normalization(mean=[1.7e9] * 2, variance=[100.0] * 2, **wide)
    model = keras.Sequential([keras.Input((2,), **wide), centre, layers.Dense(1, **wide)])
    model.layers[-1].kernel.assign([[1.0], [0.0]])
    path = tmp_path / "m.onnx"
    path.write_text("the previous export")
    with pytest.raises(ValueError, match="float32"):
        export(model, path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["the previous export"]


def test_an_operation_that_converts_wrongly_leaves_no_file(tmp_path):
    model = network()
    model.add(layers.Lambda(lambda scores: keras.ops.argmax(scores, axis=1)))
    with pytest.raises(ValueError, match="no file was written"):
        export(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_bad_arguments_are_refused(tmp_path):
    model = network()
    for arguments, message in [
        ({"feature_names": [*"abc"]}, "3 names, and the model has 5 inputs"),
        ({"feature_names": [*"abcda"]}, "repeats 'a'"),
        ({"feature_names": "abcde"}, "must be a list"),
        ({"classes": ["no", "yes"]}, "2 labels, and the model's output has 3"),
        ({"path": tmp_path}, "is a folder"),
        ({"path": tmp_path / "missing" / "m.onnx"}, "no folder"),
        ({"int8": True}, "int8 is for a C header"),
    ]:
        with pytest.raises(ValueError, match=message):
            export(**{"model": model, "path": tmp_path / "m.onnx", **arguments})
    assert not list(tmp_path.iterdir())


FRESH_PROCESS = """
import os, sys, keras, kfs.keras
assert not {"onnx", "onnxruntime", "tf2onnx"} & set(sys.modules)
model = keras.saving.load_model("m.keras")
print("exporting", file=sys.stderr, flush=True)
kfs.keras.export(model, "fresh.onnx")
"""


def test_a_fresh_process_writes_the_same_bytes_in_silence(tmp_path):
    model = network("gelu")
    model.save(tmp_path / "m.keras")
    export(model, tmp_path / "here.onnx")
    command = [sys.executable, "-c", FRESH_PROCESS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert done.stderr.endswith("exporting\n")
    assert (tmp_path / "fresh.onnx").read_bytes() == (tmp_path / "here.onnx").read_bytes()


def test_two_threads_export_at_once_and_leave_the_process_alone(tmp_path, capfd):
    models, paths = [network("relu"), network("tanh")], [tmp_path / "a.onnx", tmp_path / "b.onnx"]
    export(models[0], paths[0])
    streams, filters = (sys.stdout, sys.stderr), list(warnings.filters)
    with ThreadPoolExecutor(2) as pool:
        jobs, n_lines = list(map(partial(pool.submit, export), models, paths)), 0
        while wait(jobs, timeout=0.02).not_done:
            print("still here", file=sys.stderr)
            n_lines += 1
            assert not logging.root.manager.disable
    for job, model, path in zip(jobs, models, paths, strict=True):
        np.testing.assert_allclose(run(path, X[:, job.result().kept]), model(X), atol=1e-5)
    assert (sys.stdout, sys.stderr) == streams and warnings.filters == filters
    assert capfd.readouterr() == ("", "still here\n" * n_lines)


def test_a_model_that_small_class_weights_collapsed_is_told_why(tmp_path):
    rows = np.random.default_rng(0).normal(size=(640, 8)).astype("f4")
    labels = (rows[:, 1] + rows[:, 4] > 1).astype(int)
    keras.utils.set_random_seed(0)
    first = layers.Dense(16, "relu", kernel_regularizer=L21m2(1e-2))
    last = layers.Dense(2, "softmax", kernel_regularizer=Frobenius(1e-2))
    model = keras.Sequential([keras.Input((8,)), first, last])
    model.compile(
        ProximalAdam(np.float32(0.01), np.float32(0.9)),
        "sparse_categorical_crossentropy",
        steps_per_execution=20,
    )
    weights = dict(enumerate(1 / np.bincount(labels)))
    model.fit(rows, labels, epochs=10, class_weight=weights, verbose=0)
    why = "has collapsed.*weights, scale them to a mean of 1"
    with pytest.warns(UserWarning, match=why):
        prune(model)
    with pytest.raises(ValueError, match=why):
        export(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("weight", "bias", "last"), [(0.01, -1.0, "sigmoid"), (1.0, 1e3, None)])
def test_a_model_of_large_inputs_or_outputs_has_not_collapsed(weight, bias, last, tmp_path):
    first = layers.Dense(1, "relu", kernel_regularizer=L21m2(0.1))
    model = keras.Sequential([keras.Input((2,)), first, layers.Dense(1, last)])
    model.set_weights([np.array(each) for each in ([[weight], [0]], [bias], [[1.0]], [0.0])])
    assert export(model, tmp_path / "m.onnx").kept == (0,)


def test_a_bfloat16_model_is_compared_at_float32(tmp_path):
    half = {"dtype": "bfloat16"}
    hidden = layers.Dense(2, "tanh", **half)
    scaling = layers.Normalization(mean=[3.3] * 3, variance=[2.7] * 3, **half)
    model = keras.Sequential([keras.Input((3,), **half), scaling, hidden, layers.Dense(1, **half)])
    hidden.set_weights([np.array([[0.3, 0], [0, 0], [0.7, 0]]), np.array([0.1, 0.37])])
    assert export(model, tmp_path / "m.onnx").difference < 1e-6
    kernel, bias, last, _ = (each.astype(float) for each in model.get_weights())
    exact = np.tanh((X[:, :3] / 99 - 3.3) / np.sqrt(2.7) @ kernel + bias) @ last
    np.testing.assert_allclose(run(tmp_path / "m.onnx", X[:, [0, 2]] / 99), exact, atol=1e-5)


def test_one_logit_gives_labels_and_probabilities(tmp_path):
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1)])
    model.set_weights([np.array([[2.0], [0]]), np.array([-1.0])])
    export(model, tmp_path / "m.onnx", classes=["no", "yes"])
    predictor, rows = Predictor(tmp_path / "m.onnx"), np.array([[0.4], [0.6]])
    assert predictor.predict(rows).tolist() == ["no", "yes"]
    np.testing.assert_allclose(predictor.predict_proba(rows)[:, 1], expit([-0.2, 0.2]), rtol=1e-5)


@pytest.mark.parametrize("mode", ["int", "one_hot"])
def test_an_unknown_level_without_a_slot_is_an_error_as_in_keras(mode, tmp_path):
    word = keras.Input((1,), dtype="string", name="word")
    x = layers.StringLookup(vocabulary=["a", "b"], num_oov_indices=0, output_mode=mode)(word)
    x = layers.Flatten()(layers.Embedding(2, 3)(x)) if mode == "int" else x
    model = keras.Model(word, layers.Dense(1)(x))
    with pytest.warns(UserWarning, match="No input can be dropped"):
        export(model, tmp_path / "m.onnx")
    session, known = onnxruntime.InferenceSession(tmp_path / "m.onnx"), [["b"], ["a"]]
    (found,) = session.run(None, {"word": np.array(known, object)})
    np.testing.assert_allclose(found, model(keras.ops.convert_to_tensor(known)), atol=1e-6)
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"word": np.array([["c"]], object)})


def test_onnxruntime_is_told_to_send_no_telemetry(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(onnxruntime, "disable_telemetry_events", lambda: calls.append(1))
    export(network(), tmp_path / "m.onnx")
    assert calls

"""`select`, `prune` and `export` on the shapes of model that people build."""

import json
import warnings

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from keras import layers
from support import ROOT

from kfs.keras import export, prune, select
from kfs.keras._selection import recipe

rng = np.random.default_rng(0)


@pytest.fixture
def shapes(monkeypatch):
    """The benchmark's models. A short refit is enough here."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    monkeypatch.setattr(recipe, "REFIT_STEPS", (300, 300))
    keras.utils.set_random_seed(0)
    import keras_shapes

    return keras_shapes


def outputs(model, X):
    given = keras.tree.map_structure(
        lambda part: part.reshape(len(part), -1) if part.ndim == 1 else part, X
    )
    return [
        np.asarray(part)
        for part in keras.tree.flatten(
            model(keras.tree.map_structure(keras.ops.convert_to_tensor, given))
        )
    ]


def in_onnxruntime(path, X):
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_inputs()]
    parts = [X[name][:, None] for name in names] if isinstance(X, dict) else keras.tree.flatten(X)
    types = ({"tensor(int32)": "i4"}.get(each.type) for each in session.get_inputs())
    feed = {
        name: np.asarray(part, kind) for name, part, kind in zip(names, parts, types, strict=True)
    }
    return session.run(None, feed), session


@pytest.mark.parametrize(
    "shape",
    [
        *("wide and deep", "deep and cross", "two outputs", "list of inputs", "FeatureSpace"),
        *("lookups and embeddings", "Conv2D", "GRU", "LayerNormalization"),
    ],
)
def test_the_planted_inputs_survive_select_save_and_export(shapes, shape, tmp_path):
    model, X, y, planted = shapes.SHAPES[shape](np.random.default_rng(0), 800)
    before = model.to_json(), model.get_weights()
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        compact, kept = select(model, X, y, 3)
        compact.save(tmp_path / "m.keras")
        compact = keras.saving.load_model(tmp_path / "m.keras")
        summary = export(compact, tmp_path / "m.onnx")
    assert kept.tolist() == planted == list(summary.kept)
    assert model.to_json() == before[0] and all(map(np.array_equal, model.get_weights(), before[1]))
    assert "kfs" not in compact.to_json()

    said = [str(each.message) for each in caught if each.category is UserWarning]
    if shape == "LayerNormalization":
        assert len(said) == 1 and "LayerNormalization" in said[0] and "not compute" in said[0]
    else:
        assert not said and compact.count_params() < model.count_params()
    rows = shapes.part(X, kept)
    found, _ = in_onnxruntime(tmp_path / "m.onnx", rows)
    for ours, theirs, truth in zip(
        found, outputs(compact, rows), keras.tree.flatten(y), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
        assert np.corrcoef(ours[:, 0], truth)[0, 1] > 0.85


def test_unknown_categories_and_several_outputs_keep_their_meaning_and_names(tmp_path):
    inputs = {"word": keras.Input((1,), dtype="string", name="word")}
    inputs["t1"] = keras.Input((1,), dtype="int64", name="t1")
    word = layers.StringLookup(vocabulary=["a", "猫"], mask_token="", output_mode="multi_hot")
    number = layers.IntegerLookup(vocabulary=[5, 2**40], output_mode="one_hot")
    joined = layers.Concatenate()([word(inputs["word"]), number(inputs["t1"])])
    model = keras.Model(inputs, [layers.Dense(2, name=name)(joined) for name in ("zeta", "alpha")])
    with pytest.warns(UserWarning, match="No input can be dropped"):
        export(model, tmp_path / "m.onnx")
    X = {
        "word": np.array(["猫", "new", "", "a"], object),
        "t1": np.array([2**40, 2**40 + 1, -1, 5]),
    }
    found, session = in_onnxruntime(tmp_path / "m.onnx", X)
    np.testing.assert_allclose(found, outputs(model, X), atol=1e-6)
    assert [each.name for each in session.get_outputs()] == ["zeta", "alpha"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["kfs.features"]) == ["t1", "word"]


def cross(x):
    return layers.Dense(1)(x * layers.Dense(4, name="read")(x) + x)


def inner_models(x):
    scaled = keras.Sequential([layers.BatchNormalization(), layers.Dropout(0.5)])(x)
    first, second = (keras.Sequential([layers.Dense(3, name="twin")]) for _ in range(2))
    return first(scaled) * second(x)


@pytest.mark.parametrize(
    ("shape", "network"),
    [
        ((4,), cross),
        ((4,), inner_models),
        ((4,), lambda x: layers.Dense(1)(layers.Concatenate()([layers.Dense(3)(x / 2), x]))),
        ((4,), lambda x: layers.Dense(1)(layers.Flatten()(layers.Embedding(9, 2)(x)))),
        ((None, 4), lambda x: layers.LSTM(3)(layers.MaxPooling1D()(x))),
        ((6, 4), lambda x: layers.Dense(1)(layers.Flatten()(layers.AveragePooling1D(3)(x)))),
        ((6, 4), lambda x: layers.TimeDistributed(layers.Dense(2))(x)),
        ((6, 6, 4), lambda x: layers.Conv2D(2, 3)(layers.Conv2D(4, 3, padding="same")(x) + x)),
    ],
)
def test_prune_is_exact_once_nothing_reads_an_input(shape, network):
    inputs = keras.Input(shape)
    model = keras.Model(inputs, network(inputs))
    X = rng.uniform(0, 9, (5, *(size or 6 for size in shape))).astype("f4")
    for kernel in (weight for weight in model.weights if weight.name == "kernel"):
        values, n_rows = kernel.numpy(), kernel.shape[-2]
        has_embedding = any(isinstance(layer, layers.Embedding) for layer in model.layers)
        values[..., [2, 3] if has_embedding else {4: [1], 7: [4], 8: [1, 5]}[n_rows], :] = 0
        kernel.assign(values)
    compact, kept = prune(model)
    assert kept.tolist() == [0, 2, 3]
    np.testing.assert_allclose(compact(X[..., kept]), model(X), rtol=1e-4, atol=1e-4)


def test_channels_in_their_own_units_behind_a_padded_convolution(shapes):
    signals = rng.normal(size=(600, 6, 5))
    X, y = (
        (signals * [1, 0.01, 100, 5, 1] + [0, 1, 1000, 0, 20]).astype("f4"),
        signals[:, 0, [1, 4]].sum(axis=1),
    )
    stack = [
        layers.Conv1D(8, 3, padding="same", activation="relu"),
        layers.Flatten(),
        layers.Dense(1),
    ]
    model = keras.Sequential([keras.Input((6, 5)), *stack])
    model.compile(loss="mse")
    compact, kept = select(model, X, y, 2)
    assert kept.tolist() == [1, 4]
    assert np.mean(np.square(compact(X[..., kept])[:, 0] - y)) < 0.1


def test_padded_sequences_keep_their_mask(shapes, recwarn):
    X = rng.normal(3, 1, (300, 4, 5)).astype("f4")
    lengths = rng.integers(1, 5, 300)
    X *= (np.arange(4) < lengths[:, None])[..., None]
    y = X[np.arange(300), lengths - 1, 2]
    model = keras.Sequential(
        [keras.Input((None, 5)), layers.Masking(), layers.SimpleRNN(8), layers.Dense(1)]
    )
    model.compile(loss="mse")
    compact, kept = select(model, X, y, 1)
    assert kept.tolist() == [2] and not any("constants" in str(each.message) for each in recwarn)
    longer = np.pad(X, ((0, 0), (0, 3), (0, 0)))
    assert np.corrcoef(compact(longer[..., kept])[:, 0], y)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("dtype", "stack"),
    [
        ("int32", lambda: [layers.Embedding(9, 2, name="odd"), layers.GlobalAveragePooling1D()]),
        ("float32", lambda: [layers.Discretization([0.0], output_mode="count", name="odd")]),
    ],
)
def test_codes_that_cannot_be_followed_are_refused_by_name(dtype, stack):
    model = keras.Sequential([keras.Input((4,), dtype=dtype), *stack(), layers.Dense(1)])
    model.compile(loss="mse")
    with pytest.raises(ValueError, match=r"layer 'odd'.*its own keras\.Input"):
        select(model, rng.integers(9, size=(20, 4)), np.zeros(20), 2)


def test_what_export_would_refuse_is_said_before_any_training(tmp_path, monkeypatch):
    def no_training(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("kfs.keras._selection.search.SizeSearch.rank", no_training)
    word, numbers = keras.Input((1,), dtype="string"), keras.Input((3,))
    hashed = layers.Hashing(4, output_mode="one_hot", name="odd")(word)
    words, table = np.array([*"abcdabcd"], object), rng.random((8, 3))
    for inputs, hidden, X, cause in [
        ([word, numbers], layers.Concatenate()([hashed, numbers]), [words, table], "layer 'odd'"),
        (numbers, layers.Dense(2, tf.math.digamma)(numbers), table, "Digamma"),
    ]:
        model = keras.Model(inputs, layers.Dense(1)(hidden))
        model.compile(loss="mse")
        with pytest.warns(UserWarning, match=cause), pytest.raises(KeyboardInterrupt):
            select(model, X, np.arange(8.0), 1)
        with pytest.raises(ValueError, match=cause), warnings.catch_warnings(action="ignore"):
            export(model, tmp_path / "m.onnx")


class Gate(layers.Layer):
    def build(self, shape):
        self.gates = self.add_weight(shape=shape[-1:], initializer="ones")

    def call(self, x):
        return keras.ops.tanh(x * self.gates)


@pytest.mark.filterwarnings("ignore:Can't cut")
@pytest.mark.parametrize(
    "gated", [lambda x: Gate()(x), lambda x: x * layers.Dense(8, "sigmoid")(x)]
)
def test_gated_inputs_are_not_selected_by_their_scale(shapes, gated):
    z = np.random.default_rng(0).normal(size=(400, 8))
    X, y = ((z + 3) * np.logspace(-3, 4, 8)).astype("f4"), z[:, 0] - z[:, 2]
    inputs = keras.Input((8,))
    model = shapes.compiled(inputs, shapes.head(gated(inputs)))
    compact, kept = select(model, X, y, 2)
    assert kept.tolist() == [0, 2]
    assert np.mean(np.square(compact(X[:, kept])[:, 0] - y)) < 0.1

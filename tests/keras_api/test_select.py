"""`select` finds planted columns with the user's own model and loss."""

import re

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, recall_score

from kfs import Predictor
from kfs.keras import L21m2, ProximalAdam, export, select, selection_path
from kfs.keras._selection import recipe
from kfs.keras._selection.rows import Rows
from kfs.keras._selection.targets import class_weights
from kfs.keras._selection.tuner import Tuner

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 20)).astype("float32")
Y = (2 * X[:, 3] - X[:, 11] + 0.5 * X[:, 17] + 0.1 * rng.normal(size=400)).astype("float32")
PLANTED = [3, 11, 17]


def trained(stack, rows=X, y=Y, loss="mse", optimizer=None, steps=200):
    model = keras.Sequential([keras.Input(rows.shape[1:]), *stack])
    model.compile(optimizer or keras.optimizers.Adam(0.01), loss, steps_per_execution=100)
    if steps:
        batches = tf.data.Dataset.from_tensor_slices((rows, y)).repeat().batch(64)
        model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0)
    return model


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def test_it_is_repeatable_and_leaves_the_original_alone():
    hidden = layers.Dense(16, "relu", kernel_regularizer=L21m2(1e-3))
    model = trained(
        [hidden, layers.Dropout(0.1), layers.Dense(1)],
        loss=lambda truth, guess: keras.ops.abs(truth - guess),
        optimizer=ProximalAdam(0.01),
    )
    state = [*model.variables, *model.optimizer.variables]
    before = [variable.numpy() for variable in state]
    compact, kept = select(model, X, Y, 3)
    assert kept.tolist() == PLANTED
    assert r2_score(Y, compact(X[:, kept])) > 0.98
    assert "kfs" not in compact.to_json()
    assert all(map(np.array_equal, before, [variable.numpy() for variable in state]))
    assert all(map(np.array_equal, compact.get_weights(), select(model, X, Y, 3)[0].get_weights()))


def test_it_finds_xor_among_a_hundred_columns():
    rows = np.random.default_rng(1).normal(size=(2000, 100)).astype("float32")
    labels = ((rows[:, 7] > 0) ^ (rows[:, 61] > 0)).astype(int)
    stack = [layers.Dense(32, "relu"), layers.Dense(2, "softmax")]
    model = trained(stack, rows, labels, "sparse_categorical_crossentropy")
    compact, kept = select(model, rows, labels, 2)
    assert kept.tolist() == [7, 61]
    assert np.mean(compact(rows[:, kept]).numpy().argmax(axis=1) == labels) > 0.97


@pytest.mark.parametrize("normalized", [False, True])
def test_the_units_of_the_columns_and_the_target_do_not_matter(normalized):
    rows = ((X + 3) * np.logspace(-6, 9, 20)).astype("float32")
    target = Y * (1e5 if normalized else 1)
    before = [layers.Normalization()] if normalized else []
    for layer in before:
        layer.adapt(rows)
    model = trained([*before, layers.Dense(16, "relu"), layers.Dense(1)], rows, target)
    compact, kept = select(model, rows, target, 3)
    assert kept.tolist() == PLANTED
    assert r2_score(target, compact(rows[:, kept])) > 0.98


def test_it_takes_one_of_two_copies_and_never_a_constant():
    rows = X.copy()
    rows[:, 0], rows[:, 1] = X[:, 3], 5
    model = trained([layers.Dense(1)], rows)
    assert select(model, rows, Y, 3)[1].tolist() in ([0, 11, 17], PLANTED)
    assert select(model, rows, Y, 19)[1].tolist() == [0, *range(2, 20)]
    with pytest.raises(ValueError, match="is 20, and X has 19 columns that vary"):
        select(model, rows, Y, 20)


def test_row_weights_decide_which_rows_count():
    counts = np.arange(400) < 100
    target = np.where(counts, X[:, 5], 3 * X[:, 6])
    model = trained([layers.Dense(1)], steps=0)
    assert select(model, X, target, 1, sample_weight=counts)[1].tolist() == [5]


def test_frozen_layers_constraints_and_loss_weights_are_respected():
    inputs = keras.Input((20,))
    hidden = layers.Dense(8, kernel_constraint="non_neg", name="first")(inputs)
    heads = {name: layers.Dense(1, name=name)(hidden) for name in ("wanted", "ignored")}
    model = keras.Model(inputs, heads)
    model.get_layer("wanted").trainable = False
    model.compile("adam", dict.fromkeys(heads, "mse"), loss_weights={"wanted": 1, "ignored": 0})
    compact, kept = select(model, X, {"wanted": X[:, 4], "ignored": 9 * X[:, 8]}, 1)
    assert kept.tolist() == [4]
    assert compact.get_layer("first").kernel.numpy().min() >= 0
    np.testing.assert_array_equal(*(net.get_layer("wanted").kernel for net in (compact, model)))


def test_bad_arguments_are_refused():
    model = trained([layers.Dense(2)], steps=0)
    gap = np.where(np.arange(20) == 4, np.nan, X)
    uncompiled = keras.Sequential([keras.Input((20,)), layers.Dense(1)])
    for arguments, message in [
        ((model, X, Y, 0), "is 0, and X has 20"),
        ((model, X, Y, 2.5), "whole number"),
        ((model, X[:, :5], Y, 2), r"shape \(400, 5\)"),
        ((model, X, Y[:9], 2), "X has 400 rows"),
        ((model, gap, Y, 2), r"X\[0, 4\] is NaN"),
        ((model, X, ["a"] * 400, 2), "y must be a dense array of numbers"),
        ((model, X, X[:, :3], 2), "loss can't take this y"),
        ((uncompiled, X, Y, 2), "model.compile"),
    ]:
        with pytest.raises(ValueError, match=message):
            select(*arguments)
    table, labels = pd.DataFrame(X).add_prefix("c"), np.c_[Y > 0, Y <= 0]
    for options, message in [
        ({"validation_data": X}, r"must be \(X, y\)"),
        ({"validation_data": (X[:, :5], labels)}, "In validation_data: X has shape"),
        ({"validation_data": (table.iloc[:, ::-1], labels)}, "in the same order"),
        ({"class_weight": [1, 9]}, "must be 'balanced', or map"),
        ({"class_weight": {2: 9}}, "names the class 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            select(model, table, labels, 2, **options)


@pytest.fixture
def linear(monkeypatch):
    monkeypatch.setattr(recipe, "REFIT_STEPS", (300, 300))
    return trained([layers.Dense(1)], steps=0)


def test_the_export_of_a_compact_model_reads_the_original_positions(linear, tmp_path, recwarn):
    compact, _ = select(linear, X, Y, np.int64(3), random_state=np.int32(1))
    summary = export(compact, tmp_path / "m.onnx", threshold=np.float32(0))
    assert summary.features == ("x3", "x11", "x17") and summary.n_inputs == 20
    assert r2_score(Y, Predictor(tmp_path / "m.onnx").predict(X)) > 0.98
    for names in ([f"n{at}" for at in range(20)], ["n3", "n11", "n17"]):
        assert export(compact, tmp_path / "m.onnx", feature_names=names).features[1] == "n11"
    assert not [each for each in recwarn if each.category is UserWarning]


def test_names_groups_and_kept_columns_are_remembered_through_save(linear, tmp_path, capsys):
    names = [f"TNF-α/{at}.0_%" for at in range(20)]
    groups = {"pair": [names[3], names[5]]}
    table = pd.DataFrame(X, columns=names)
    compact, kept = select(linear, table, Y, 3, feature_groups=groups, keep=np.int64(7), verbose=1)
    assert kept.tolist() == [3, 5, 7, 11]
    assert capsys.readouterr().out.startswith("19 left: loss")
    compact.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    loaded.compile(loss="mse")
    again, places = select(loaded, X[:, kept], Y, 2)
    summary = export(again, tmp_path / "m.onnx")
    assert (places.tolist(), summary.kept) == ([0, 3], (3, 11))
    assert summary.features == (names[3], names[11]) and not capsys.readouterr().out


def test_a_budget_buys_the_best_that_it_can(linear):
    costs = dict.fromkeys(range(20), 1.0) | {3: 2.0, 11: 9.0}
    assert select(linear, X, Y, feature_costs=costs, max_cost=3)[1].tolist() == [3, 17]


def test_a_dataset_is_streamed_and_all_of_it_counts(linear, monkeypatch):
    """Column 8 matters only in rows that the first pool doesn't hold."""
    monkeypatch.setattr("kfs.keras._selection.rows._POOL_ROWS", 128)
    target = X[:, 2] + np.where(np.arange(400) < 128, 0, 3 * X[:, 8])
    batches = tf.data.Dataset.from_tensor_slices((X, target, np.ones(400))).batch(64)
    assert select(linear, batches, None, 1)[1].tolist() == [8]
    for wrong, y, message in [
        (batches, Y, "Pass y=None"),
        (batches.unbatch(), None, r"X\.batch"),
        (batches.take(0), None, "is empty"),
        (tf.data.Dataset.from_tensors(X), None, r"batches of \(x, y\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            select(linear, wrong, y, 1)


def test_a_stream_never_brings_its_held_out_rows_back(linear, monkeypatch):
    monkeypatch.setattr("kfs.keras._selection.rows._POOL_ROWS", 128)
    batches = tf.data.Dataset.from_tensor_slices((X, Y)).shuffle(400).batch(64)
    training, held_out = Rows(linear, batches, None, None, rng).split(np.arange(30))
    before = set(held_out.y)
    seen = {value for _ in range(40) for value in training.draw(128)["y"]}
    assert set(held_out.y) == before and not seen & before and len(seen) > 350


def test_an_overfitted_model_comes_back_as_good_as_a_linear_one(capsys):
    rows, target = load_diabetes(return_X_y=True, scaled=False)
    rows = ((rows - rows.mean(axis=0)) / rows.std(axis=0)).astype("f4")
    stack = [layers.Dense(64, "relu"), layers.Dense(32, "relu"), layers.Dense(1)]
    model = trained(stack, rows[:300], target[:300], steps=1000)
    compact, kept = select(model, rows[:300], target[:300], 6, verbose=1)
    line = LinearRegression().fit(rows[:300, kept], target[:300])
    found = r2_score(target[300:], compact(rows[300:, kept]))
    assert found > r2_score(target[300:], model(rows[300:]))
    assert found > line.score(rows[300:, kept], target[300:]) - 0.05
    assert re.search(
        r"On 60 held-out rows:.*\nbefore +10 .*\nafter +6 ", capsys.readouterr().out, re.S
    )


def rare(n_rows, seed):
    draw = np.random.default_rng(seed)
    rows = draw.normal(size=(n_rows, 8)).astype("f4")
    return rows, (rows[:, 1] + rows[:, 5] + draw.normal(size=n_rows) > 2.7).astype(int)


def test_the_operating_point_is_kept_with_or_without_class_weight():
    (rows, labels), (new_rows, new_labels) = rare(2000, 0), rare(4000, 1)
    model = keras.Sequential([keras.Input((8,)), layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy", steps_per_execution=16)
    model.fit(rows, labels, batch_size=128, epochs=15, class_weight={0: 1, 1: 16}, verbose=0)
    original = recall_score(new_labels, model(new_rows) > 0.5)
    for weights in ({1: 16}, None, {}):
        compact, kept = select(model, rows, labels, 2, class_weight=weights)
        recall = recall_score(new_labels, compact(new_rows[:, kept]) > 0.5)
        assert recall < 0.5 if weights == {} else recall == pytest.approx(original, abs=0.06)


@pytest.mark.parametrize("true", [(1, 1, 1), (1, 4, 12)])
@pytest.mark.parametrize("from_logits", [False, True])
def test_class_weights_are_read_off_a_models_outputs(true, from_logits):
    rows, labels = rare(3000, 0)
    labels = np.where(labels, 2, rows[:, 2] + rows[:, 3] * rng.normal(size=3000) > 1)
    line = LogisticRegression(class_weight=dict(enumerate(true))).fit(rows, labels)
    last = layers.Dense(3, None if from_logits else "softmax")
    model = trained(
        [last], rows, loss=keras.losses.SparseCategoricalCrossentropy(from_logits), steps=0
    )
    data = Rows(model, rows, labels, None, rng)
    last.set_weights([0 * line.coef_.T, np.zeros(3)])
    assert class_weights(model, None, data) == {}
    last.set_weights([line.coef_.T, line.intercept_])
    found = class_weights(model, None, data) or dict.fromkeys(range(3), 1)
    np.testing.assert_allclose([found[at] / found[0] for at in range(3)], true, rtol=0.02)


def test_the_path_scores_the_models_that_it_gives(linear, monkeypatch):
    linear.compile("adam", "mse", metrics=["mae"])
    path = selection_path(linear, X[:300], Y[:300], validation_data=(X[300:], Y[300:]))
    monkeypatch.setattr(Tuner, "_steps", None)  # from here on, nothing trains
    scores = path.scores.set_index("n_features")
    assert list(scores) == ["loss", "mae"] and list(scores.index) == [*range(1, 13), 15, 20]
    for k in (1, 3, 20):
        compact, kept = path.at(k)
        errors = compact(X[300:, kept]).numpy()[:, 0] - Y[300:]
        np.testing.assert_allclose(scores.loc[k], [np.mean(errors**2), np.mean(abs(errors))], 1e-3)
    assert path.given["loss"] == pytest.approx(
        linear.evaluate(X[300:], Y[300:], verbose=0)[0], 1e-4
    )
    assert path.at("auto")[1].tolist() == PLANTED
    compact, kept = path.at(13)
    assert len(kept) == 13 and r2_score(Y, compact(X[:, kept])) > 0.98
    assert [axes.get_ylabel() for axes in path.plot().axes] == ["Held-out loss", "Held-out mae"]
    with pytest.raises(ValueError, match="has 1 to 20 features"):
        path.at(21)


def test_auto_on_a_wide_table_keeps_the_original_positions(monkeypatch, tmp_path):
    monkeypatch.setattr(recipe, "REFIT_STEPS", (600, 600))
    monkeypatch.setattr("kfs.keras._selection.select.CURVE_SIZES", (20,))
    monkeypatch.setattr("kfs.keras._selection.select._EVERY_SIZE_UP_TO", 4)
    rows = np.c_[np.random.default_rng(1).normal(size=(400, 230)), X].astype("f4")
    compact, kept = select(trained([layers.Dense(1)], rows, steps=0), rows, Y, "auto")
    assert kept.tolist() == [233, 241, 247] and r2_score(Y, compact(rows[:, kept])) > 0.98
    assert export(compact, tmp_path / "m.onnx").features == ("x233", "x241", "x247")

"""`LiveInputs` inside a user's own `fit`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from keras.callbacks import EarlyStopping, ModelCheckpoint
from sklearn.linear_model import MultiTaskLasso

from kfs.keras import L21, Frobenius, L21m2, LiveInputs, ProximalAdam, prune

X = np.random.default_rng(0).normal(size=(640, 3, 16)).astype("f4")
Y = X[:, :, [2, 7, 11]].mean(axis=1) @ np.array([3, -2, 1.5], "f4")


def fitted(first, callback):
    keras.utils.set_random_seed(0)
    last = layers.Dense(1, kernel_regularizer=Frobenius(1e-3))
    model = keras.Sequential([*first(), last])
    model.compile(ProximalAdam(0.01), "mse", steps_per_execution=20)
    history = model.fit(X, Y, epochs=16, verbose=0, callbacks=[callback])
    return model, history.history["live_inputs"]


def convolution(penalty):
    return [layers.Conv1D(8, 3, kernel_regularizer=penalty), layers.Flatten()]


def test_it_logs_what_prune_will_keep_of_a_recurrent_layer():
    model, counts = fitted(lambda: [layers.GRU(8, kernel_regularizer=L21(0.1))], LiveInputs())
    channels = np.flatnonzero(model.layers[0].cell.kernel.numpy().any(axis=1))
    assert channels.tolist() == prune(model)[1].tolist() == [2, 7, 11]
    assert len(counts) == 16 and counts[-1] == 3


@pytest.mark.parametrize("alpha", [1e-6, 30.0])
def test_it_steers_a_penalty_of_any_strength_to_the_count(alpha):
    model, counts = fitted(lambda: convolution(L21m2(alpha)), LiveInputs(np.int64(3)))
    compact, kept = prune(model)
    assert counts[-1] == 3 and kept.tolist() == [2, 7, 11]
    np.testing.assert_allclose(compact(X[..., kept])[:, 0], Y, atol=0.3)


def test_it_steers_groups_of_flattened_columns_behind_batch_normalization():
    groups = np.arange(48).reshape(3, 16).T.tolist()

    def first():
        penalty = L21m2(1e-3, feature_groups=groups)
        return [
            layers.Flatten(),
            layers.Dense(8, kernel_regularizer=penalty),
            layers.BatchNormalization(),
        ]

    model, _ = fitted(first, LiveInputs(2))
    assert prune(model)[1].tolist() == sorted(groups[2] + groups[7])


def test_what_cannot_be_steered_is_refused():
    for first, k, message in [
        (lambda: convolution(None), 3, r"\(Conv1D\) reads them.*no row penalty"),
        (lambda: convolution(L21m2(0.1)), 17, "is 17, and the model has 16"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(first, LiveInputs(k))
    with pytest.raises(ValueError, match="whole number"):
        LiveInputs(0)


TABLE = np.random.default_rng(1).normal(size=(800, 20)).astype("f4")
# Nine columns matter, so the best epoch of all has more than three.
TARGET = TABLE[:, :9] @ np.array([3, -3, 3, 1, 1, 1, 1, 1, 1], "f4") / 3


def dense(optimizer, *given, **options):
    keras.utils.set_random_seed(0)
    first = layers.Dense(16, "relu", kernel_regularizer=L21m2(1e-2), **options)
    model = keras.Sequential([*given, first, layers.Dense(1)])
    model.compile(optimizer, "mse", steps_per_execution=25)
    return model


def live(model):
    return np.flatnonzero(model.layers[0].kernel.numpy().any(axis=1)).tolist()


@pytest.mark.parametrize(
    "optimizer",
    [
        lambda: "adam",
        lambda: keras.optimizers.SGD(0.01, momentum=0.9, use_ema=True),
        lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.RMSprop(clipvalue=1.0)),
    ],
)
def test_it_reaches_the_count_under_a_stock_optimizer(optimizer):
    model = dense(optimizer())  # and one that its first step builds
    history = model.fit(TABLE, TARGET, epochs=20, callbacks=[LiveInputs(3)], verbose=0)
    assert live(model) == [0, 1, 2] and history.history["live_inputs"][-1] == 3


@pytest.mark.parametrize(("kind", "rate"), [("SGD", 0.3), ("Adam", 0.05)])
def test_without_a_count_a_stock_optimizer_finds_the_lasso(kind, rate):
    targets = np.c_[TARGET, TABLE[:, 0]]
    lasso = MultiTaskLasso(0.5, tol=1e-8).fit(TABLE, targets).coef_.T
    model = keras.Sequential([keras.Input((20,)), layers.Dense(2, kernel_regularizer=L21(0.5))])
    falling = keras.optimizers.schedules.CosineDecay(rate, 400)
    model.compile(getattr(keras.optimizers, kind)(falling), "mse", steps_per_execution=100)
    batches = tf.data.Dataset.from_tensors((TABLE, targets)).repeat()
    model.fit(batches, steps_per_epoch=400, shuffle=False, callbacks=[LiveInputs()], verbose=0)
    assert live(model) == np.flatnonzero(lasso.any(axis=1)).tolist() == [0, 1, 2]
    np.testing.assert_allclose(model.layers[0].kernel, lasso, atol=1e-3)


@pytest.mark.parametrize(("optimizer", "order"), [(ProximalAdam, 1), (keras.optimizers.Adam, -1)])
def test_the_count_survives_checkpoints_early_stopping_and_more_training(
    optimizer, order, tmp_path
):
    model = dense(
        optimizer(0.01), keras.Input((20,)), kernel_constraint=keras.constraints.MaxNorm()
    )
    callbacks = [
        LiveInputs(3),
        ModelCheckpoint(tmp_path / "best.keras", save_best_only=True),
        EarlyStopping(patience=1, restore_best_weights=True),
    ]
    data = {"x": TABLE, "y": TARGET, "validation_split": 0.25, "verbose": 0}
    history = model.fit(**data, epochs=12, callbacks=callbacks[::order]).history
    counts, losses = np.array(history["live_inputs"]), np.array(history["val_loss"])
    assert counts[losses.argmin()] > 3
    loaded = keras.saving.load_model(tmp_path / "best.keras")
    assert loaded.evaluate(TABLE[600:], TARGET[600:], verbose=0) == pytest.approx(
        losses[counts == 3].min()
    )
    for each in (model, loaded):
        assert live(each) == [0, 1, 2]
        each.fit(TABLE, TARGET, verbose=0)
        assert live(each) == [0, 1, 2]
    compact, _ = prune(loaded)
    assert "kfs" not in compact.to_json() and "MaxNorm" in compact.to_json()
    model.fit(TABLE, TARGET, epochs=8, callbacks=[LiveInputs(5)], verbose=0)
    assert len(live(model)) == 5


def test_a_fit_too_short_to_steer_still_ends_on_the_count():
    model = dense("adam", keras.Input((20,)))
    with pytest.warns(UserWarning, match="20 live inputs, not 3. The weakest 17 were dropped"):
        model.fit(TABLE, TARGET, batch_size=800, callbacks=[LiveInputs(3)], verbose=0)
    assert len(live(model)) == 3


@pytest.mark.parametrize("alpha", [1e-4, 1e-2])
def test_on_few_rows_of_many_columns_the_count_only_falls_and_alpha_is_moot(alpha):
    rng = np.random.default_rng(0)
    y, table = np.arange(60) % 2, rng.normal(size=(60, 1500)).astype("f4")
    table[:, [5, 700, 1400]] += 1.6 * y[:, None] - 0.8
    keras.utils.set_random_seed(0)
    first = layers.Dense(64, "relu", kernel_regularizer=L21m2(alpha))
    model = keras.Sequential([keras.Input((1500,)), first, layers.Dense(2, "softmax")])
    model.compile(keras.optimizers.Adam(0.003), "sparse_categorical_crossentropy")
    history = model.fit(table, y, batch_size=64, epochs=30, callbacks=[LiveInputs(3)], verbose=0)
    assert (np.diff(history.history["live_inputs"]) <= 0).all() and live(model) == [5, 700, 1400]


def test_a_generator_is_steered_by_the_weights_alone():
    model = dense("adam", keras.Input((20,)))
    batches = ((TABLE[at::8], TARGET[at::8]) for at in np.arange(500) % 8)
    model.fit(batches, steps_per_epoch=50, epochs=8, callbacks=[LiveInputs(3)], verbose=0)
    assert live(model) == [0, 1, 2]

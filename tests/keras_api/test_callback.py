"""`LiveInputs` inside a user's own `fit`."""

import keras
import numpy as np
import pytest
from keras import layers

from kfs.keras import L21, Frobenius, L21m2, LiveInputs, ProximalAdam, prune

X = np.random.default_rng(0).normal(size=(640, 3, 16)).astype("f4")
Y = X[:, :, [2, 7, 11]].mean(axis=1) @ np.array([3, -2, 1.5], "f4")


def fitted(first, callback, optimizer=None):
    keras.utils.set_random_seed(0)
    last = layers.Dense(1, kernel_regularizer=Frobenius(1e-3))
    model = keras.Sequential([*first(), last])
    model.compile(optimizer or ProximalAdam(0.01), "mse", steps_per_execution=20)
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
    for first, k, optimizer, message in [
        (lambda: convolution(L21m2(0.1)), 3, "adam", "Adam makes no row zero"),
        (lambda: convolution(None), 3, None, r"\(Conv1D\) reads them.*no row penalty"),
        (lambda: convolution(L21m2(0.1)), 17, None, "is 17, and the model has 16"),
    ]:
        with pytest.raises(ValueError, match=message):
            fitted(first, LiveInputs(k), optimizer=optimizer)
    with pytest.raises(ValueError, match="whole number"):
        LiveInputs(0)

"""Exact zeros in plain `model.fit`, against scikit-learn's MultiTaskLasso."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from sklearn.linear_model import MultiTaskLasso

from kfs.keras import L21, Frobenius, L21m2, ProximalAdam, ProximalSGD

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 20)).astype("float32")
Y = (X[:, :3] @ rng.normal(size=(3, 4)) + 0.1 * rng.normal(size=(200, 4)) + 1).astype("float32")
ALPHA = 0.1
LASSO = MultiTaskLasso(ALPHA * Y.shape[1] / 2, tol=1e-10).fit(X.astype(float), Y).coef_.T


def linear(optimizer, penalty=None, dtype=None, **options):
    keras.utils.set_random_seed(0)
    dense = layers.Dense(4, kernel_regularizer=penalty or L21(ALPHA), dtype=dtype)
    model = keras.Sequential([keras.Input((20,)), dense])
    model.compile(optimizer, "mse", **{"steps_per_execution": 50, **options})
    return model


def fit(model, steps):
    everything = tf.data.Dataset.from_tensors((X, Y)).repeat()
    model.fit(everything, steps_per_epoch=steps, shuffle=False, verbose=0)
    return model.get_weights()[0]


def assert_is_lasso(kernel, atol=1e-4):
    np.testing.assert_allclose(kernel, LASSO, atol=atol)
    assert np.flatnonzero(kernel.any(axis=1)).tolist() == [0, 1, 2]


def falling(rate):
    return keras.optimizers.schedules.CosineDecay(rate, 600, alpha=0.01)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: ProximalSGD(0.3), id="sgd"),
        pytest.param(lambda: ProximalSGD(0.05, momentum=0.9), id="momentum"),
        pytest.param(lambda: ProximalAdam(falling(0.05)), id="adam-schedule"),
        # These limits are under the gradient's norm at the optimum, so every step is clipped.
        pytest.param(lambda: ProximalSGD(0.5, clipnorm=0.1), id="clipnorm"),
        pytest.param(lambda: ProximalAdam(falling(0.05), global_clipnorm=0.1), id="global"),
        pytest.param(lambda: ProximalSGD(0.3, loss_scale_factor=64.0), id="loss-scale"),
        pytest.param(lambda: ProximalSGD(0.3, gradient_accumulation_steps=2), id="accumulate"),
    ],
)
def test_a_linear_model_with_l21_is_the_multi_task_lasso(make):
    assert_is_lasso(fit(linear(make()), 600))


def test_the_same_under_xla():
    assert_is_lasso(fit(linear(ProximalAdam(falling(0.05)), jit_compile=True), 600))


def test_the_same_under_mixed_precision():
    optimizer = keras.optimizers.LossScaleOptimizer(ProximalAdam(falling(0.05)))
    assert_is_lasso(fit(linear(optimizer, dtype="mixed_float16"), 600), atol=5e-3)


def test_the_same_after_a_callback_changes_the_rate():
    model = linear(ProximalSGD(0.01))
    fit(model, 50)
    model.optimizer.learning_rate = 0.3
    assert_is_lasso(fit(model, 400))


def test_a_stock_optimizer_gets_close_but_makes_no_zeros():
    kernel = fit(linear(keras.optimizers.SGD(falling(0.3))), 600)
    np.testing.assert_allclose(kernel, LASSO, atol=2e-3)
    assert kernel.any(axis=1).all()


def test_a_zero_row_returns_when_it_is_needed():
    model = linear(ProximalSGD(0.3))
    model.layers[0].kernel.assign(np.zeros((20, 4)))
    assert_is_lasso(fit(model, 400))


def test_a_group_stays_or_goes_whole():
    penalty = L21m2(ALPHA, feature_groups={"mixed": [2, 9], "noise": [5, 6]})
    kernel = fit(linear(ProximalSGD(0.3), penalty), 200)
    assert np.flatnonzero(kernel.any(axis=1)).tolist() == [0, 1, 2, 9]


@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        (lambda: ProximalAdam(0.01), lambda: keras.optimizers.Adam(0.01)),
        (lambda: ProximalSGD(0.01, 0.9), lambda: keras.optimizers.SGD(0.01, 0.9)),
    ],
)
def test_without_a_row_penalty_they_warn_and_match_keras(ours, stock):
    with pytest.warns(UserWarning, match="no trainable kernel with an L21m2 or L21"):
        kernel = fit(linear(ours(), Frobenius(0.1)), 50)
    np.testing.assert_allclose(kernel, fit(linear(stock(), Frobenius(0.1)), 50), atol=1e-4)


def test_training_resumes_from_a_saved_model(tmp_path):
    model = linear(ProximalAdam(falling(0.05), beta_1=0.8))
    fit(model, 50)
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    resumed = fit(loaded, 50)
    np.testing.assert_array_equal(resumed, fit(model, 50))
    assert not resumed[3:].any()


def test_the_defaults_zero_noise_rows_of_a_network_on_noisy_batches():
    keras.utils.set_random_seed(0)
    rows = np.random.default_rng(0).normal(size=(640, 20)).astype("float32")
    labels = (rows[:, 0] + rows[:, 1] > rows[:, 2]).astype(int)
    hidden = layers.Dense(120, "relu", kernel_regularizer=L21m2(1e-2))
    head = layers.Dense(2, "softmax", kernel_regularizer=Frobenius(1e-3))
    model = keras.Sequential([keras.Input((20,)), hidden, head])
    model.compile(ProximalAdam(), "sparse_categorical_crossentropy", steps_per_execution=100)
    batches = tf.data.Dataset.from_tensor_slices((rows, labels)).shuffle(640).batch(32)
    model.fit(batches.repeat(100), shuffle=False, verbose=0)
    is_zero = ~hidden.kernel.numpy().any(axis=1)
    assert not is_zero[:3].any()
    assert is_zero.sum() >= 6


@pytest.mark.parametrize(
    "options",
    [
        {"use_ema": True},
        {"clipvalue": 1.0},
        {"gradient_accumulation_steps": 2, "clipnorm": 1.0},
        {"beta_1": 1.0},
    ],
)
def test_settings_that_would_spoil_the_zeros_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ProximalAdam(**options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda layer: layer.enable_lora(2), "LoRA"),
        (lambda layer: layer.quantize("float8"), "quantized"),
    ],
)
def test_lora_and_quantized_layers_are_refused(change, message):
    model = linear(ProximalAdam())
    change(model.layers[0])
    with pytest.raises(ValueError, match=message):
        model.optimizer.build(model.trainable_variables)


def test_numpy_scalars_are_numbers():
    assert (
        ProximalAdam(beta_1=np.float32(0.5), epsilon=np.float32(0.25)).get_config()["beta_1"] == 0.5
    )


def test_loading_an_h5_file_gives_no_false_warning(tmp_path, recwarn):
    dense = keras.layers.Dense(2, kernel_regularizer=L21m2(0.1))
    model = keras.Sequential([keras.Input((3,)), dense])
    model.compile(ProximalAdam(), keras.losses.MeanSquaredError())
    model.train_on_batch(np.eye(3), np.ones((3, 2)))
    model.save(tmp_path / "m.h5")
    keras.saving.load_model(tmp_path / "m.h5").train_on_batch(np.eye(3), np.ones((3, 2)))
    assert not [each for each in recwarn if "no trainable kernel" in str(each.message)]

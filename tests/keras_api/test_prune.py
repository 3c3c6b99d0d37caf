"""A pruned model gives the outputs of the model that it came from."""

import keras
import numpy as np
import pytest
from keras import layers

from kfs.keras import L21, Frobenius, L21m2, ProximalAdam, prune

rng = np.random.default_rng(0)
X = (rng.normal(size=(40, 6)) * [1, 2, 3, 4, 5, 6] + 3).astype("float32")
KEPT = [1, 2, 5]


def sequential(*stack, shape=(6,)):
    keras.utils.set_random_seed(0)
    return sparse(keras.Sequential([keras.Input(shape), *stack]))


def sparse(model):
    """Give every weight a value of its own, and leave the first kernel only the rows KEPT."""
    values = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("bias", "beta", "gamma", "moving_mean", "moving_variance"):
            weight.assign(values.uniform(0.5, 1.5, weight.shape))
    kernel = next(weight for weight in model.weights if weight.name == "kernel")
    kernel.assign(kernel.numpy() * np.isin(np.arange(kernel.shape[0]), KEPT)[:, None])
    return model


def zero(dense, rows=(), units=()):
    kernel = dense.kernel.numpy()
    kernel[list(rows)] = kernel[:, list(units)] = 0
    dense.kernel.assign(kernel)


def adapted(**options):
    layer = layers.Normalization(**options)
    layer.adapt(X)
    return layer


def assert_same_outputs(model, kept=KEPT, rows=X, atol=1e-5):
    compact, positions = prune(model)
    assert positions.tolist() == kept
    np.testing.assert_allclose(compact(X[:, kept]), model(rows), atol=atol, rtol=1e-5)
    return compact


@pytest.mark.parametrize(
    "before",
    [
        pytest.param(list, id="nothing"),
        pytest.param(lambda: [adapted(), layers.Dropout(0.5, noise_shape=(1, 6))], id="adapted"),
        pytest.param(lambda: [adapted(axis=None), layers.GaussianNoise(1.0)], id="one-mean"),
        pytest.param(
            lambda: [layers.Normalization(mean=X[0], variance=X[1] ** 2, invert=True)], id="given"
        ),
        pytest.param(lambda: [layers.Rescaling(X[0].tolist(), 2.0), layers.ReLU()], id="rescaling"),
        pytest.param(lambda: [layers.BatchNormalization(center=False)], id="batch"),
    ],
)
def test_zero_rows_go_from_behind_columnwise_layers(before):
    assert_same_outputs(sequential(*before(), layers.Dense(5, "tanh"), layers.Dense(2)))


def test_positions_in_an_image_count_after_flattening():
    before = [layers.Rescaling(0.5), layers.BatchNormalization(), layers.Flatten()]
    model = sequential(*before, layers.Dense(2), shape=(3, 2))
    assert_same_outputs(model, rows=X.reshape(-1, 3, 2))


def test_a_functional_model_may_branch_behind_its_first_dense_layer():
    inputs = keras.Input((6,), name="row")
    hidden = layers.Dense(4, lambda value: value * value)(adapted()(inputs))
    inner = keras.Sequential([layers.Dense(4, kernel_regularizer=Frobenius(0.1))])
    mixed = layers.LayerNormalization()(hidden + inner(layers.Lambda(lambda h: h * 2)(hidden)))
    model = sparse(keras.Model({"row": inputs}, [layers.Dense(2)(mixed), hidden]))
    compact, kept = prune(model)
    for ours, theirs in zip(compact({"row": X[:, kept]}), model({"row": X}), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_original_is_untouched_and_the_copy_is_plain_keras():
    model = sequential(
        layers.Dense(5, kernel_regularizer=L21m2(0.1)),
        layers.Dense(5, kernel_regularizer=L21(0.1)),
        layers.Dense(2, kernel_regularizer=Frobenius(0.1)),
    )
    model.compile(ProximalAdam(), "mse")
    config, weights = model.to_json(), model.get_weights()
    compact, _ = prune(model)
    assert "kfs" not in compact.to_json() and not compact.compiled
    np.testing.assert_allclose(compact.losses, model.losses[-1:], rtol=1e-6)
    compact.set_weights([0 * weight for weight in compact.get_weights()])
    assert model.to_json() == config
    assert all(map(np.array_equal, model.get_weights(), weights))


def test_a_gap_in_a_dropped_column_no_longer_matters():
    model = sequential(layers.Dense(2))
    gaps = np.where(np.arange(6) == 0, np.nan, X)
    compact, kept = prune(model)
    assert np.isnan(model(gaps)).all()
    np.testing.assert_allclose(compact(gaps[:, kept]), model(X), atol=1e-5)


def test_dead_hidden_units_go_until_none_is_left():
    first, second = layers.Dense(5, "tanh"), layers.Dense(4, "sigmoid", use_bias=False)
    last = layers.Dense(2, use_bias=False)
    model = sequential(first, layers.BatchNormalization(), layers.Dropout(0.5), second, last)
    zero(last, rows=[0])  # nothing reads the second layer's unit 0,
    kernel = second.kernel.numpy()
    kernel[0, 1:] = 0  # which alone read the first layer's unit 0,
    kernel[np.arange(5) != 4, 3] = 0
    second.kernel.assign(kernel)
    kernel = first.kernel.numpy()
    kernel[5, 1:] = 0  # which alone read input 5.
    kernel[:, 4] = 0  # Unit 4 is constant, and so is the unit 3 that reads only it.
    first.kernel.assign(kernel)

    compact = assert_same_outputs(model, kept=[1, 2])
    shapes = [layer.kernel.shape for layer in compact.layers if hasattr(layer, "kernel")]
    assert shapes == [(2, 3), (3, 2), (2, 2)]


@pytest.mark.parametrize(
    "hidden",
    [
        lambda: [layers.Dense(4, "softmax")],
        lambda: [layers.Dense(4), layers.LayerNormalization()],
    ],
)
def test_hidden_units_stay_where_they_are_mixed(hidden):
    model = sequential(*hidden(), layers.Dense(2))
    zero(model.layers[-1], rows=[0])
    assert assert_same_outputs(model).layers[0].units == 4


def test_mixed_precision_keeps_the_statistics_in_full():
    half = {"dtype": "mixed_float16"}
    model = sequential(adapted(**half), layers.Dense(4, **half), layers.Dense(2))
    compact = assert_same_outputs(model, atol=1e-2)
    np.testing.assert_allclose(compact.get_weights()[0], X.mean(axis=0)[KEPT], rtol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        layers.LayerNormalization,
        layers.UnitNormalization,
        layers.Softmax,
        lambda name: layers.Activation("softmax", name=name),
        lambda name: layers.Lambda(lambda rows: rows[:, ::-1], name=name),
    ],
)
def test_a_layer_that_mixes_the_inputs_is_refused_by_name(make):
    with pytest.raises(ValueError, match="layer 'mixer'"):
        prune(sequential(make(name="mixer"), layers.Dense(2)))


def test_a_second_reader_of_the_input_is_refused_by_name():
    inputs = keras.Input((6,))
    joined = layers.Concatenate(name="skip")([layers.Dense(3)(inputs), inputs])
    with pytest.raises(ValueError, match="'skip'"):
        prune(keras.Model(inputs, joined))


def test_a_first_layer_that_is_used_twice_is_refused_by_name():
    inputs, twice = keras.Input((6,)), layers.Dense(6, name="twice")
    with pytest.raises(ValueError, match="'twice' is used more than once"):
        prune(keras.Model(inputs, twice(twice(inputs))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda layer: layer.enable_lora(2), "'first' uses LoRA"),
        (lambda layer: layer.quantize("int8"), "'first' is quantized"),
        (lambda layer: layer.kernel.assign(np.full((6, 3), np.nan)), "'first' has NaN"),
        (lambda layer: zero(layer, rows=range(6)), "Every row of layer 'first' is zero"),
    ],
)
def test_a_kernel_that_cannot_be_trusted_is_refused_by_name(change, message):
    model = sequential(layers.Dense(3, name="first"))
    change(model.layers[0])
    with pytest.raises(ValueError, match=message):
        prune(model)


def test_other_kinds_of_model_are_refused():
    class Subclassed(keras.Model):
        pass

    pair = [keras.Input((2,)), keras.Input((2,))]
    for model, message in [
        (Subclassed(), "Sequential or Functional"),
        ("model.keras", "Sequential or Functional"),
        (keras.Sequential([layers.Dense(2)]), "not built"),
        (keras.Model(pair, layers.Add()(pair)), r"\(Add\) may mix them.*select"),
        (keras.Sequential([keras.Input((2,)), layers.ReLU()]), "no Dense layer"),
    ]:
        with pytest.raises(ValueError, match=message):
            prune(model)


def test_small_rows_go_only_with_a_threshold_on_their_norm():
    model = sequential(layers.Dense(2))
    model.layers[0].kernel.assign([[3e-30, 0], [0.03, 0.04], [0.04, 0.04], *[[1, 1]] * 3])
    with pytest.warns(UserWarning, match="no zero rows.*L21m2.*ProximalAdam"):
        assert len(prune(model)[1]) == 6
    with pytest.warns(UserWarning, match=r"dropped 2 inputs.*moved by up to 0\.1"):
        assert prune(model, threshold=0.051)[1].tolist() == [2, 3, 4, 5]
    with pytest.raises(ValueError, match="would drop every input"):
        prune(model, threshold=2)
    with pytest.raises(ValueError, match="threshold must be"):
        prune(model, threshold=-1)

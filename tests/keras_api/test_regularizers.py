"""The penalties against their formulas, and their proximal steps against a SciPy minimiser."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.optimize import minimize

from kfs.keras import L21, Frobenius, L21m2

KERNEL = np.random.default_rng(0).normal(size=(6, 3)).astype("float32")
GROUPS = {"pair": [0, 4], "triple": [1, 2, 5]}


def value_and_gradient(penalty, kernel):
    kernel = tf.convert_to_tensor(kernel)
    with tf.GradientTape() as tape:
        tape.watch(kernel)
        value = penalty(kernel)
    return value, tape.gradient(value, kernel)


def test_values_and_gradients_are_those_of_the_thesis():
    norms, whole = np.linalg.norm(KERNEL, axis=1, keepdims=True), np.linalg.norm(KERNEL)
    for penalty, value, gradient in [
        (L21(0.3), norms.sum(), KERNEL / norms),
        (L21m2(0.3), norms.sum() - whole, KERNEL / norms - KERNEL / whole),
        (Frobenius(0.3), whole**2 / 2, KERNEL),
    ]:
        got = value_and_gradient(penalty, KERNEL)
        np.testing.assert_allclose(got[0], 0.3 * value, rtol=1e-6)
        np.testing.assert_allclose(got[1], 0.3 * gradient, atol=1e-6)


def test_l21m2_is_zero_when_one_row_is_left():
    assert float(L21m2(5.0)(KERNEL * (np.arange(6) == 2)[:, None])) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("xla", [False, True])
@pytest.mark.parametrize("penalty", [L21(0.3), L21m2(0.3), L21m2(0.3, feature_groups=[[0, 4]])])
def test_the_gradient_is_finite_at_zero_and_tiny_rows(penalty, xla):
    compiled = tf.function(lambda kernel: value_and_gradient(penalty, kernel), jit_compile=xla)
    kernel = KERNEL * np.array([0, 1, 1e-20, 1e-19, 0, 1], "float32")[:, None]
    value, gradient = compiled(kernel)
    assert np.isfinite(value) and np.isfinite(gradient).all()
    assert not gradient.numpy()[[0, 4]].any()
    assert not compiled(0 * kernel)[1].numpy().any()


def test_half_precision_neither_overflows_nor_underflows():
    for size in (1e-4, 1e3):
        kernel = (KERNEL * size).astype("float16")
        expected = np.linalg.norm(kernel.astype(float), axis=1).sum()
        assert float(L21(1.0)(kernel)) == pytest.approx(expected, rel=1e-5)


def grouped_value(kernel, groups, minus_frobenius):
    smallest = min(map(len, groups))
    value = sum(np.sqrt(len(rows) / smallest) * np.linalg.norm(kernel[rows]) for rows in groups)
    return value - minus_frobenius * np.linalg.norm(kernel)


@pytest.mark.parametrize(
    ("given", "groups"),
    [
        (GROUPS, [[0, 4], [1, 2, 5], [3]]),
        ([[0, 1], np.arange(2, 6)], [[0, 1], [2, 3, 4, 5]]),
    ],
)
def test_groups_weigh_the_root_of_their_size_with_the_smallest_at_one(given, groups):
    value = L21m2(0.3, feature_groups=given)(KERNEL)
    assert float(value) == pytest.approx(0.3 * grouped_value(KERNEL, groups, 1), rel=1e-6)


@pytest.mark.parametrize("step", [0.4, 1.0, 1.5, 6.0])  # from every row surviving to none
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("kind", [L21, L21m2])
def test_the_proximal_step_is_as_low_as_a_numerical_minimiser(kind, grouped, step):
    start = KERNEL.astype(float)
    groups = [[0, 4], [1, 2, 5], [3]] if grouped else [[row] for row in range(6)]

    def objective(kernel):
        penalty = grouped_value(kernel, groups, kind is L21m2)
        return np.sum((kernel - start) ** 2) / 2 + step * penalty

    # The best kernel keeps each row's direction, so one length a row is all there is to find.
    searches = [
        minimize(lambda by: objective(start * by[:, None]), guess, bounds=[(0, 2)] * 6)
        for guess in (np.ones(6), *np.eye(6))
    ]
    ours = kind(0.5, feature_groups=GROUPS if grouped else None).proximal(start, 2 * step).numpy()
    assert objective(ours) <= min(search.fun for search in searches) + 1e-9


def test_a_huge_alpha_leaves_l21m2_its_largest_row_unchanged():
    largest = np.arange(6) == np.linalg.norm(KERNEL, axis=1).argmax()
    for alpha in (1e2, 1e9):
        np.testing.assert_allclose(L21m2(alpha).proximal(KERNEL, 1.0), KERNEL * largest[:, None])


def test_they_survive_save_and_load(tmp_path):
    penalties = [L21m2(0.1, feature_groups=GROUPS), L21(np.float32(0.5)), Frobenius(0.3)]
    stack = [keras.layers.Dense(4, kernel_regularizer=penalty) for penalty in penalties]
    model = keras.Sequential([keras.Input((6,)), *stack])
    model.save(tmp_path / "m.keras")
    loaded = keras.saving.load_model(tmp_path / "m.keras")
    assert len(loaded.losses) == 3
    np.testing.assert_array_equal(loaded.losses, model.losses)


@pytest.mark.parametrize("alpha", [-1, float("nan"), float("inf"), "0.1", None, True])
def test_a_bad_alpha_is_refused(alpha):
    with pytest.raises(ValueError, match="alpha must be"):
        L21m2(alpha)


def test_alpha_cannot_be_changed_behind_a_traced_step():
    with pytest.raises(AttributeError):
        L21(0.1).alpha = 0.2


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([[0, 1], [1, 2]], "row 1 2 times"),
        ({"a": []}, "group 'a' must list"),
        ({"a": ["age"]}, "group 'a' must list"),
        ([[-1, 0]], "group 0 must list"),
        ([0, 0, 1], "group 0 must list"),
        (3, "lists of rows"),
        ({"a": [5, 6]}, "row 6, but the kernel has 6 rows"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        L21(0.1, feature_groups=groups)(KERNEL)


@pytest.mark.parametrize("kind", [L21, L21m2])
def test_a_convolution_kernel_has_a_row_for_each_input_channel(kind):
    kernel = np.random.default_rng(0).normal(size=(3, 2, 6, 4)).astype("f4")
    rows, penalty = kernel.transpose(2, 0, 1, 3).reshape(6, -1), kind(0.5, feature_groups=GROUPS)
    np.testing.assert_allclose(penalty(kernel), penalty(rows), rtol=1e-5)
    shrunk = penalty.proximal(kernel, 9.0).numpy().transpose(2, 0, 1, 3).reshape(6, -1)
    np.testing.assert_allclose(shrunk, penalty.proximal(rows, 9.0), atol=1e-5)
    with pytest.raises(ValueError, match="kernel_regularizer"):
        penalty(np.ones(6))

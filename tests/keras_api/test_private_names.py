"""What kfs reads of Keras beyond its public API. A release that changes one fails here by name."""

import keras
import numpy as np
import pytest
from keras import layers

from kfs.keras._callback import _beside_in_fit
from kfs.keras._steering import first_rows


@pytest.mark.parametrize(
    "name", ["_check_variables_are_known", "_get_variable_index", "_trainable_variables"]
)
def test_the_optimizers_names(name):
    assert hasattr(keras.optimizers.SGD(), name)


def test_a_functions_nodes_by_depth():
    inputs, layer = keras.Input((2,)), layers.Dense(1)
    (node,) = keras.Function(inputs, layer(inputs))._nodes_by_depth[0]
    assert node.operation is layer and node.arguments.args == (inputs,) and not node.is_input


def test_a_tensors_keras_mask():
    masked = layers.Masking()(np.array([[[1.0], [0.0]]]))
    assert np.asarray(masked._keras_mask).tolist() == [[True, False]]


def test_the_lookup_layer_of_a_text_vectorization():
    layer = layers.TextVectorization(output_mode="tf_idf", vocabulary=["a"], idf_weights=[2.0])
    assert np.asarray(layer._lookup_layer.idf_weights)[-1] == 2


def test_a_callback_finds_the_others_and_the_rows_on_the_stack():
    stopping, found = keras.callbacks.EarlyStopping("loss"), []
    asking = keras.callbacks.LambdaCallback(on_train_begin=lambda _: found.extend(_beside_in_fit()))
    model, X = keras.Sequential([layers.Dense(1)]), np.eye(3)
    model.compile("sgd", "mse")
    model.fit(X, X[0], batch_size=2, shuffle=False, callbacks=[asking, stopping], verbose=0)
    assert found[0] == [stopping] and hasattr(stopping, "best")
    np.testing.assert_array_equal(first_rows(found[1]).x, X)

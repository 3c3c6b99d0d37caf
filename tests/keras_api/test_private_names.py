"""What kfs reads of Keras beyond its public API. A release that changes one fails here by name."""

import keras
import numpy as np
import pytest
from keras import layers

from kfs.keras._callback import _monitors_beside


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


def test_a_callback_finds_the_others_on_the_stack():
    stopping, found = keras.callbacks.EarlyStopping(), []
    asking = keras.callbacks.LambdaCallback(
        on_train_begin=lambda _: found.extend(_monitors_beside())
    )
    keras.callbacks.CallbackList([asking, stopping]).on_train_begin()
    assert found == [stopping] and stopping.best is None

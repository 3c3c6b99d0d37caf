"""Common shapes of Keras model, each with data in which three features determine the target."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers


class Case(NamedTuple):
    model: keras.Model  # compiled, and not yet trained
    X: Any
    y: Any
    planted: list[int]


PLANTED = [1, 6, 9]
N_FEATURES = 12
Build = Callable[[np.random.Generator, int], Case]


def signal(planted: Any, rng: np.random.Generator) -> np.ndarray:
    """One effect is linear, and two features matter only together."""
    a, b, c = planted
    return (a + b * c + 0.1 * rng.normal(size=len(a))).astype("f4")


def compiled(inputs: Any, outputs: Any, loss: Any = "mse") -> keras.Model:
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.Adam(0.01), loss, steps_per_execution=16)
    return model


def head(x: Any, name: str | None = None) -> Any:
    return layers.Dense(1, name=name)(layers.Dense(32, "relu")(x))


def on(*shape: int) -> Callable[[Callable[[Any], Any]], Build]:
    """Rows, sequences or images. A feature is its channel's level, which noise hides a little."""

    def decorate(network: Callable[[Any], Any]) -> Build:
        def build(rng: np.random.Generator, n_rows: int) -> Case:
            levels = rng.normal(size=(n_rows, N_FEATURES))
            X = levels.reshape(n_rows, *[1] * len(shape), -1)
            X = X + bool(shape) * 0.3 * rng.normal(size=(n_rows, *shape, N_FEATURES))
            inputs, y = keras.Input((*shape, N_FEATURES)), signal(levels[:, PLANTED].T, rng)
            return Case(compiled(inputs, network(inputs)), X.astype("f4"), y, PLANTED)

        return build

    return decorate


@on()
def dense(x: Any) -> Any:
    return head(x)


@on()
def batch_normalization(x: Any) -> Any:
    return head(layers.ReLU()(layers.BatchNormalization()(layers.Dense(32, use_bias=False)(x))))


@on()
def wide_and_deep(x: Any) -> Any:
    deep = layers.Dense(16, "relu")(layers.Dense(32, "relu")(x))
    return layers.Dense(1)(layers.Concatenate()([x, deep]))


@on()
def deep_and_cross(x: Any) -> Any:
    cross = x
    for _ in range(2):
        cross = x * layers.Dense(N_FEATURES)(cross) + cross
    return layers.Dense(1)(layers.Concatenate()([cross, layers.Dense(32, "relu")(x)]))


@on()
def residual(x: Any) -> Any:
    return head(layers.Add()([x, layers.Dense(N_FEATURES)(layers.Dense(32, "relu")(x))]))


@on()
def layer_normalization(x: Any) -> Any:
    return head(layers.LayerNormalization()(x))


@on(8)
def conv1d(x: Any) -> Any:
    return head(layers.GlobalAveragePooling1D()(layers.Conv1D(16, 3, activation="relu")(x)))


@on(4, 4)
def conv2d(x: Any) -> Any:
    x = layers.BatchNormalization()(layers.Conv2D(16, 3, padding="same")(x))
    return head(layers.GlobalAveragePooling2D()(layers.ReLU()(x)))


@on(4)
def lstm(x: Any) -> Any:
    return head(layers.LSTM(12)(x))


@on(4)
def gru(x: Any) -> Any:
    return head(layers.Bidirectional(layers.GRU(8))(x))


@on(4)
def attention(x: Any) -> Any:
    return head(layers.GlobalAveragePooling1D()(layers.MultiHeadAttention(2, 8)(x, x)))


def autoencoder(rng: np.random.Generator, n_rows: int) -> Case:
    """Three channels hold the image. The others are faint noise, not worth rebuilding."""
    X = rng.normal(size=(n_rows, 4, 4, N_FEATURES)) * np.where(np.isin(range(12), PLANTED), 1, 0.2)
    inputs = keras.Input(X.shape[1:])
    code = layers.Conv2D(24, 2, strides=2, activation="elu")(inputs)
    outputs = layers.Conv2DTranspose(N_FEATURES, 2, strides=2)(code)
    return Case(compiled(inputs, outputs), X.astype("f4"), X.astype("f4"), PLANTED)


def two_outputs(rng: np.random.Generator, n_rows: int) -> Case:
    X = rng.normal(size=(n_rows, N_FEATURES)).astype("f4")
    inputs = keras.Input((N_FEATURES,))
    hidden = layers.Dense(32, "relu")(inputs)
    outputs = {
        "size": head(hidden, "size"),
        "kind": layers.Dense(1, "sigmoid", name="kind")(hidden),
    }
    model = compiled(inputs, outputs, {"size": "mse", "kind": "binary_crossentropy"})
    return Case(model, X, {"size": X[:, 6] * X[:, 9], "kind": (X[:, 1] > 0) * 1}, PLANTED)


def _table(rng: np.random.Generator, n_rows: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The names sort in this order, as Keras sorts them."""
    X: dict[str, np.ndarray] = {
        "age": rng.normal(50, 10, n_rows).astype("f4"),
        "city": rng.choice(np.array(["Oslo", "Lima", "Kyōto"], object), n_rows),
        "colour": rng.choice(np.array(["red", "green", "blue", "grey"], object), n_rows),
        "floor": rng.choice([10, 20, 30, 40], n_rows),
        "height": rng.normal(170, 8, n_rows).astype("f4"),
        "shop": rng.choice([7, 8, 9], n_rows),
        "weight": rng.normal(70, 9, n_rows).astype("f4"),
    }
    return X, signal([(X["age"] - 50) / 10, (X["city"] == "Lima") * 2 - 1, X["shop"] - 8], rng)


def embeddings(rng: np.random.Generator, n_rows: int) -> Case:
    (X, y), inputs, encoded = _table(rng, n_rows), {}, []
    for name, values in X.items():
        dtype = "string" if values.dtype == object else str(values.dtype)
        inputs[name] = keras.Input((1,), dtype=dtype, name=name)
        kinds = {"string": layers.StringLookup, "int64": layers.IntegerLookup}
        layer = kinds.get(dtype, layers.Normalization)()
        layer.adapt(values[:, None])
        x = layer(inputs[name])
        encoded.append(layers.Flatten()(layers.Embedding(6, 3)(x)) if dtype in kinds else x)
    return Case(compiled(inputs, head(layers.Concatenate()(encoded))), X, y, [0, 1, 5])


def feature_space(rng: np.random.Generator, n_rows: int) -> Case:
    X, y = _table(rng, n_rows)
    kinds = {"O": "string_categorical", "i": "integer_categorical", "f": "float_normalized"}
    features = {name: kinds[values.dtype.kind] for name, values in X.items()}
    space = keras.utils.FeatureSpace(
        features | {"height": "float_discretized"},
        crosses=[("city", "shop"), ("colour", "height")],
        crossing_dim=8,
        num_discretization_bins=4,
    )
    space.adapt(X, verbose=0)
    return Case(compiled(space.get_inputs(), head(space.get_encoded_features())), X, y, [0, 1, 5])


def list_of_inputs(rng: np.random.Generator, n_rows: int) -> Case:
    """Sensors with two values each, and a linear path for two of them that plays no part."""
    X = list(rng.normal(size=(6, n_rows, 2)).astype("f4"))
    inputs = [keras.Input((2,), name=f"sensor{at}") for at in range(6)]
    linear = layers.Dense(1)(layers.Concatenate()(inputs[:2]))
    outputs = layers.Add()([linear, head(layers.Concatenate()(inputs[2:]))])
    y = signal([X[2][:, 0], X[3][:, 1], X[5][:, 0]], rng)
    return Case(compiled(inputs, outputs), X, y, [2, 3, 5])


SHAPES: dict[str, Build] = {
    "Dense": dense,
    "BatchNormalization": batch_normalization,
    "wide and deep": wide_and_deep,
    "deep and cross": deep_and_cross,
    "residual": residual,
    "two outputs": two_outputs,
    "list of inputs": list_of_inputs,
    "lookups and embeddings": embeddings,
    "FeatureSpace": feature_space,
    "Conv1D": conv1d,
    "Conv2D": conv2d,
    "LSTM": lstm,
    "GRU": gru,
    "autoencoder": autoencoder,
    "LayerNormalization": layer_normalization,
    "attention": attention,
}


def part(X: Any, kept: np.ndarray) -> Any:
    """What a compact model takes of X."""
    if isinstance(X, dict):
        return {name: X[name] for name in np.take(sorted(X), kept).tolist()}
    return [X[at] for at in kept] if isinstance(X, list) else X[..., kept]

"""Only a whole, local `.keras` file without code of its own is loaded."""

import zipfile

import keras
import numpy as np
import pytest
from keras import layers

from kfs._core.errors import InputError
from kfs._store.keras_file import load_model
from kfs.keras import L21m2, ProximalAdam


class Homemade(layers.Layer):
    def call(self, rows):
        return rows


def save(path, layer):
    model = keras.Sequential([keras.Input((3,)), layer])
    model.compile(ProximalAdam(), "mse")
    model.save(path)
    return model


def refusal(path):
    with pytest.raises(InputError) as caught:
        load_model(path)
    message = str(caught.value).replace(str(path), "")
    assert len(message) < 250 and "\n" not in message
    return message


def test_a_model_with_our_regularizer_loads_without_its_optimizer(tmp_path):
    model = save(tmp_path / "m.keras", layers.Dense(2, kernel_regularizer=L21m2(0.1)))
    loaded = load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(np.eye(3)), model(np.eye(3)))
    assert not loaded.compiled


def test_missing_cut_and_misnamed_files(tmp_path):
    path = tmp_path / "m.keras"
    assert "no file" in refusal(path)
    save(path, layers.Dense(2))
    whole = path.read_bytes()
    (tmp_path / "m.h5").write_bytes(whole)
    assert "Rename" in refusal(tmp_path / "m.h5")
    path.write_bytes(whole[: len(whole) // 2])
    assert "cut short" in refusal(path)


@pytest.mark.parametrize("member", ["config.json", "model.weights.h5"])
def test_a_damaged_member(tmp_path, member):
    save(tmp_path / "m.keras", layers.Dense(2))
    with (
        zipfile.ZipFile(tmp_path / "m.keras") as good,
        zipfile.ZipFile(tmp_path / "bad.keras", "w") as bad,
    ):
        for name in good.namelist():
            bad.writestr(name, good.read(name)[: 100 if name == member else None])
    assert "damaged" in refusal(tmp_path / "bad.keras")


@pytest.mark.filterwarnings("ignore:The object being serialized")
@pytest.mark.parametrize(
    ("make", "cause"),
    [(Homemade, "'Homemade'"), (lambda: layers.Lambda(lambda rows: rows * 2), "Lambda")],
)
def test_layers_that_need_the_users_code(tmp_path, make, cause):
    save(tmp_path / "m.keras", make())
    message = refusal(tmp_path / "m.keras")
    assert cause in message and "kfs.keras.export" in message

"""Every family's model gives the same in NumPy, Keras, ONNX and C, and by its equation."""

import shutil
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
from c_compiler import in_c
from scipy.special import expit

from kfs._core.card import ModelCard
from kfs._core.dataset import Dataset
from kfs._core.equation import equation
from kfs._core.errors import InputError
from kfs._core.groups import FeatureGroups
from kfs._core.model import Model
from kfs._core.settings import Settings
from kfs._core.targets import Classification, Multilabel, Regression
from kfs._deploy.destination import Destination
from kfs._deploy.panel_file import export_panel
from kfs._encoding.training_set import TrainingSet
from kfs._guessing.family import in_family
from kfs._models.final_model import fit_models
from kfs._models.keras_model import to_keras

pytestmark = pytest.mark.usefixtures("workdir")
RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(50, 10, 300), RNG.normal(size=300), RNG.integers(3, size=300)]
SCORE = (X[:, 0] - 50) / 10 + X[:, 1] + (X[:, 2] == 1) + 0.5 * RNG.normal(size=300)
NEW = np.r_[X[:40], [[np.nan] * 3, [70, np.nan, np.nan], [np.nan, 1, 2], [90, 4, 1]]]
GAPS = np.where(RNG.random((300, 2)) < 0.3, np.nan, 0)


def numbers(y):
    return Regression(y[:, None], ("y",))


def fitted(target, x=X, **options):
    data = Dataset(x, ("age", "b", "site"), target, {"site": ("p", "q", "r")})
    settings = Settings(FeatureGroups.resolve(data.names, ()), "r2", **options)
    training = TrainingSet.of(data, np.arange(300), settings)
    (model,) = fit_models(training, [np.arange(3)], settings, 0, True)
    return model, ModelCard.of(data, range(3), {})


def in_onnx(model, card, rows):
    export_panel(model, card, Destination(Path("m.onnx"), inputs="matrix"))
    session = onnxruntime.InferenceSession("m.onnx")
    dtype = "f8" if "double" in session.get_inputs()[0].type else "f4"
    return session.run(None, {"features": rows.astype(dtype)})[-1]


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (numbers(np.exp(SCORE)), {"family": "positive", "covariates": (0,)}),
        (
            Classification(
                np.array([1, 2, 0])[np.digitize(SCORE, [0, 1])], ("y",), ("high", "low", "mid")
            ),
            {"family": "ordered"},
        ),
        (Multilabel((np.c_[SCORE, X[:, 1]] > 0) + GAPS, ("u", "v")), {}),
    ],
)
def test_every_form_agrees_also_on_unmeasured_rows(target, options):
    model, card = fitted(target, **options)
    expected, target = (
        model.predict(NEW),
        in_family(target, np.arange(300), options.get("family", "auto")),
    )
    assert target.metrics[target.ranking_metric](target.values, model.predict(X), None) > 0.85
    to_keras(model).save("m.keras")
    forms = [keras.saving.load_model("m.keras")(NEW), in_onnx(model, card, NEW)]
    if shutil.which("g++"):
        export_panel(model, card, Destination(Path("m.h")))
        forms.append(in_c("m", NEW))
    for got in forms:
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("positive", [0, 1])
def test_the_equation_by_hand_gives_the_files_output(positive):
    target = Classification((SCORE > 0).astype(int), ("y",), ("a", "b"), positive)
    model, card = fitted(target, model="linear")
    table = equation(model, card).set_index("term")
    assert list(table.index) == ["intercept", "age", "b", "site=p", "site=q", "site=r"]
    assert (table.odds_ratio == 1).sum() == 1  # the reference level
    rows = np.array([[500, np.nan, 1], [45, -0.3, np.nan], [40, 0.2, 2]])
    levels = np.where(np.isnan(rows[:, 2:]), np.nan, rows[:, 2:] == np.arange(3))
    terms = np.c_[np.ones(3), rows[:, :2], levels]
    by_hand = expit(np.where(np.isnan(terms), table.fill, terms) @ table.coefficient)
    np.testing.assert_allclose(in_onnx(model, card, rows)[:, positive], by_hand, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "target", "name"), [(1.7e9, 0, "age"), (0, 1.7e9, "'y'")], ids=["input", "output"]
)
def test_a_large_offset_is_kept_in_onnx_and_refused_in_c(column, target, name):
    shift = np.array([column, 0, 0])
    model, card = fitted(numbers(SCORE + target), X + shift)
    np.testing.assert_allclose(
        in_onnx(model, card, NEW + shift), model.predict(NEW + shift), rtol=0, atol=1e-4
    )
    with pytest.raises(InputError, match=f"too few digits for .*{name}"):
        export_panel(model, card, Destination(Path("m.h")))


def test_a_log_link_predicts_no_more_than_the_largest_value_seen():
    model = fitted(numbers(np.exp(SCORE)), family="positive")[0]
    assert model.predict(NEW).max() == np.exp(SCORE).max()


def test_a_file_that_loses_the_predictions_on_real_rows_is_refused(monkeypatch):
    model, card = fitted(numbers(SCORE), model="linear")
    off = replace(model, network=model.network.rescaled(1, SCORE.std()))
    monkeypatch.setattr(Model, "predict", lambda _, rows: off.network(off.schema.encode(rows)))
    with pytest.raises(InputError, match="no file was written"):
        export_panel(model, card, Destination(Path("m.onnx")))

"""What each release let users store still opens, and predicts the same."""

import json
import pickle
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from support import ROOT, bare_session, record, run

from kfs import Predictor, __version__


@pytest.fixture(params=sorted(ROOT.glob("models/format*")), ids=lambda path: path.name)
def folder(request, workdir):
    return request.param


def test_a_finished_run_and_its_onnx_file(folder):
    sample, expected = pd.read_csv(folder / "sample.csv"), pd.read_csv(folder / "predictions.csv")
    chances = expected.filter(like="probability").to_numpy()
    run(f"kfs-export {folder / 'run'} -o again.onnx")
    for path in (folder / "digits.onnx", "again.onnx"):
        np.testing.assert_allclose(Predictor(path).predict_proba(sample), chances, atol=1e-5)
    model = keras.saving.load_model(folder / "run/model.keras")
    panel = sample[Predictor("again.onnx").features].to_numpy()
    np.testing.assert_allclose(model(panel), chances, atol=1e-5)
    run(f"kfs-export {folder / 'run'} -k 30 -o other.onnx")
    assert list(Predictor("other.onnx").predict(sample)) == list(expected.prediction)


def test_a_half_done_run_resumes_or_says_that_it_starts_again(folder):
    shutil.copytree(folder / "half-done", "run")
    flags = "--target label --drop amount -k 2 --cv 2 -o run"
    stderr = run(f"kfs-train {folder / 'table.csv'} {flags}").stderr
    began = json.loads((folder / "half-done/run.json").read_text())["kfs's version"]
    assert ("Resuming" if began == __version__ else "starts again") in stderr
    assert "a" in record()["selected"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickled_estimators(folder):
    table = pd.read_csv(folder / "table.csv")
    stored = pickle.loads((folder / "estimators.pickle").read_bytes())
    for estimator, columns, method, expected in stored:
        np.testing.assert_allclose(getattr(estimator, method)(table[columns]), expected, atol=1e-6)
        assert repr(estimator)
    classifier, columns, _, expected = stored[0]
    classifier.export("again.onnx")
    np.testing.assert_allclose(Predictor("again.onnx").predict_proba(table), expected, atol=1e-5)
    assert classifier.fit(table[columns], table.label).score(table[columns], table.label) > 0.7


def test_a_users_keras_file_predicts_exports_and_trains_on(folder):
    table, expected = pd.read_csv(folder / "table.csv"), np.loadtxt(folder / "own-predictions.csv")
    run(f"kfs-export {folder / 'own.keras'} --feature-names a,b,d -o own.onnx")
    np.testing.assert_allclose(
        bare_session("own.onnx")[0](table)["output"][:, 0], expected, atol=1e-4
    )
    model, X = keras.saving.load_model(folder / "own.keras"), table[list("abd")].to_numpy()
    assert int(model.optimizer.iterations) == 100
    model.train_on_batch(X, table.amount.to_numpy())
    assert np.corrcoef(model(X)[:, 0], expected)[0, 1] > 0.99


@pytest.mark.parametrize("path", sorted(ROOT.glob("models/format*/named.onnx")))
def test_a_file_with_named_inputs(path):
    expected = pd.read_csv(path.with_name("named-predictions.csv")).filter(like="probability")
    table = pd.read_csv(path.with_name("table.csv"))
    np.testing.assert_allclose(Predictor(path).predict_proba(table), expected, atol=1e-5)

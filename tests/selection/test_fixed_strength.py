"""Training at a fixed strength, and the comparison of the four penalties."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import stats
from support import bare_session, noise, planted_classes, record, run, save_table, trained

from kfs._core.dataset import Dataset
from kfs._core.groups import FeatureGroups
from kfs._core.settings import Settings
from kfs._core.targets import Classification
from kfs._encoding.training_set import TrainingSet
from kfs._models import loop
from kfs._models.trainer import Trainer, initial_network
from kfs.keras import L21, Frobenius, L21m2, ProximalAdam

QUICK = "table.csv --target label --cv 2 --hidden 16 --epochs 60"


@pytest.fixture
def table(workdir):
    X, y = planted_classes()
    save_table(X, y)
    return X


def small_trainer(n_columns, widths=(5, 2), **settings):
    X, y = planted_classes(32, n_columns)
    target = Classification((y == "sick").to_numpy(int), ("y",), (0, 1))
    data, rng = Dataset(X.to_numpy(), tuple(X), target), np.random.default_rng(0)
    settings = Settings(FeatureGroups.resolve(data.names), "accuracy", **settings)
    training = TrainingSet.of(data, np.arange(32), settings)
    return Trainer(
        training, settings, np.arange(n_columns), initial_network(n_columns, widths, rng), rng
    )


@pytest.mark.parametrize("penalty", [L21m2, L21])
def test_the_loops_sgd_steps_are_those_of_keras_with_our_regularizers(penalty):
    trainer = small_trainer(8, optimizer="sgd")
    start, rows = trainer.network, trainer.rows
    model = keras.Sequential(
        [
            keras.Input((8,)),
            keras.layers.Dense(5, "relu", kernel_regularizer=penalty(0.02)),
            keras.layers.Dense(2, "softmax", kernel_regularizer=Frobenius(0.02)),
        ]
    )
    model.set_weights([start.kernels[0], start.biases[0], start.kernels[1], start.biases[1]])
    model.compile(keras.optimizers.SGD(0.1), "categorical_crossentropy")
    model.fit(rows.x, rows.y, batch_size=32, epochs=10, verbose=0)
    trainer.train(np.ones(10), [penalty(0.02), Frobenius(0.02)])
    for ours, theirs in zip(trainer.network.kernels, model.get_weights()[::2], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_loop_and_proximal_adam_zero_the_same_rows():
    trainer = small_trainer(8, (2,))
    start, rows = trainer.network, trainer.rows
    dense = keras.layers.Dense(2, "softmax", kernel_regularizer=L21m2(0.2))
    model = keras.Sequential([keras.Input((8,)), dense])
    model.set_weights([start.kernels[0], start.biases[0]])
    model.compile(ProximalAdam(0.02), "categorical_crossentropy", steps_per_execution=100)
    model.fit(tf.data.Dataset.from_tensors((rows.x, rows.y)).repeat(1000), verbose=0, shuffle=False)
    trainer.train(np.full(1000, 0.02), [L21m2(0.2), None])
    ours, theirs = trainer.network.kernels[0], model.get_weights()[0]
    assert 0 < ours.any(axis=1).sum() < 8
    np.testing.assert_array_equal(ours.any(axis=1), theirs.any(axis=1))


def test_one_trace_serves_every_width(monkeypatch):
    small_trainer(8).train(np.full(3, 0.01), [L21m2(0.01), Frobenius(0)], noise=0.1)
    monkeypatch.setattr(tf, "function", None)
    traces = loop._trace.cache_info().misses
    small_trainer(11).train(np.full(5, 0.02), [L21m2(0.1), Frobenius(0.1)], noise=0.3)
    assert loop._trace.cache_info().misses == traces


@pytest.mark.parametrize("optimizer", ["adam", "sgd --batch-size 8 --hidden 200"])
def test_the_penalty_decides_how_many_columns_stay(table, optimizer):
    result = trained(f"{QUICK} --alpha 0.06 --epochs 200 --no-shuffle --optimizer {optimizer}")
    assert {"c1", "c4", "c7"} <= set(result["selected"])
    assert result["sparse_rate"] == pytest.approx(1 - len(result["selected"]) / 12)
    assert result["sparse_rate"] > 0.3
    assert result["score"]["mean"] > 0.9


def test_a_huge_alpha_ends_and_says_what_is_left(table):
    assert "only one column is left" in run(f"kfs-train {QUICK} --alpha 1000 -o run").stderr
    assert len(record()["selected"]) == 1


def test_a_tiny_alpha_drops_nothing_and_only_an_explicit_threshold_does(table):
    assert "no row became zero" in run(f"kfs-train {QUICK} --alpha 1e-9 -o run").stderr
    assert "nothing can be dropped" in run("kfs-export run -o all.onnx").stderr
    assert len(bare_session("all.onnx")[1]["kfs.features"]) == 12
    norms = np.linalg.norm(keras.saving.load_model("run/model.keras").get_weights()[0], axis=1)
    output = run(f"kfs-export run -o cut.onnx --threshold {np.median(norms)}").stdout
    assert "dropped 6 columns, and moved the outputs" in output


def test_among_several_alphas_the_inner_folds_choose(table):
    assert trained(f"{QUICK} --alpha 0.01,100")["alpha"] == 0.01


def test_a_penalty_on_every_layer_removes_hidden_units(table):
    common = f"{QUICK} --alpha 0.02 --hidden 40,20 --epochs 150"
    first_only, every = trained(common, "first"), trained(f"{common} --penalize-hidden", "every")
    assert every["n_parameters"] < first_only["n_parameters"] / 3
    assert every["score"]["mean"] > 0.9


def test_the_comparison_and_its_tests(table, workdir):
    output = run(f"kfs-train {QUICK} --compare --alpha 0.06,5 --cv 4 -o run")
    assert "chosen on the folds that are reported" in output.stderr
    arms = record()["comparison"]
    assert list(arms) == ["none", "frobenius", "l21", "l21m2"]
    assert arms["none"]["sparse_rate"] == 0
    assert arms["l21m2"]["sparse_rate"] > 0
    assert arms["l21m2"]["sparse_accuracy"] == pytest.approx(np.mean(arms["l21m2"]["folds"]))
    assert "t" not in arms["frobenius"]
    for name in ("none", "l21", "l21m2"):
        arm = arms[name]
        plain = stats.ttest_rel(arm["folds"], arms["frobenius"]["folds"], alternative="greater")
        assert (arm["t"], arm["p"]) == pytest.approx((plain.statistic, plain.pvalue))
        corrected = plain.statistic * np.sqrt((1 / 4) / (1 / 4 + 1 / 3))
        assert arm["t_corrected"] == pytest.approx(corrected)
        assert arm["p_corrected"] == pytest.approx(stats.t.sf(corrected, 3))
    tried = {path.stem for path in workdir.glob("run/checkpoints/fold1-trial-l21m2-*")}
    assert {"fold1-trial-l21m2-0.066", "fold1-trial-l21m2-0.054"} <= tried
    assert "The penalties compared" in (workdir / "run/report.html").read_text("utf-8")


def test_a_kept_noise_column_is_the_least_important(workdir):
    X = noise(150, 8)
    save_table(X, (X.c1 + X.c4 + noise(150, 1, seed=9).c0 > 0).astype(int))
    for flags in ("--alpha 0.05", "-k 3"):
        ranked = trained(f"table.csv --target label --cv 2 --keep c7 --overwrite {flags}")[
            "selected"
        ]
        assert set(ranked[:2]) == {"c1", "c4"}

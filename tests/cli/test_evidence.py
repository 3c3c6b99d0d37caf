"""The questions that one run answers, checked from the files that it leaves."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import bare_session, noise, planted_classes, record, run, save_table, trained

from kfs import KFSClassifier


def screened(seed):
    """A fifth are cases. c1 raises the risk, c4 lowers it, and both ends of c7 raise it."""
    X = noise(500, 8, seed)
    risk = 1.5 * X.c1 - 1.5 * X.c4 + 1.5 * X.c7**2 + noise(500, 1, seed + 1).c0
    return X, np.where(risk > risk.quantile(0.8), "case", "control")


def cohort():
    X, y = screened(5)
    return X.assign(c4=10 * X.c4), y


@pytest.fixture(scope="module")
def screening(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("screening"), screened(0)
    with contextlib.chdir(folder):
        save_table(X, y, sample_id=[f"s{row}" for row in range(500)])
        save_table(*cohort(), "scaled.csv")
        output = run(
            "kfs-train table.csv --target label -k 3 --cv 3 --sensitivity 0.9 --metric recall "
            "--test scaled.csv -o run"
        )
        run("kfs-export run -o panel.onnx")
    return folder, X, y, output, record(folder / "run")


def test_held_out_predictions_give_back_the_scores(screening):
    folder, _, y, _, result = screening
    table = pd.read_csv(folder / "run/predictions.csv")
    assert list(table)[:4] == ["sample_id", "fold", "truth", "prediction"]
    assert (list(table.sample_id[:2]), list(table.truth)) == (["s0", "s1"], list(y))
    folds = [part for _, part in table.groupby("fold")]
    recalls = [metrics.recall_score(f.truth == "case", f.prediction == "case") for f in folds]
    areas = [metrics.roc_auc_score(f.truth == "case", f.probability_case) for f in folds]
    assert result["positive"] == "case"
    assert result["score"]["folds"] == pytest.approx(recalls)
    assert result["other_scores"]["roc_auc"]["folds"] == pytest.approx(areas)
    brier = metrics.brier_score_loss(table.truth == "case", table.probability_case)
    assert result["calibration"]["brier"] == pytest.approx(brier)
    ppv = metrics.precision_score(table.truth == "case", table.prediction == "case")
    assert result["scores"]["ppv"]["value"] == pytest.approx(ppv)
    right = [(f.truth == f.prediction).mean() for f in folds]
    assert result["other_scores"]["accuracy"]["folds"] == pytest.approx(right)
    assert min(point["score"]["mean"] for point in result["curve"][2:]) > 0.7


def test_every_score_has_an_interval_and_a_line_cannot_see_a_u(screening):
    *_, output, result = screening
    scores = [result["score"], result["all_features_score"], *result["other_scores"].values()]
    scores += [*result["baselines"].values(), *(point["score"] for point in result["curve"])]
    assert all(s["interval"][0] <= s["mean"] <= s["interval"][1] for s in scores)
    assert list(result["baselines"]) == ["chance", "linear", "lasso", "tuned_lasso", "forest"]
    lasso = result["baselines"]["lasso"]["other_scores"]["roc_auc"]
    lead = result["other_scores"]["roc_auc"]["mean"] - lasso["mean"]
    assert (
        0 < lasso["difference"]["interval"][0] < lasso["difference"]["mean"] == pytest.approx(lead)
    )
    assert output.stdout.startswith("The panel beats chance")
    assert len(output.stdout.splitlines()) <= 30


def test_the_cutoff_reaches_its_sensitivity_and_ships(screening):
    folder, X, y, output, result = screening
    table = pd.read_csv(folder / "run/predictions.csv")
    found = int(((table.truth == "case") & (table.prediction == "case")).sum())
    assert (result["sensitivity"]["hits"], result["sensitivity"]["of"]) == (found, 100)
    assert 82 <= found <= 98
    assert f"{found} of 100" in output.stdout
    outputs, metadata = bare_session(folder / "panel.onnx")
    called = outputs(X)["probabilities"][:, 0] >= metadata["kfs.cutoff"]
    assert metadata["kfs.cutoff"] == result["cutoff"] < 0.5
    assert list(outputs(X)["label"]) == list(np.where(called, "case", "control"))
    twin = KFSClassifier(3, sensitivity=0.9, cv=3, random_state=0).fit(X, y)
    assert twin.cutoff_ == pytest.approx(result["cutoff"], abs=0.02)
    assert np.mean(twin.predict(X) == outputs(X)["label"]) > 0.98
    run(f"kfs-export {folder / 'run'} -k 1 -o {folder / 'one.onnx'}")
    assert (
        0.8 < np.mean(bare_session(folder / "one.onnx")[0](X)["label"][y == "case"] == "case") < 1
    )


def test_directions_and_figures(screening):
    table = pd.read_csv(screening[0] / "run/features.csv", index_col="feature")
    assert table.direction.to_dict() == {"c1": "up", "c4": "down", "c7": "mixed"}
    page = (screening[0] / "run/report.html").read_text("utf-8")
    titles = ("beats chance", "Better than what", "ROC curve", "Calibration</h3>", "<h3>c7</h3>")
    assert sorted(titles, key=page.index) == list(titles)


def test_a_cohort_is_scored_and_its_scale_noticed(screening):
    folder, *_, output, result = screening
    X, y = cohort()
    shipped = bare_session(folder / "panel.onnx")[0](X)["label"]
    assert result["test_scores"]["accuracy"] == pytest.approx(np.mean(shipped == y))
    assert result["test"]["shift"]["c4"]["is_shifted"]
    assert "scaled.csv lie far outside the training range in 'c4' (" in output.stderr
    low, high = result["test_intervals"]["roc_auc"]
    assert 0.6 < low < result["test_scores"]["roc_auc"] < high


def test_a_batch_leaves_the_panel_nothing(workdir):
    rng, batch = np.random.default_rng(0), np.arange(160) % 2
    ids = [f"s{row}" for row in range(160)]
    noise(160, 12).add(2 * batch, axis=0).assign(sample=ids).to_csv("x.csv", index=False)
    label = np.where(batch ^ (rng.random(160) < 0.12), "case", "control")
    facts = {"sample": ids, "label": label, "batch": np.where(batch, "spring", "autumn")}
    pd.DataFrame(facts | {"height": rng.random(160)}).to_csv("y.csv", index=False)
    common = "kfs-train x.csv --labels y.csv --target label -k 2 --cv 2"
    assert run(f"{common} -o plain").stdout.startswith("What the panel adds to 'batch' can't")
    assert record("plain")["conclusion"] == "confounded"
    output = run(f"{common} --covariates batch -o run")
    assert "can't be told from chance" in output.stdout.splitlines()[0]
    result = record()
    assert (result["k"], len(result["selected"]), result["covariates"]) == (2, 2, ["batch"])
    assert set(result["model"]["features"]) == {*result["selected"], "batch"}
    assert result["baselines"]["covariates"]["mean"] > 0.8


def test_depth_alone_is_no_signal_under_counts(workdir):
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    means = rng.lognormal(5, 1, 30) * rng.lognormal(0, 0.3, (100, 30)) * (1 + y[:, None])
    X = pd.DataFrame(rng.poisson(means)).add_prefix("gene")
    save_table(X, np.where(y, "b", "a"))
    output = run("kfs-train table.csv --target label -k 2 --cv 2 --counts --positive a -o run")
    assert "can't be told from chance" in output.stdout.splitlines()[0]
    assert "The positive class is 'a'" in output.stdout
    run("kfs-export run -o panel.onnx")
    outputs, metadata = bare_session("panel.onnx")
    assert metadata["kfs.features"] == [
        *sorted(record()["selected"], key=list(X).index),
        "total_counts",
    ]
    shallow, deep = (outputs(Z.assign(total_counts=Z.sum(axis=1))) for Z in (X, 7 * X))
    np.testing.assert_allclose(shallow["probabilities"], deep["probabilities"], atol=1e-4)
    predicted = pd.read_csv(io.StringIO(run("kfs-predict panel.onnx table.csv").stdout))
    np.testing.assert_allclose(predicted.probability_a, deep["probabilities"][:, 0], atol=1e-4)
    twin = KFSClassifier(2, counts=True, random_state=0).fit(X, y)
    np.testing.assert_allclose(twin.predict_proba(3 * X), deep["probabilities"], atol=1e-3)
    run("kfs-train table.csv --target label -k 2 --cv 2 --counts --positive a -o run")  # a resume


def test_survival_by_subject(workdir):
    rng, X = np.random.default_rng(0), noise(400, 5)
    lifetime, follow_up = rng.exponential(np.exp(-X.c2)), rng.exponential(3, 400)
    died, years = (lifetime < follow_up) * 1, np.minimum(lifetime, follow_up)
    X.assign(died=died, years=years, family=np.arange(400) // 2).to_csv("t.csv", index=False)
    result = trained(
        "t.csv --event died --duration years --group family -k 1 --cv 2 --model linear"
    )
    ratio = pd.read_csv("run/coefficients.csv").hazard_ratio.item()
    assert f">{ratio:.4g}<" in Path("run/report.html").read_text("utf-8")
    assert 2 < result["hazard_ratio"]["interval"][0] < result["hazard_ratio"]["value"] < 6
    assert pd.read_csv("run/features.csv").direction.item() == "up"
    table = pd.read_csv("run/predictions.csv")
    first = table.filter(like="survival_").columns[0]
    truth = np.exp(-float(first.partition("_")[2]) * np.exp(X.c2))
    assert np.abs(table[first] - truth).mean() < 0.06
    assert result["scores"][first.replace("survival", "auc_at")]["value"] > 0.7
    for group in result["risk_groups"].values():
        assert group["predicted"][0] == pytest.approx(group["observed"][0], abs=0.07)
    run("kfs-export run -o panel.onnx")
    outputs, metadata = bare_session("panel.onnx")
    truth = np.exp(-np.outer(np.exp(X.c2), metadata["kfs.times"]))
    assert list(outputs(X)) == ["prediction", "survival"]
    assert np.abs(outputs(X)["survival"] - truth).mean() < 0.05


def test_an_fdr_finds_the_planted_columns_or_none(workdir):
    X, y = planted_classes(200, 10)
    common = "--target label --fdr 0.1 --cv 2 --stability 8"
    found = trained(f"{save_table(X, y)} {common}")["selected"]
    assert found == ["c1", "c4", "c7"]  # and not c3, which echoes c1 by chance
    assert pd.read_csv("run/features.csv").q_value.max() <= 0.1
    save_table(X, np.random.default_rng(0).permutation(y), "shuffled.csv")
    assert run(f"kfs-train shuffled.csv {common} -o none").stdout.startswith("No column passes")
    assert record("none")["selected"] == []
    assert "q_value" in pd.read_csv("none/features.csv")
    assert "selected no column" in run("kfs-export none", 2).stderr


def test_a_users_predictions_are_never_replaced(screening, workdir):
    Path("run").mkdir()
    Path("run/run.json").write_text(json.dumps({"kfs's version": "0"}))
    table = screening[0] / "table.csv"
    run(f"kfs-predict {screening[0] / 'panel.onnx'} {table} -o run/predictions.csv")
    line = f"kfs-train {table} --target label -o run --overwrite"
    assert "'predictions.csv', which kfs didn't write" in run(line, 2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--metric r2", "is for numbers"),
        ("--positive ill", "the classes are 'sick', 'well'"),
        ("--target c0 --drop label --positive 1", "needs two classes"),
        ("--target c0 --drop label --sensitivity 0.9", "needs two classes"),
        ("--sensitivity 90", "not in the range"),
        ("--sensitivity nan", "Give a share"),
        ("--fdr 0.1 -k 3", "Leave out -k"),
        ("--fdr 0.1 --compare", "Leave out -k"),
        ("--counts", "negative value"),
        ("--penalty none --alpha 0.1", "no strength"),
        ("--time c0 --no-shuffle", "already orders"),
        ("--scheduler tcp://127.0.0.1:1 --jobs 2", "Leave one out"),
    ],
)
def test_a_flag_that_cannot_be_used_is_refused(workdir, flags, words):
    save_table(*planted_classes(40))
    target = "" if "--target" in flags else "--target label"
    assert words in run(f"kfs-train table.csv {target} {flags}", 2).stderr

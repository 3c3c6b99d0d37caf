"""`kfs-validate` and `kfs.validate`, on models whose weights are written by hand."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from scipy.special import expit
from sklearn import metrics
from sklearn.datasets import load_digits
from support import ROOT, noise, record, run

from kfs import Predictor
from kfs._core.dataset import Dataset
from kfs._core.model import Model, Network
from kfs._core.result import Score
from kfs._core.schema import NUMERIC, Schema
from kfs._core.targets import Classification, Regression, Survival
from kfs._crossval.cards import cards_for, with_claim
from kfs._deploy.destination import Destination
from kfs._intake.cohort import Cohort
from kfs._study.validation import validate, validate_test
from kfs._study.validation_rows import scorable

pytestmark = pytest.mark.usefixtures("workdir")
CLASSES = ("ill", "well")


def cohort(n_rows=400, seed=1):
    """The log odds of illness, the amount and the log hazard all follow 2 c0 - c2."""
    rng, table = np.random.default_rng(seed + 100), noise(n_rows, 3, seed)
    score = 2 * table.c0 - table.c2
    lifetime, follow_up = rng.exponential(np.exp(-score)), rng.exponential(3, n_rows)
    return table.assign(
        label=np.where(rng.random(n_rows) < expit(score), *CLASSES),
        amount=score + rng.standard_normal(n_rows),
        event=(lifetime <= follow_up).astype(int),
        months=np.minimum(lifetime, follow_up),
        site=rng.choice(["north", "south"], n_rows),
    ), score


def dataset(table, task="classification", kind=Dataset, **facts):
    target = {
        "classification": Classification(
            (table.label == "well").to_numpy(int), ("label",), CLASSES, 0
        ),
        "regression": Regression(table[["amount"]].to_numpy(), ("amount",)),
        "survival": Survival(table[["event", "months"]].to_numpy(), ("event", "months")),
    }[task]
    return kind(table[["c0", "c1", "c2"]].to_numpy(), ("c0", "c1", "c2"), target, **facts)


def true_model(task="classification", **changes):
    """As a fitted estimator holds it."""
    schema = Schema(np.array([0, 2]), np.full(2, NUMERIC), np.zeros(2), np.ones(2), 99.0)
    kernel = np.array([[2, 0], [-1, 0]], "f4")[:, : 1 + (task == "classification")]
    model = Model(task, schema, Network((kernel,), (np.zeros(kernel.shape[1], "f4"),)))
    (card,) = cards_for(dataset(cohort(500, seed=0)[0], task), [model], {"named": True})
    return SimpleNamespace(_card=replace(card, **changes), _model=model)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    from kfs._deploy.panel_file import export_panel

    path, fitted = tmp_path_factory.mktemp("model") / "panel.onnx", true_model(cutoff=0.2)
    card = with_claim(fitted._card, Score("roc_auc", (0.87,), (0.83, 0.9)))
    export_panel(fitted._model, card, Destination(Path(path)))
    return path


def test_the_command_scores_at_the_cutoff_that_ships(exported):
    table, score = cohort()
    table.assign(id=[f"p{row}" for row in range(400)]).to_csv("new.csv", index=False)
    shown = run(f"kfs-validate {exported} new.csv -o out --by site --prevalence 0.1").stdout
    assert "beats chance" in shown and "agrees with the roc_auc 0.870" in shown
    result, is_ill, is_called = record("out"), table.label == "ill", expit(score) >= 0.2
    found, false = is_called[is_ill].mean(), is_called[~is_ill].mean()
    expected = {
        "roc_auc": metrics.roc_auc_score(is_ill, score),
        "accuracy": metrics.accuracy_score(is_ill, is_called),
        "balanced_accuracy": metrics.balanced_accuracy_score(is_ill, is_called),
        "sensitivity": found,
        "ppv": found / (found + 9 * false),
        "brier": metrics.brier_score_loss(is_ill, expit(score)),
    }
    for name, value in expected.items():
        low, high = result["scores"][name]["interval"]
        assert low < value < high and result["scores"][name]["value"] == pytest.approx(value)
    north = table.site == "north"
    by_site = result["by"]["site"]["north"]["scores"]["roc_auc"]["value"]
    assert by_site == pytest.approx(metrics.roc_auc_score(is_ill[north], score[north]))
    written = pd.read_csv("out/predictions.csv")
    assert list(written) == ["id", "truth", "prediction", "probability_ill", "probability_well"]
    assert written.id[3] == "p3" and ((written.prediction == "ill") == is_called).all()
    assert "Decision curve" in Path("out/report.html").read_text("utf-8")
    in_python = validate(Predictor(exported), table, table.label, by="site", prevalence=0.1)
    assert in_python.to_dict()["by"] == result["by"]
    assert in_python.scores.loc["ppv", "value"] == result["scores"]["ppv"]["value"]


@pytest.mark.parametrize("flags", ["--group patient", ""])
def test_repeated_visits_add_no_certainty(exported, flags):
    table = cohort(80)[0]
    once = validate(exported, table, "label").scores.loc["roc_auc"]
    visits = table.assign(patient=[f"P{row}" for row in range(80)]).loc[np.arange(480) % 80]
    visits.assign(c0=visits.c0 + np.linspace(0, 1e-3, 480)).to_csv("new.csv", index=False)
    run(f"kfs-validate {exported} new.csv -o out {flags}")
    assert record("out")["n_subjects"] == 80
    assert record("out")["scores"]["roc_auc"]["interval"] == pytest.approx([*once[1:]], abs=0.005)


@pytest.mark.parametrize(
    ("change", "flags", "words"),
    [
        (lambda table: table.drop(columns="c2"), "", "'c2'"),
        (lambda table: table.assign(c2=np.nan), "", "'c2'"),
        (lambda table: table.drop(columns="label"), "--target label", "'label'"),
        (lambda table: table.replace("ill", "sick"), "", "'sick'"),
        (lambda table: table[table.label == "ill"], "", "only one class"),
        (lambda table: table, "--by amount", "different values"),
        (lambda table: table, "--prevalence 2", "0.02 for 2%"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_folder(exported, change, flags, words):
    change(cohort(100)[0]).to_csv("new.csv", index=False)
    assert words in run(f"kfs-validate {exported} new.csv -o out {flags}", 2).stderr
    assert not Path("out").exists()


def test_only_an_unchanged_validation_is_replaced(exported):
    cohort(40)[0].to_csv("new.csv", index=False)
    line = f"kfs-validate {exported} new.csv -o"
    run(f"{line} out")
    run(f"{line} out")
    with Path("out/predictions.csv").open("a") as file:
        file.write("mine")
    assert "changed after kfs wrote it" in run(f"{line} out", 2).stderr
    shutil.copytree(ROOT / "models/format3/run", "run")
    assert "training run" in run(f"{line} run", 2).stderr


def test_every_released_format_is_scored_without_tensorflow():
    digits = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})[:200]
    digits.to_csv("digits.csv", index=False)
    folders = sorted(ROOT.glob("models/format*"))
    code = f"""
import sys
from kfs._cli.validate import main
for number, folder in enumerate({list(map(str, folders))}):
    main([folder + "/run", "digits.csv", "-o", str(number)], standalone_mode=False)
assert not {{"tensorflow", "keras"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    for number, folder in enumerate(folders):
        chances = pd.read_csv(f"{number}/predictions.csv").filter(like="probability")
        expected = Predictor(folder / "digits.onnx").predict_proba(digits)
        np.testing.assert_allclose(chances, expected, atol=1e-5)


def test_numbers_and_survival():
    table, score = cohort()
    table.loc[0, "amount"] = np.nan
    numbers = validate(true_model("regression"), table, table.amount)
    assert numbers.to_dict()["n_samples"] == 399
    for name, metric in (("r2", metrics.r2_score), ("mae", metrics.mean_absolute_error)):
        assert numbers.scores.value[name] == pytest.approx(metric(table.amount[1:], score[1:]))
    times = validate(true_model("survival"), table, table[["event", "months"]])
    expected = concordance_index(table.months, -score, table.event)
    assert times.scores.value["concordance"] == pytest.approx(expected)
    assert times.scores.value.filter(like="auc_at").min() > 0.85
    for group in times.to_dict()["risk_groups"].values():
        assert group["predicted"][0] == pytest.approx(group["observed"][0], abs=0.07)
    times.save("out")
    assert record("out") == json.loads(json.dumps(times.to_dict()))


def test_a_shifted_input_and_a_missed_claim_are_named():
    table, model = (
        cohort()[0],
        true_model(score={"metric": "roc_auc", "value": 0.99, "interval": None}),
    )
    found = validate(model, table.assign(c2=table.c2 + 0.8), table.label)
    shift = found.to_dict()["shift"]
    assert shift["c2"]["standardised_difference"] == pytest.approx(0.8, abs=0.2)
    assert [name for name in shift if shift[name]["is_shifted"]] == ["c2"]
    assert "falls short" in found.verdict[1] and "too low" in found.verdict[3]
    shuffled = validate(model, table, np.random.default_rng(0).permutation(table.label))
    assert shuffled.to_dict()["conclusion"] == "no signal"


def test_the_training_table_is_recognised():
    table = cohort(500, seed=0)[0][::-1]
    assert "trained on" in validate(true_model(), table, "label").verdict[1]


def test_users_text_stays_text_in_the_report():
    table = cohort(60)[0].replace("north", "<script>")
    assert "<script" not in validate(true_model(), table, "label", by="site")._repr_html_()


def test_a_test_cohort_loses_the_rows_that_were_trained_on_or_never_measured():
    (training, _), (new, score) = cohort(500, seed=0), cohort(100)
    unmeasured = new[:5].assign(c0=np.nan, c2=np.nan)
    mixed = dataset(pd.concat([training[:30], new, unmeasured]), kind=Cohort, source="t", absent=())
    fitted = true_model(needs_one_of=["c0", "c2"])
    found, _ = validate_test(fitted._card, fitted._model, scorable(mixed, dataset(training)), "f1")
    repeated, empty = found.warnings
    assert repeated.startswith("30 of the 135 rows") and empty.startswith("5 of the 105 rows")
    assert found.scores["f1"].value == pytest.approx(
        metrics.f1_score(new.label == "ill", score > 0)
    )

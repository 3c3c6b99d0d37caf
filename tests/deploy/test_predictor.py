"""`Predictor` and `kfs-predict`, on small graphs whose outputs are easy to work out."""

import csv
import io
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from scipy import sparse

from kfs import Predictor
from kfs._cli.predict import main
from kfs._core.card import ModelCard
from kfs._intake.formats import parquet
from kfs._intake.load import load_dataset
from kfs._intake.options import ReadOptions
from kfs._intake.tables import grid

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def save_model(
    path, task="regression", kind=FLOAT, weights=((1,), (10,)), ending="Identity", **card
):
    """A linear model of the inputs `b` and `a`: by default b + 10 a."""
    card = {"features": ["b", "a"], "positions": [2, 0], "n_columns": 3, "task": task} | card
    node = helper.make_node
    constants = {"weights": np.array(weights, helper.tensor_dtype_to_np_dtype(kind))}
    output = "prediction" if task else "output"
    nodes, outputs = [node("MatMul", ["features", "weights"], ["scores"])], {output: kind}
    if task == "classification":
        constants["classes"] = np.array(card["classes"])
        nodes += [
            node("Softmax", ["scores"], ["probabilities"]),
            node("ArgMax", ["scores"], ["best"], axis=1, keepdims=0),
            node("Gather", ["classes", "best"], ["label"]),
        ]
        label_type = TensorProto.STRING if isinstance(card["classes"][0], str) else INT64
        outputs = {"label": label_type, "probabilities": kind}
    elif task == "multilabel":
        nodes += [
            node("Sigmoid", ["scores"], ["probabilities"]),
            node("Round", ["probabilities"], ["rounded"]),
            node("Cast", ["rounded"], ["label"], to=INT64),
        ]
        outputs = {"label": INT64, "probabilities": kind}
    else:
        nodes.append(node(ending, ["scores"], [output]))
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info("features", kind, ["batch", len(weights)])],
        [helper.make_tensor_value_info(name, type_, None) for name, type_ in outputs.items()],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 15)], ir_version=8)
    helper.set_model_props(model, ModelCard(**card).to_metadata())
    path.write_bytes(model.SerializeToString())
    return path


@pytest.fixture
def model(tmp_path):
    return lambda **details: save_model(tmp_path / "model.onnx", **details)


@pytest.fixture
def run(tmp_path):
    def run(model, data, *flags):
        if isinstance(data, str):
            (tmp_path / "new.csv").write_text(data, encoding="utf-8")
            data = tmp_path / "new.csv"
        return CliRunner().invoke(
            main, list(map(str, [model, data, *flags])), catch_exceptions=False
        )

    return run


FULL = np.array([[1, 99, 2], [3, 99, 4]])
FRAME = pd.DataFrame({"a": [1, 3], "junk": ["x", "n.d."], "b": [2, 4]})


@pytest.mark.parametrize(
    "rows",
    [
        FRAME,
        FRAME.to_dict("records"),
        FRAME.to_numpy(),
        pl.from_pandas(FRAME),
        pa.table(FRAME),
        pa.record_batch(FRAME),
        {"b": [2, 4], "a": ["1", "3"], "other": [1]},
        FULL,
        pd.DataFrame(FULL),
        sparse.coo_matrix(FULL),
        [[2, 1], [4, 3]],
    ],
)
def test_rows_are_matched_by_name_or_by_position(model, rows):
    assert Predictor(model()).predict(rows).tolist() == [12, 34]


def test_names_in_another_case_match_and_it_is_said(model, run):
    with pytest.warns(UserWarning, match="'B', 'A'"):
        assert Predictor(model()).predict(FRAME.rename(columns=str.upper)).tolist() == [12, 34]
    result = run(model(), "A,b\n1,2\n3,4\n")
    assert result.stdout == "prediction\n12.0\n34.0\n"
    assert "'A'" in result.stderr


def test_integer_labels_are_names_unless_they_count_from_zero(model):
    frame = pd.DataFrame(FULL[:, ::-1], columns=pd.RangeIndex(404, 398, -2))
    for features in (["404", "400"], ["x404", "x400"]):  # the second as format 1 wrote them
        assert Predictor(model(features=features)).predict(frame).tolist() == [12, 34]
        assert Predictor(model(features=features)).predict(frame.iloc[0]).tolist() == [12]


def test_text_in_a_frame_is_read_as_training_read_it(model):
    predictor = Predictor(model(reader={"flags": {"decimal": ","}, "units": {"b": "mg"}}))
    assert predictor.predict({"a": "1.234", "b": "2,5 mg"}).tolist() == [12342.5]
    assert predictor.predict({"a": 1.125, "b": "2.5 mg"}).tolist() == [13.75]
    with pytest.raises(ValueError, match="was in mg"):
        predictor.predict({"a": 1, "b": "2 g"})


def test_a_pickled_predictor_carries_its_model_and_turns_telemetry_off(model, monkeypatch):
    stored = pickle.dumps(Predictor(path := model()))
    path.unlink()
    calls = []
    monkeypatch.setattr("onnxruntime.disable_telemetry_events", lambda: calls.append(1))
    assert pickle.loads(stored).predict(FULL).tolist() == [12, 34] and calls


def test_one_row_and_no_rows(model):
    predictor = Predictor(str(model()))
    assert predictor.predict({"a": 1, "b": 2}).tolist() == [12]
    assert predictor.predict(FRAME.iloc[1]).tolist() == [34]
    assert predictor.predict(FRAME[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"z": [1]}, "lack 2 of the 2.*'b', 'a'"),
        (np.ones((1, 4)), "2 columns or all 3.*got 4"),
        ([1, 2], "one row"),
        ({"a": [1], "b": ["n.d."]}, "Row 0, column 'b'"),
        ([[1, 1], [1e300, 1]], "Row 1, column 'b'.*float32"),
    ],
)
def test_bad_rows_are_a_value_error(model, rows, message):
    with pytest.raises(ValueError, match=message):
        Predictor(model()).predict(rows)


@pytest.mark.parametrize("classes", [["007", "猫"], [-1, 1]])
def test_classes_come_back_as_typed(model, classes):
    predictor = Predictor(model(task="classification", weights=np.eye(2), classes=classes))
    assert (predictor.features, predictor.classes) == (["b", "a"], classes)
    assert predictor.predict([[2, 1], [0, 1]]).tolist() == classes
    assert_allclose(predictor.predict_proba([[np.log(3), 0]]), [[0.75, 0.25]], rtol=1e-6)


def test_outputs_that_a_later_kfs_may_add_are_ignored(model):
    path = model()
    graph = onnx.load(path)
    graph.graph.node.append(helper.make_node("ReduceSum", ["scores"], ["total"], keepdims=0))
    graph.graph.output.insert(0, helper.make_tensor_value_info("total", FLOAT, None))
    onnx.save(graph, path)
    assert Predictor(path).predict(FULL).tolist() == [12, 34]


def test_regression_has_no_probabilities(model):
    with pytest.raises(ValueError, match="no probabilities"):
        Predictor(model()).predict_proba(FULL)


def test_a_float64_model_keeps_its_precision(model):
    assert Predictor(model(kind=TensorProto.DOUBLE)).predict([[1.7e9 + 1, 0]])[0] == 1.7e9 + 1


def test_categories_are_coded_and_an_unseen_level_is_a_gap(model, run):
    path = model(categories={"a": ["east", "north"]})
    with pytest.warns(UserWarning, match="'west'"):
        predicted = Predictor(path).predict({"a": ["north", "east", "west"], "b": [1, 1, 1]})
    assert_array_equal(predicted, [11, 1, np.nan])
    result = run(path, "a,b\nNorth,1\nwest,1\n")
    assert result.stdout == "prediction\n11.0\nnan\n" and "'west'" in result.stderr


def test_a_users_own_model_predicts_classes_and_refuses_gaps(model):
    sigmoid = Predictor(model(task=None, ending="Sigmoid", classes=["no", "yes"]))
    assert sigmoid.predict([[-1, 0], [1, 0]]).tolist() == ["no", "yes"]
    assert_allclose(sigmoid.predict_proba([[np.log(3), 0]]), [[0.25, 0.75]], rtol=1e-5)
    logits = Predictor(model(task=None, classes=[5, 7], weights=np.eye(2)))
    assert logits.predict([[0.25, 0.75]]).tolist() == [7]
    with pytest.raises(ValueError, match="no probabilities"):
        logits.predict_proba([[0.25, 0.75]])
    with pytest.raises(ValueError, match=r"column 'a'.*can't fill gaps"):
        logits.predict([[1, np.nan]])


def test_a_broken_or_foreign_model_is_refused(model, tmp_path, run):
    content = model().read_bytes()
    for broken, message in [
        (content[:60], "can't be read"),
        (content.replace(b"kfs.format", b"abc.format"), "no kfs metadata"),
        (content.replace(b"[2, 0]", b"[9, 0]"), "doesn't match"),
        (content.replace(b"[2, 0]", b"[2, 0!"), "doesn't match"),
    ]:
        (tmp_path / "broken.onnx").write_bytes(broken)
        with pytest.raises(ValueError, match=message):
            Predictor(tmp_path / "broken.onnx")
    assert run(tmp_path / "absent.onnx", "a,b\n1,2\n").exit_code == 2


def test_the_command_writes_ids_predictions_and_probabilities(model, run, tmp_path):
    path = model(task="classification", weights=np.eye(2), classes=["=1+1", "-1"])
    result = run(path, "junk,a,Sample ID,b\ninf,0,007,0\nn.d.,200,@x,0\n", "-o", tmp_path / "o.csv")
    assert (result.exit_code, result.stdout) == (0, "")
    assert (tmp_path / "o.csv").read_text().splitlines() == [
        "Sample ID,prediction,probability_=1+1,probability_-1",
        "007,'=1+1,0.5,0.5",
        "'@x,-1,0.0,1.0",
    ]


def test_several_targets_get_a_column_each(model, run):
    details = {"weights": np.eye(2), "targets": ["u", "v"]}
    assert run(model(**details), "a,b\n1,2\n").stdout == "prediction_u,prediction_v\n2.0,1.0\n"
    assert run(model(task="multilabel", **details), "a,b\n-200,200\n").stdout == (
        "prediction_u,prediction_v,probability_u,probability_v\n1,0,1.0,0.0\n"
    )


def predictions(result):
    assert result.exit_code == 0, result.stderr
    return [float(row["prediction"]) for row in csv.DictReader(io.StringIO(result.stdout))]


def test_the_command_reads_every_format(model, run, tmp_path):
    FRAME.to_excel(tmp_path / "a.xlsx", index=False)
    FRAME.to_parquet(tmp_path / "a.parquet")
    np.save(tmp_path / "a.npy", FULL)
    sparse.save_npz(tmp_path / "a.npz", sparse.csr_array(FULL))
    (tmp_path / "a.svm").write_text("0 1:1 3:2\n0 1:3 3:4\n")
    for path in tmp_path.glob("a.*"):
        assert predictions(run(model(), path)) == [12, 34]
    result = run(model(), "gene,S1,S2\nb,2,4\nc,n.d.,1\na,1,3\n", "--transpose")
    assert result.stdout == "id,prediction\nS1,12.0\nS2,34.0\n"


def trained_on(path, text, model, **options):
    path.write_text(text)
    loaded = load_dataset(path, ReadOptions(**options))
    names = loaded.dataset.names
    return model(features=[names[2], names[0]], reader=loaded.reader)


@pytest.mark.parametrize("row", ["7,1,99,2", "1,99,2", "2,1"])
def test_a_file_without_a_header_is_read_like_the_training_one(model, run, tmp_path, row):
    path = trained_on(tmp_path / "t.csv", "0,1,5,2\n1,4,5,7\n", model, target=("x0",))
    assert predictions(run(path, row)) == [12]
    assert "needs 2 or 3 or 4" in run(path, "1,2,3,4,5").stderr


def test_other_formats_follow_a_training_file_whose_target_came_first(model, run, tmp_path):
    path = trained_on(tmp_path / "t.csv", "0,1,5,2\n1,4,5,7\n", model, target=("x0",))
    assert predictions(run(path, "0 1:1 3:2\n")) == [12]
    assert predictions(run(path, "0,1,2,3\n7,1,99,2\n8,1,99,2\n")) == [12, 12]


def test_libsvm_keeps_the_base_and_width_of_training(model, run, tmp_path):
    path = trained_on(tmp_path / "t.svm", "0 0:1 2:1\n1 1:1\n", model)
    assert predictions(run(path, "0 1:5\n0 1:5 2:3\n")) == [0, 3]
    assert predictions(run(path, "0 1:5\n")) == [0]


def test_repeated_names_and_gap_words_follow_training(model, run, tmp_path):
    text = "a,z,a,y\n1,2,3,u\n4,5,-9,v\n"
    path = trained_on(tmp_path / "t.csv", text, model, target=("y",), na=("-9",))
    assert_array_equal(predictions(run(path, "a,a\n1,2\n1,-9\n")), [12, np.nan])


@pytest.mark.parametrize("empty", [0, 1, 2])
@pytest.mark.parametrize("header", [True, False])
def test_a_row_of_gaps_gets_its_prediction(model, run, tmp_path, header, empty):
    values = np.insert(FULL + 0.5, empty, np.nan, axis=0)
    text = pd.DataFrame(values, columns=list("azb")).to_csv(index=False, header=header)
    assert_array_equal(predictions(run(model(), text)), np.insert([17.5, 39.5], empty, np.nan))


def test_empty_lines_are_rows_only_in_a_lone_column_and_ids_make_them_needless(model, run):
    assert predictions(run(model(), "a,b\n1,2\n\n3,4\n\n")) == [12, 34]
    assert predictions(run(model(), "a,b\n1,2\n3,4\n,\nSource: the lab,\n")) == [12, 34]
    result = run(model(), "id,a,b\nS1,1,2\n,,\nS2,,\n")
    assert result.stdout == "id,prediction\nS1,12.0\nS2,nan\n" and "line 3" in result.stderr
    lone = model(features=["a"], positions=[0], weights=[[1]])
    assert_array_equal(predictions(run(lone, 'a\n1\n\n""\n3\n\n')), [1, np.nan, np.nan, 3])


LABELS = "y\nu\nv\nu\n"
# A training file that is misread without its flag, the flag, and the b + 10 a of its rows.
FLAGGED = [
    ("a;z;b\n1.234;0;1\n2;1;3\n1;1;2.000\n", {"decimal": ","}, [12341, 23, 2010]),
    ("a\tz\tb\tv\n1.234\t0\t1\tx\n2\t1\t3\t1.5\n1\t1\t1\tx\n", {"decimal": ","}, [12341, 23, 11]),
    ('a,z,b\n"1,234",0,1\n2,1,3\n1,1,1\n', {"decimal": "."}, [12341, 23, 11]),
    ("a:z:b\n1:0:2\n3:1:4\n1:1:1\n", {"sep": ":"}, [12, 34, 11]),
    ("gene,S1,S2,S3\na,1,3,1\nz,0,1,1\nb,2,4,1\n", {"transpose": True}, [12, 34, 11]),
    ("1,3,1\n0,1,1\n2,4,1\n", {"transpose": True}, [12, 34, 11]),
    ("1,0,2,p\n3,1,4,q\n1,1,1,q\n", {"header": False}, [12, 34, 11]),
    ("ś,z,ł\n1,0,2\n3,1,4\n1,1,1\n", {"encoding": "cp1250"}, [12, 34, 11]),
    ("Ã©,z,b\n1,0,2\n3,1,4\n1,1,1\n", {"encoding": "cp1252"}, [12, 34, 11]),
    ("a,z,b\n1 mg,0,$2\n3 mg,1,$4\n1 mg,1,$1\n", {}, [12, 34, 11]),
]


@pytest.mark.parametrize(("text", "flags", "expected"), FLAGGED)
def test_prediction_reads_as_training_did(model, run, tmp_path, text, flags, expected):
    (path := tmp_path / "t.txt").write_text(text, flags.get("encoding"))
    (labels := tmp_path / "y.csv").write_text(LABELS)
    loaded = load_dataset(path, ReadOptions(labels=labels, **flags))
    a, _, b, *_ = loaded.dataset.names
    trained = model(features=[b, a], n_columns=len(loaded.dataset.names), reader=loaded.reader)
    assert predictions(run(trained, path)) == expected
    if a != "Ã©":  # which as UTF-8 can't be told from a file like training's
        assert predictions(run(trained, f"{a},{b}\n1.5,2\n")) == [17]  # a plain file still reads


def test_a_detected_decimal_mark_settles_a_later_file_like_it(model, run, tmp_path):
    path = trained_on(tmp_path / "t.csv", "a;z;b;y\n1,5;2;3;u\n4;5;6;v\n", model, target=("y",))
    assert predictions(run(path, "a;b\n1,250;1.000\n")) == [1012.5]
    assert predictions(run(path, "a,b\n1.250,1.000\n")) == [13.5]


def test_prediction_takes_the_sheet_of_training_where_there_is_one(model, run, tmp_path):
    frame = pd.DataFrame({"a": [1, 3], "z": [0, 1], "b": [2, 4], "y": ["u", "v"]})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        frame.assign(b=0).to_excel(book, sheet_name="Raw", index=False)
        frame.to_excel(book, sheet_name="Clean", index=False)
    frame.to_excel(tmp_path / "b.xlsx", index=False)
    reader = load_dataset(tmp_path / "a.xlsx", ReadOptions(target=("y",), sheet="Clean")).reader
    for name in ("a.xlsx", "b.xlsx"):
        assert predictions(run(model(reader=reader), tmp_path / name)) == [12, 34]


def test_a_header_of_numbers_is_never_a_row(model, run):
    unnamed, text = model(features=["x2", "x0"]), "0,2\n1.0,2.0\n3.0,4.0\n"
    assert predictions(run(unnamed, text)) == [12, 34]
    assert "--header" in run(unnamed, text.replace(".0", "")).stderr
    # Format 1 put an x before the integer labels of a DataFrame.
    text = "400,402,404\n1.0,0.5,2.0\n3.0,0.5,4.0\n"
    assert predictions(run(model(features=["x404", "x400"]), text)) == [12, 34]
    assert predictions(run(model(features=["404.0", "400.0"]), text)) == [12, 34]
    assert "lacks" in run(model(features=["x2", "x1"], positions=[2, 1]), "1,2,3\n1.5,2,3\n").stderr


def test_long_files_go_through_in_blocks(model, run, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_CELLS", 100)
    monkeypatch.setattr(parquet, "BLOCK_VALUES", 100)
    frame = pd.DataFrame({"b": range(700), "name": [f"n{row}" for row in range(700)], "a": 1})
    frame.to_parquet(tmp_path / "a.parquet")
    expected = "name,prediction\n" + "".join(f"n{row},{row + 10}.0\n" for row in range(700))
    assert run(model(), frame.to_csv(index=False)).stdout == expected
    assert run(model(), tmp_path / "a.parquet").stdout == expected


def test_a_failure_leaves_the_earlier_output_alone(model, run, tmp_path, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_CELLS", 4)
    output = tmp_path / "out" / "o.csv"
    output.parent.mkdir()
    output.write_text("prediction\n1.0\n")
    result = run(model(), "a,b\n" + "1,2\n" * 9 + "1,<5\n", "-o", output, "--overwrite")
    assert result.exit_code == 2 and "line 11, column 'b'" in result.stderr
    assert [path.read_text() for path in output.parent.iterdir()] == ["prediction\n1.0\n"]


def test_mistakes_in_the_arguments_exit_with_2(model, run, tmp_path):
    for flags, message in [
        (("-o", tmp_path / "new.csv"), "would be overwritten"),
        (("-o", tmp_path / "model.onnx"), "would be overwritten"),
        (("-o", tmp_path / "absent" / "o.csv"), "no folder"),
        (("--id", "key"), "no column 'key'"),
    ]:
        result = run(model(), "a,b\n1,2\n", *flags)
        assert result.exit_code == 2 and message in result.stderr
    assert "lacks 1 of the 2 columns needed: 'b'" in run(model(), "a,c\n1,2\n").stderr


def test_predicting_imports_neither_tensorflow_nor_scikit_learn(model, tmp_path):
    FRAME.to_csv(tmp_path / "new.csv", index=False)
    script = (
        "import sys; from kfs._cli.predict import main; main(standalone_mode=False);"
        "print({'tensorflow', 'keras', 'sklearn'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, model(), tmp_path / "new.csv"]
    assert subprocess.check_output(command, text=True) == "prediction\n12.0\n34.0\nset()\n"


COVARIATE = {"categories": {"b": ["F", "M"]}, "reader": {"covariates": ["b"], "n_features": 2}}


def test_covariates_come_from_the_data_a_labels_file_or_an_array(model, run, tmp_path):
    path, labels = model(**COVARIATE), tmp_path / "labels.csv"
    assert predictions(run(path, "a,b\n1,M\n3,F\n")) == [11, 30]
    assert "--labels" in run(path, "id,a\nS1,1\nS2,3\n").stderr
    labels.write_text("id,b\nS2,F\nS9,F\nS1,M\n")
    result = run(path, "id,a\nS1,1\nS3,5\nS2,3\n", "--labels", labels)
    assert result.stdout == "id,prediction\nS1,11.0\nS3,nan\nS2,30.0\n" and "'S3'" in result.stderr
    assert "overwritten" in run(path, "id,a\nS1,1\n", "--labels", labels, "-o", labels).stderr

    labels.write_text("b\nM\nF\n")
    sparse.save_npz(tmp_path / "X.npz", sparse.csr_array(FULL[:, :2]))
    assert predictions(run(path, tmp_path / "X.npz", "--labels", labels)) == [11, 30]
    np.savez(tmp_path / "both.npz", X=FULL[:, :2], b=["M", "F"])
    assert predictions(run(path, tmp_path / "both.npz")) == [11, 30]
    assert "Leave out --labels" in run(model(), "a,b\n1,2\n3,4\n", "--labels", labels).stderr


@pytest.fixture
def counts(model):
    """b + 1000 times the total of a, z and b. The fourth column is no count."""
    card = {"features": ["b", "total_counts"], "positions": [2, 4], "n_columns": 4}
    return model(weights=[[1], [1000]], counts={"a": 0, "z": 1, "b": 2}, **card)


COUNTS = pd.DataFrame({"a": [1, 0], "z": [2, np.nan], "b": [3, 4], "age": [50, 60]})
PANEL = pd.DataFrame({"b": [3, 4], "total_counts": [6, 4]})


@pytest.mark.parametrize("frame", [COUNTS, PANEL], ids=["summed", "given"])
def test_a_total_is_given_or_summed(counts, run, frame):
    array = frame.to_numpy()
    for rows in (frame, frame.to_dict("list"), array, sparse.csr_array(array)):
        assert Predictor(counts).predict(rows).tolist() == [6003, 4004]
    for header in (True, False):
        assert predictions(run(counts, frame.to_csv(index=False, header=header))) == [6003, 4004]


def test_a_total_from_elsewhere_serves_only_where_columns_are_missing(counts, run, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("total_counts\n9\n")
    assert predictions(run(counts, "a,b\n1,3\n", "--labels", labels)) == [9003]
    assert "'total_counts', or give all 3" in run(counts, "a,b\n1,3\n").stderr
    with pytest.raises(ValueError, match=r"'total_counts', or give all 3.*'z'"):
        Predictor(counts).predict(COUNTS.drop(columns="z"))
    with pytest.raises(ValueError, match="raw counts"):
        Predictor(counts).predict(-PANEL)


def test_rows_on_another_scale_get_a_warning(model, run, recwarn):
    path = model(ranges={"a": [0, 5], "b": [0, 5]})
    Predictor(path).predict(FULL)
    assert not recwarn and run(path, "a,b\n1,2\n").stderr == ""
    with pytest.warns(UserWarning, match="training range in 'a' "):
        Predictor(path).predict(FRAME.assign(a=1000))
    assert "new.csv lie far outside" in run(path, "a,b\n1000,2\n").stderr


def test_survival_at_given_times(model, run):
    path = model(task="survival", times=[1, 2], baseline_hazard=np.log([2, 4]).tolist())
    expected = np.array([[1, 0.5, 0.25], [1, 0.25, 0.0625]])
    assert_allclose(
        Predictor(path).predict_survival([[0, 0], [np.log(2), 0]], [0, 1.5, 9]), expected
    )
    table = pd.read_csv(io.StringIO(run(path, "a,b\n0,0\n").stdout))
    assert table[["prediction", "survival_1", "survival_2"]].values.tolist() == [[0, 0.5, 0.25]]
    with pytest.raises(ValueError, match="not a survival model"):
        Predictor(model()).predict_survival(FULL, [1])


def test_a_label_that_is_an_index_is_named_and_a_cut_off_is_told(model, run):
    path = model(task="classification", weights=np.eye(2), classes=[0, 1])
    graph = onnx.load(path)
    details = {"classes": ["ill", "well"], "label_index": True, "positive": 0, "cutoff": 0.5}
    card = ModelCard(["b", "a"], [2, 0], 3, "classification", **details)
    helper.set_model_props(graph, card.to_metadata())
    onnx.save(graph, path)
    assert Predictor(path).predict([[2, 1], [0, 1]]).tolist() == ["ill", "well"]
    assert "'ill' from a probability of 0.5" in run(path, "a,b\n1,2\n").stderr


def own_model(path, text, **card):
    header = '<ir_version: 8, opset_import: ["" : 15]>'
    graph = onnx.parser.parse_model(f"{header} own {text}")
    helper.set_model_props(graph, ModelCard(**card).to_metadata())
    onnx.save(graph, path)
    return path


def test_sequences_keep_their_shape(tmp_path, run):
    text = """(float[batch, steps, 2] features) => (float[batch, 2] output) {
        mean = ReduceMean <axes = [1], keepdims = 0> (features)
        output = Softmax(mean) }"""
    card = {"features": ["x0", "x2"], "positions": [0, 2], "n_columns": 3, "classes": ["u", "v"]}
    path = own_model(tmp_path / "m.onnx", text, **card)
    X = np.random.default_rng(0).normal(size=(5, 4, 3))
    odds = np.exp(X[..., [0, 2]].mean(axis=1))
    expected = odds / odds.sum(axis=1, keepdims=True)
    for rows in (X, X[..., [0, 2]]):
        assert_allclose(Predictor(path).predict_proba(rows), expected, rtol=1e-5)
    np.savez(tmp_path / "X.npz", X=X, y=np.arange(5))
    table = pd.read_csv(io.StringIO(run(path, tmp_path / "X.npz").stdout))
    assert_allclose(table[["probability_u", "probability_v"]], expected, rtol=1e-5)
    assert ".npy or .npz" in run(path, "x0,x2\n1,2\n").stderr
    assert "--transpose" in run(path, tmp_path / "X.npz", "--transpose").stderr
    with pytest.raises(ValueError, match=r"\(rows, any, 2 or 3\).*\(5, 3, 4\)"):
        Predictor(path).predict(X.swapaxes(1, 2))


def test_named_inputs_and_several_outputs(tmp_path, run):
    text = """(int64[batch, 1] n, string[batch] city, float[batch] x)
        => (int64[batch, 2] pair, string[batch] same, float[batch] minus) {
        pair = Concat <axis = 1> (n, n)
        same = Identity(city)
        minus = Neg(x) }"""
    card = {"features": ["n", "city", "x"], "positions": [0, 1, 3], "n_columns": 4}
    path = own_model(tmp_path / "m.onnx", text, **card)
    frame = pd.DataFrame({"x": [0.5, 2], "junk": "?", "city": ["007", "Oslo"], "n": [3, 4]})
    for rows in (frame, frame.to_dict("list"), frame.to_dict("records")):
        found = {name: values.tolist() for name, values in Predictor(path).predict(rows).items()}
        assert found == {"pair": [[3, 3], [4, 4]], "same": ["007", "Oslo"], "minus": [-0.5, -2]}
    assert_array_equal(Predictor(path).predict(frame[:0])["pair"], np.empty((0, 2)))
    assert run(path, frame.to_csv(index=False)).stdout.splitlines() == [
        "prediction_pair_0,prediction_pair_1,prediction_same,prediction_minus",
        "3,3,007,-0.5",
        "4,4,Oslo,-2.0",
    ]
    for rows, message in [
        (frame.assign(n=[3, 4.5]), r"Row 1, column 'n': 4\.5 can't be read as int64"),
        (frame.assign(x=np.nan), "can't fill gaps"),
        (frame.drop(columns="city"), "lack 1 of the inputs: 'city'"),
        ({"n": [1], "city": ["a"], "x": [1, 2]}, "same number of rows"),
        (frame.to_numpy(), "named inputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            Predictor(path).predict(rows)


def test_only_unchanged_predictions_are_replaced(model, run, tmp_path):
    output, path = tmp_path / "o.csv", model()
    for rows in ("id,a,b\nx,1,2\n", "id,a,b\nx,3,4\n"):
        assert run(path, rows, "-o", output).exit_code == 0
    assert output.read_text() == "id,prediction\nx,34.0\n"
    for mine in ("id,prediction,notes\nx,34.0,ask\n", "id,fold,truth,prediction\nx,1,2,3\n", "a\n"):
        output.write_text(mine)
        assert run(path, "a,b\n1,2\n", "-o", output).exit_code == 2
        assert output.read_text() == mine
        output.unlink()


def test_a_carriage_return_does_not_start_a_row(model, run):
    rows = pd.DataFrame({"id": ["x\r=1+1", "\r=2+2"], "a": 1, "b": 2})
    written = run(model(), rows.to_csv(index=False, quoting=csv.QUOTE_ALL)).stdout_bytes.decode()
    cells = [row[0] for row in csv.reader(io.StringIO(written, newline=""))]
    assert len(cells) == 3 and not any(cell.lstrip().startswith("=") for cell in cells)


def test_escape_codes_are_spelled_out_on_a_terminal_only(model, run, monkeypatch):
    path, rows = model(task="classification", **LOUD), "id,a,b\n\x1b[2Jx,1,2\n"
    rows += "".join(f"sample{row},-1,-2\n" for row in range(20))
    assert run(path, rows).stdout.count("\x1b") == 3
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True, raising=False)
    shown = run(path, rows).stdout
    assert "\x1b" not in shown and "\\x1b[2Jx,\\x1b[31mred" in shown


LOUD = {"classes": ["\x1b[31mred", "plain"], "weights": ((1, 0), (1, 0))}


def test_a_blank_column_is_refused_like_a_missing_one(model, run, monkeypatch):
    monkeypatch.setattr(grid, "BLOCK_CELLS", 4)
    rows = pd.DataFrame({"a": np.arange(10.0), "b": np.nan})
    result = run(model(), rows.to_csv(index=False))
    assert result.exit_code == 2 and "blank in 'b'" in result.stderr and not result.stdout
    with pytest.raises(ValueError, match="blank in 'b'"):
        Predictor(model()).predict(rows)
    assert len(Predictor(model()).predict(rows[:9])) == 9
    assert len(Predictor(model(distributions={"b": {"gaps": 0.9}})).predict(rows)) == 10
    rows.loc[9, "b"] = 1
    assert run(model(), rows.to_csv(index=False)).stdout.splitlines()[10:] == ["91.0"]


def test_a_row_without_any_of_the_panel_gets_no_prediction(model, run):
    rows = "id,a,b\nx,1,2\ny,,\nz,,2\n"
    result = run(model(needs_one_of=["a", "b"]), rows)
    assert result.stdout.splitlines()[1:] == ["x,12.0", "y,", "z,nan"]
    assert "1 of the 3 rows have none" in result.stderr
    assert run(model(needs_one_of=["a"]), rows).stdout.splitlines()[2:] == ["y,", "z,"]
    assert run(model(), rows).stdout.splitlines()[2] == "y,nan"


def test_without_data_the_model_explains_itself(model):
    path = model(
        task="classification",
        weights=((1, 0), (1, 0)),
        classes=["ill", "well"],
        class_shares=[0.25, 0.75],
        n_subjects=1200,
        score={"metric": "roc_auc", "value": 0.9, "interval": [0.85, 0.94]},
        ranges={"a": [1.7e9 - 10, 1.7e9 + 10]},
        categories={"b": ["F", "M"]},
    )
    shown = CliRunner().invoke(main, [str(path)]).stdout
    for words in ("1,200 subjects", "ill (25.0%)", "roc_auc 0.900 (95% interval 0.850 to 0.940)"):
        assert words in shown
    assert "a  1699999990 to 1700000010" in shown and "b  'F', 'M'" in shown

"""Targets, ids, labels files, subjects, times, weights and outside cohorts."""

import json

import click
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from scipy import sparse

from kfs._cli.reading import take_read_options, training_options
from kfs._core import matrix
from kfs._core.errors import InputError
from kfs._intake.load import load_cohort, load_dataset, load_example
from kfs._intake.options import ReadOptions
from kfs._intake.tables import limits


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        text = content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def load(write):
    """Load these columns beside a feature `f` and, unless it is given, a target `y`."""

    def load(columns, **options):
        n_rows = len(next(iter(columns.values())))
        table = {"f": np.arange(n_rows) / 4, "y": np.arange(n_rows) % 2} | columns
        if "event" not in options:
            options.setdefault("target", ("y",))
        return load_dataset(write(table), ReadOptions(**options))

    return load


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["None", "007", "猫"], ("007", "None", "猫")),
        (["AA"] * 30 + ["Aa"] * 6 + ["aa"], ("AA", "Aa", "aa")),
        (["R/R", "R/r", "unknown"], ("R/R", "R/r", "unknown")),
        (["A", "a"], ("A", "a")),
        (["Case", "case", "case", "ctrl", "CTRL", "ctrl"], ("case", "ctrl")),
        (["AA"] * 20 + ["aa", "AB"], ("AA", "AB")),
        (["II", "ii", "II", "I"], ("I", "II")),
        (["007", "7", "12"], ("007", "12", "7")),
        (["1", "-1"], (-1, 1)),
        (["10", "2.0", "2"], (2, 10)),
        (["−1", "1"], ("1", "−1")),
        (["TRUE", "FALSE"], ("FALSE", "TRUE")),
    ],
)
def test_labels_are_kept_as_typed(load, labels, classes):
    target = load({"y": labels * 3}).dataset.target
    assert (target.task, target.classes) == ("classification", classes)
    assert len(target.values) == 3 * len(labels)


def test_labels_that_differ_in_case_or_spaces_are_merged(load):
    columns = {"y": ["Sick", "sick", "sick ", "well"]}
    loaded = load(columns)
    assert loaded.dataset.target.classes == ("sick", "well")
    assert "'Sick' as 'sick'" in loaded.notes[0]
    assert load(columns, categorical=("y",)).dataset.target.classes == ("Sick", "sick", "well")


def test_na_is_a_class_only_when_the_target_is_declared_categorical(load):
    columns = {"y": ["EU", "NA", "EU"]}
    with pytest.raises(InputError, match=r"only one class.*--categorical 'y'"):
        load(columns)
    assert load(columns, categorical=("y",)).dataset.target.classes == ("EU", "NA")


@pytest.mark.parametrize(
    ("values", "na"),
    [
        (["20.5", "-99.0", "21.5", "19.25"], "-99"),
        (["20.5", "-7", "21.5", "19.25"], "-7.00"),
        (["20.5 mg", "-7 mg", "21.5 mg", "20.5 mg"], "-7"),
        (["a", "7.0", "b", "a"], "7"),
        (["20.5", "-999", "21.5", "19.25"], None),
        (["0", "99", "1", "0"], None),
    ],
)
def test_a_missing_code_matches_by_value_and_a_plain_one_needs_no_flag(load, values, na):
    loaded = load({"y": values}, na=(na,) if na else ())
    assert loaded.dataset.X[:, 0].tolist() == [0, 0.5, 0.75]


@pytest.mark.parametrize("values", [[-99, -99, -20.5, 60], [99, 99, 70.5, 12], [-9, 3.5, 8, 1]])
def test_nines_that_may_be_measurements_stay(load, values):
    assert load({"y": values}).dataset.target.values.ravel().tolist() == values


@pytest.mark.parametrize(
    "labels", [["a", "", "b", "a"], ["a", "NA", "b", "a"], ["0", "NA", "1", "0"], [1.5, None, 2, 3]]
)
def test_rows_without_a_target_are_left_out_with_a_note(load, labels):
    loaded = load({"y": labels})
    assert loaded.dataset.X[:, 0].tolist() == [0, 0.5, 0.75]
    assert "Left out 1 of 4 rows" in loaded.notes[-1] and "line 3" in loaded.notes[-1]


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (np.repeat(np.arange(1, 31), 4), "classification"),
        (np.repeat([3, 5, 8], 4), "classification"),
        (np.repeat(np.arange(20, 80), 5), "regression"),
        (np.repeat(np.arange(6), [74, 73, 37, 12, 3, 1]), "regression"),
        (np.repeat(np.arange(5), [80, 50, 40, 20, 10]), "classification"),
        (np.arange(30) ** 2, "regression"),
        (np.tile([0.5, 1.5, 2.25], 5), "regression"),
    ],
)
def test_the_task_is_guessed_and_can_be_overridden(load, values, task):
    assert load({"y": values}).dataset.target.task == task
    assert load({"y": values}, task="regression").dataset.target.values.shape == (len(values), 1)


def test_several_targets(load):
    columns = {"a": [0, 1, 1], "b": ["no", "no", "yes"], "c": [0.5, 2, 1], "a,c": [1, 5, 1]}
    multilabel = load(columns, target=("a, b",)).dataset.target
    assert (multilabel.task, multilabel.values.tolist()) == ("multilabel", [[0, 0], [1, 0], [1, 1]])
    assert load(columns, target=("a", "c")).dataset.target.task == "regression"
    assert load(columns, target=("a,c",)).dataset.target.names == ("a,c",)


@pytest.mark.parametrize(("high", "task"), [(1, "multilabel"), (2.5, "regression")])
def test_a_row_with_any_of_several_targets_is_kept(load, high, task):
    values = np.array([[0, np.nan], [np.nan, np.nan], [high, 0], [np.nan, 1]])
    dataset = load({"a": values[:, 0], "b": values[:, 1]}, target=("a,b",)).dataset
    assert (dataset.target.task, dataset.X[:, 0].tolist()) == (task, [0, 0.5, 0.75])
    assert_array_equal(dataset.target.values, values[[0, 2, 3]])


def test_survival_comes_from_a_labels_file_joined_by_position(write):
    labels = write("days,died\n30.0,true\n7,FALSE\n2,1\n", "y.csv")
    options = ReadOptions(labels=labels, duration="days", event="died")
    loaded = load_dataset(write("a,b\n1,2\n3,4\n5,7\n"), options)
    assert loaded.dataset.target.values.tolist() == [[1, 30], [0, 7], [1, 2]]
    assert "by position" in loaded.notes[0]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": ["a", "a"]}, {}, "only one class, 'a'"),
        ({"y": ["a", "b", "c"]}, {}, "different in every row"),
        ({"y": ["", ""]}, {}, "No row"),
        ({"y": [*np.arange(20) / 3, "n.d."]}, {}, "line 22, column 'y'"),
        ({"class": [1, 2]}, {"target": ("clas",)}, "Did you mean 'class'"),
        ({"a": [1, 2]}, {"target": ()}, "--target"),
        ({"a": [1, 2]}, {"drop": ("zzz",)}, "--drop.*'zzz'"),
        ({"a": [1, 2]}, {"drop": ("a,f",)}, "no columns left"),
        ({"t": [1, -2]}, {"event": "y", "duration": "t"}, "line 3.*negative"),
        ({"e": [1, 2]}, {"event": "e", "duration": "f"}, "'2' is not 0 or 1"),
        ({"e": [0, 0]}, {"event": "e", "duration": "f"}, "needs some events"),
        ({"e": [0, 1]}, {"event": "e"}, "both --duration"),
        ({"g": ["a", ""]}, {"group": "g"}, "line 3.*no subject"),
        ({"g": ["a_1", "b"]}, {"group": "g", "group_pattern": "(.)_"}, "'b' doesn't match"),
        ({"g": ["a", "b"]}, {"group": "g", "group_pattern": "("}, "not valid"),
        ({"a": [1, 2]}, {"group": "Y"}, "--group names 'y', which is the target"),
        ({"a": [1, 2]}, {"time": "y"}, "--time names 'y', which is the target"),
        ({"a": [1, 2]}, {"event": "y", "duration": "a", "time": "a"}, "which is the target"),
        ({"a": [1, 2]}, {"id": "y", "group_pattern": "."}, "needs a column"),
        ({"w": [1, -1]}, {"weight": "w"}, "not a weight"),
        ({"t": ["01/02/2024", "02/01/2024"]}, {"time": "t"}, "day or the month"),
        ({"t": ["2024-01-02", "soon"]}, {"time": "t"}, "line 3.*not a date"),
    ],
)
def test_a_mistake_gets_a_message(load, columns, options, message):
    with pytest.raises(InputError, match=message):
        load(columns, **options)


def test_ids_counters_dates_and_free_text_are_set_aside(load):
    rows = range(30)
    loaded = load(
        {
            "MouseID": [f"{row // 3}_{row % 3}" for row in rows],
            "n": [row * 7 % 30 + 1 for row in rows],
            "site_id": [row % 4 for row in rows],
            "seen": [f"2024-01-{row % 9 + 1:02}" for row in rows],
            "visit date": [45000 + row % 5 for row in rows],
            "remark": [f"said a thing {row}" for row in rows],
            "lipid": [row**2 for row in rows],
            "BID": [row * 2 for row in rows],
            "junk": ["n.d.", *rows[1:]],
        },
        drop=("junk",),
    )
    assert loaded.dataset.names == ("f", "lipid", "BID")
    assert loaded.set_aside == {
        "MouseID": "id",
        "site_id": "id",
        "n": "row counter",
        "seen": "date",
        "visit date": "date",
        "remark": "free text",
        "junk": "--drop",
    }
    assert not loaded.warnings
    assert loaded.ids[4] == "1_1"
    assert json.loads(json.dumps(loaded.reader))["id"] == "MouseID"


def test_case_sets_genotypes_apart_and_no_other_levels(load):
    columns = {"snp": ["AA", "Aa", "aa", "NA"], "pain": ["None", "Mild", "None", ""]}
    loaded = load(columns | {"sex": ["male", "Male", "female", "male"]})
    levels = {"snp": ("AA", "Aa", "aa"), "pain": ("Mild", "None"), "sex": ("female", "male")}
    assert (loaded.dataset.categories, loaded.n_gaps) == (levels, 2)
    assert loaded.dataset.X[:, 3].tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize("column", ["a", "y"])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_column_too_large_or_too_small_to_square_is_named(load, column, scale):
    with pytest.raises(InputError, match=f"column '{column}' reach"):
        load({column: scale * np.array([1.5, -2.1, 0.3])}, task="regression")
    assert load({"p": [1e-200, 0.5]}).dataset.X[0, 1] == 1e-200


def test_large_numbers_keep_their_precision(load):
    assert load({"t": [1.7e9 + 0.25, 1.7e9 - 10]}).dataset.X[0, 1] == 1.7e9 + 0.25


def test_subjects_come_from_part_of_the_id(load):
    columns = {"id": ["309_1", "31_1", "309_2", "31_2"], "w": [1, 2, 3, 1]}
    for options in ({}, {"group": "ID"}):
        dataset = load(columns, group_pattern="^[^_]+", weight="w", **options).dataset
        assert dataset.groups.tolist() == [0, 1, 0, 1]
        assert (dataset.names, dataset.weights.tolist()) == (("f",), [1, 2, 3, 1])


@pytest.mark.parametrize(
    "times",
    [
        [3.5, 1, 2],
        ["2024-03-01 00:00", "2023-12-31", "2024-02-13T10:00:00Z"],
        ["01/03/2024", "31/12/2023", "13/02/2024"],
        ["3/1/24", "12/31/23", "2/13/24"],
        ["01.03.2024", "02.01.2024", "03.02.2024"],
        ["1 May 2024", "31 Dec 2023", "13 Feb 2024"],
        ["13:00:00", "09:30:00", "10:00:01"],
    ],
)
def test_times_order_the_rows(load, times):
    assert load({"t": times}, time="t").dataset.time.argsort().tolist() == [1, 2, 0]


GENES = "gene,S1,S2,S3,S4\nTP53,1,2,3,4\nID1,5,6,7,9\n"
LABELS = "batch,sample,kind\n1,S4,b\n2,S1,a\n1,S3,a\n2,S2,b\n"


def test_genes_in_rows_join_labels_in_another_order(write):
    options = {"labels": write(LABELS, "y.csv"), "target": ("kind",), "group": "batch"}
    with pytest.raises(InputError, match="--transpose"):
        load_dataset(write(GENES), ReadOptions(**options))
    loaded = load_dataset(write(GENES), ReadOptions(transpose=True, **options))
    assert loaded.dataset.names == ("TP53", "ID1")
    assert loaded.dataset.X.tolist() == [[1, 5], [2, 6], [3, 7], [4, 9]]
    assert loaded.dataset.target.values.tolist() == [0, 1, 0, 1]
    assert loaded.dataset.groups.tolist() == [0, 0, 1, 1]
    assert loaded.ids.tolist() == ["S1", "S2", "S3", "S4"]


def test_a_transposed_file_may_hold_its_target_and_descriptions(write):
    path = write("gene,about,S1,S2,S3\nTP53,guards,1,2,4\nkind,,a,b,a\n")
    with pytest.raises(InputError, match="--transpose"):
        load_dataset(path, ReadOptions(target=("kind",)))
    options = ReadOptions(target=("kind",), transpose=True, drop=("about",))
    assert load_dataset(path, options).dataset.X.tolist() == [[1], [2], [4]]


def test_ids_spelled_differently_are_listed_and_never_joined_by_position(write):
    data = write("id,a\nX1.A,1\nB,2\nC,4\nD,4\n")
    labels = write("id,y\n1-A,u\nB,v\nC,u\nD,v\n", "y.csv")
    with pytest.raises(InputError, match=r"data.csv: 'X1.A'.*y.csv: '1-A'"):
        load_dataset(data, ReadOptions(labels=labels))


def test_a_column_in_both_files_joins_them_whatever_its_name(write):
    labels = write("y,tube\nu,52\nv,17\nu,30\n", "y.csv")
    loaded = load_dataset(write("a,tube\n1,17\n2,30\n4,52\n"), ReadOptions(labels=labels))
    assert (loaded.dataset.names, loaded.dataset.target.values.tolist()) == (("a",), [1, 0, 0])


ORDER = np.random.default_rng(0).permutation(40)


@pytest.mark.parametrize("has_index", [False, True])
@pytest.mark.parametrize(
    "keys",
    [ORDER * 7919 + 10**6, ORDER + 1001, ORDER + 1, [f"H{n}" for n in ORDER], (ORDER // 2) * 911],
    ids=["long", "a run", "from one", "text", "two visits"],
)
def test_labels_are_joined_on_the_columns_whose_values_match(tmp_path, keys, has_index):
    data = pd.DataFrame({"age": 20 + ORDER % 9, "f": ORDER / 8, "chart": keys, "g": ORDER % 2})
    labels = pd.DataFrame({"y": ORDER // 2 / 3, "patient_id": keys}).drop_duplicates("patient_id")
    data.to_csv(tmp_path / "x.csv", index=has_index)
    labels[::-1].reset_index(drop=True).to_csv(tmp_path / "y.csv", index=has_index)
    loaded = load_dataset(tmp_path / "x.csv", ReadOptions(("y",), labels=tmp_path / "y.csv"))
    assert loaded.dataset.names == ("age", "f", "g")
    np.testing.assert_allclose(loaded.dataset.target.values[:, 0], ORDER // 2 / 3)


def test_ids_win_over_indexes_that_match_too_and_a_tie_needs_the_flag(write):
    data = pd.DataFrame({"a": ORDER / 7, "chart": 1000 + ORDER}, ORDER[::-1])
    labels = pd.DataFrame({"patient_id": 1000 + np.arange(40), "y": np.arange(40) / 3})
    options = {"target": ("y",), "labels": write(labels.to_csv(), "y.csv")}
    target = load_dataset(write(data.to_csv()), ReadOptions(**options)).dataset.target
    np.testing.assert_allclose(target.values[:, 0], ORDER / 3)
    path = write(data.assign(run=1000 + data.index))
    with pytest.raises(InputError, match=r"'chart' and 'patient_id', or by 'run'.*--id"):
        load_dataset(path, ReadOptions(**options))
    assert_array_equal(
        load_dataset(path, ReadOptions(id="chart", **options)).dataset.target.values, target.values
    )


def test_a_measurement_within_the_range_of_the_ids_joins_nothing(write):
    labels = write({"id": np.arange(1, 41), "y": ORDER / 3}, "y.csv")
    loaded = load_dataset(write({"age": 18 + ORDER % 20}), ReadOptions(labels=labels))
    assert "by position" in loaded.notes[0]


def test_row_numbers_from_0_and_from_1_are_never_joined_one_off(write):
    data = write(pd.DataFrame({"a": ORDER / 7}).to_csv())
    labels = write({"id": np.arange(1, 41), "y": ORDER / 3}, "y.csv")
    target = load_dataset(data, ReadOptions(labels=labels)).dataset.target
    np.testing.assert_allclose(target.values[:, 0], ORDER / 3)
    with pytest.raises(InputError, match="differ"):
        load_dataset(data, ReadOptions(labels=write({"id": ORDER + 1, "y": ORDER / 3}, "y.csv")))


def test_a_few_ids_that_all_differ_are_not_joined_by_position(write):
    labels = write("who,y\n1-A,u\n2-A,v\n", "y.csv")
    with pytest.raises(InputError, match="'1-A', '2-A'"):
        load_dataset(write("id,a\nX1.A,1\nX2.A,2\n"), ReadOptions(labels=labels, target=("y",)))


def test_wavelengths_in_rows_become_names(write):
    options = ReadOptions(labels=write(LABELS, "y.csv"), target=("kind",), transpose=True)
    path = write("nm,S1,S2,S3,S4\n400.5,1,2,3,4\n402.5,5,6,7,9\n")
    assert load_dataset(path, options).dataset.names == ("400.5", "402.5")


def test_ids_in_one_file_only_are_left_out_with_a_warning(write):
    data = write("id,a,y\n7,1,u\n8,2,v\n9,4,u\n")
    loaded = load_dataset(data, ReadOptions(labels=write("key,y\n9,u\n8,v\n", "y.csv")))
    assert loaded.dataset.X.tolist() == [[2], [4]]
    assert loaded.dataset.target.values.tolist() == [1, 0]
    assert "'7'" in loaded.warnings[0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [("y\nu\nv\n", "3 rows and y.csv has 2"), ("id,y\nA,u\nA,v\nB,u\n", "'A' occurs twice")],
)
def test_labels_that_cannot_be_joined(write, labels, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write("id,a\nA,1\nB,2\nC,4\n"), ReadOptions(labels=write(labels, "y.csv")))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("age\n1.5\n2\n4\n", [1.5, 2, 4]),
        ("1.5\n2\n4\n", [1.5, 2, 4]),
        ("y\n1,5\n2,25\n4,5\n", [1.5, 2.25, 4.5]),
        ("1,5\n2,25\n4,5\n", None),
        ("y\nstage 1\nstage 2\nstage 1\n", [0, 1, 0]),
        ("very bad\nvery good\nvery bad\n", [0, 1, 0]),
    ],
)
def test_a_labels_file_of_one_column(write, labels, expected):
    arguments = write("a,b\n1,2\n3,4\n5,7\n"), ReadOptions(labels=write(labels, "y.txt"))
    if expected is None:
        with pytest.raises(InputError, match="--target"):
            load_dataset(*arguments)
    else:
        assert load_dataset(*arguments).dataset.target.values.ravel().tolist() == expected


def test_a_cohort_gets_the_columns_codes_and_classes_of_training(write):
    options = ReadOptions(target=("y",), group="g", drop=("junk",))
    like = load_dataset(write("a,site,g,junk,y\n1,N,1,0,u\n2,S,2,0,v\n4,N,3,0,u\n"), options)
    cohort = load_cohort(write("Y;site;extra;a\nv;S;?;5\nu;E;x;6\n", "t.csv"), options, like, None)
    assert_array_equal(cohort.X, [[5, 1], [6, np.nan]])
    assert (cohort.target.classes, cohort.target.values.tolist()) == (("u", "v"), [1, 0])
    assert "'E'" in cohort.warnings[-1]
    with pytest.raises(InputError, match="labels 'sick', 'v', and training had 'u', 'v'"):
        load_cohort(write("y,a\nsick,1\nv,2\n", "t.csv"), options, like)
    with pytest.raises(InputError, match=r"lacks 2 of the 2.*'site'"):
        load_cohort(write("z,y\n1,u\n", "t.csv"), options, like, None)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.npz"])
def test_a_cohort_may_lack_columns(write, tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "STREAM_ABOVE_BYTES", 0)
    options = ReadOptions(target=("y",))
    like = load_dataset(write("a,b,c,y\n1,2,0.1,u\n0,5,7,v\n,6,8,u\n"), options)
    test = pd.DataFrame(
        {"c": np.float32([0.1, 7, 7, 8]), "a": [1, 0, 1, np.nan], "y": list("uvuv")}
    )
    write(test, "t.csv"), test.to_parquet(tmp_path / "t.parquet")
    sparse.save_npz(tmp_path / "t.npz", sparse.csr_array(test[["c", "a"]].to_numpy()))
    np.savez(tmp_path / "t.npz", **np.load(tmp_path / "t.npz"), names=["c", "a"], y=list("uvuv"))

    cohort = load_cohort(tmp_path / name, options, like)
    assert cohort.absent == ("b",)
    np.testing.assert_allclose(
        matrix.read(cohort.X, np.arange(4), np.array([0, 2])), test[["a", "c"]]
    )
    with pytest.raises(InputError, match="lacks 1 of the columns that may be selected: 'b'"):
        cohort.require_candidates(like.dataset)


def test_a_cohort_keeps_the_units_of_training(write):
    options = ReadOptions(target=("y",))
    like = load_dataset(write("a,y\n1 mg,u\n2 mg,v\n"), options)
    assert load_cohort(write("a,y\n3 mg,u\n4,v\n"), options, like).X.tolist() == [[3], [4]]
    with pytest.raises(InputError, match=r"line 2, column 'a'.*was in mg"):
        load_cohort(write("a,y\n3 g,u\n4 g,v\n"), options, like)


def test_a_cohort_has_its_own_labels_file(write):
    options = ReadOptions(labels=write("id,y\nA,1\nB,2\n", "y.csv"))
    like = load_dataset(write("id,a\nA,1\nB,3\n"), options)
    test = write("id,a\nC,5\nD,6\n", "t.csv")
    cohort = load_cohort(test, options, like, write("id,y\nD,1\nC,2\n", "ty.csv"))
    assert cohort.target.values.tolist() == [1, 0]
    with pytest.raises(InputError, match="--test-labels"):
        load_cohort(test, options, like, None)


def test_the_example():
    loaded = load_example(ReadOptions())
    assert (loaded.dataset.X.shape, loaded.image_shape) == ((1797, 64), (8, 8))


def test_flags_become_options():
    seen = []

    @click.command()
    @click.option("-k")
    @training_options
    def command(**kwargs):
        seen.extend([take_read_options(kwargs), kwargs])

    CliRunner().invoke(command, "--target a --target b --no-header --na x -k 3")
    assert seen == [ReadOptions(target=("a", "b"), header=False, na=("x",)), {"k": "3"}]

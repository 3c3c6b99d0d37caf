"""No command changes a file that kfs didn't write, or one of its own inputs."""

import errno
import shutil
from pathlib import Path

import filelock
import pandas as pd
import pytest
from support import ROOT, planted_classes, record, run, save_table

from kfs import Study
from kfs._core.errors import InputError
from kfs._store import ownership

TRAIN = "kfs-train table.csv --target label -k 1 --cv 2"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    save_table(*planted_classes(40, 8), folder / "table.csv")
    run(f"{TRAIN} -o {folder / 'run'}".replace("table.csv", str(folder / "table.csv")))
    return folder


@pytest.fixture(autouse=True)
def table_and_run(finished, workdir):
    shutil.copytree(finished, workdir, dirs_exist_ok=True)


@pytest.mark.parametrize("flag", ["", "--overwrite"])
@pytest.mark.parametrize(
    "name", ["checkpoints/epoch1.npz", "model.keras", "report.html", "run.json", "features.csv"]
)
def test_a_users_project_folder_is_left_alone(name, flag):
    path = Path("proj", name)
    path.parent.mkdir(parents=True)
    path.write_text('{"data": "mine"}')
    assert repr(name.split("/")[0]) in run(f"{TRAIN} -o proj {flag}", 2).stderr
    assert contents("proj") == {path: b'{"data": "mine"}'}


def test_a_users_file_inside_a_run_outlives_overwriting():
    Path("run/checkpoints/mine.npz").write_text("mine")
    run("kfs-export run")
    assert "model.onnx" in run(f"{TRAIN} --seed 1 -o run --overwrite").stderr
    assert Path("run/checkpoints/mine.npz").read_text() == "mine"
    Path("run/model.keras").write_text("mine")
    before = contents("run")
    assert "'model.keras'" in run(f"{TRAIN} -o run --overwrite", 2).stderr
    assert contents("run") == before


def test_no_command_writes_over_an_input_or_a_foreign_default():
    Path("d").mkdir()
    shutil.copy("table.csv", "d/features.csv")
    shutil.copy(ROOT / "models/format1/own.keras", "d")
    Path("d/own.onnx").write_text("another tool's")
    Path("d/names.txt").write_text("a\nb\nd")
    before = contents("d")
    for line, words in {
        "kfs-train d/features.csv --target label -o d --overwrite": "is an input",
        "kfs-export d/own.keras --feature-names d/names.txt -o d/names.txt": "is an input",
        "kfs-export d/own.keras": "kfs didn't write",
    }.items():
        assert words in run(line, 2).stderr
    assert contents("d") == before


@pytest.mark.parametrize("name", ["table.tsv", "table", "mine.h", "mine.onnx"])
def test_an_export_replaces_only_an_export(name):
    shutil.copy("table.csv", name)
    assert "kfs didn't write it" in run(f"kfs-export run -o {name}", 2).stderr
    assert Path(name).read_bytes() == Path("table.csv").read_bytes()


@pytest.mark.parametrize("name", ["panel.h", "panel.onnx"])
def test_an_export_is_replaced_until_the_user_edits_it(name):
    run(f"kfs-export run -o {name}")
    Path("copy").write_bytes(Path(name).read_bytes())
    Path("copy").replace(name)  # as sed -i does, which drops extended attributes
    run(f"kfs-export run -o {name}")
    edited = Path(name).read_bytes().replace(b"kfs", b"KFS", 1)
    Path(name).write_bytes(edited)
    assert "has changed since" in run(f"kfs-export run -o {name}", 2).stderr
    assert Path(name).read_bytes() == edited
    run(f"kfs-export run -o {name} --overwrite")
    assert Path(name).read_bytes() != edited


def test_predictions_replace_no_table_that_only_looks_like_them():
    run("kfs-export run")
    line, mine = "kfs-predict run/model.onnx table.csv -o", "id,prediction_pathologist\n1,a\n"
    Path("calls.csv").write_text(mine)
    assert "--overwrite" in run(f"{line} calls.csv", 2).stderr
    assert Path("calls.csv").read_text() == mine
    assert "is an input" in run(f"{line} table.csv --overwrite", 2).stderr
    run(f"{line} calls.csv --overwrite")
    assert len(pd.read_csv("calls.csv")) == 40


def test_a_users_files_that_look_like_scratch_or_a_result_stay():
    Path("run/.partial-notes.txt").write_text("mine")
    run(f"{TRAIN} --seed 1 -o run --overwrite")
    assert Path("run/.partial-notes.txt").read_text() == "mine"
    Path("d").mkdir()
    Path("d/result.json").write_text('{"a": 1}\n{"a": 2}\n')
    for line in (f"{TRAIN} -o d --overwrite", "kfs-validate run table.csv -o d"):
        assert "'result.json'" in run(line, 2).stderr
    assert contents("d") == {Path("d/result.json"): b'{"a": 1}\n{"a": 2}\n'}


@pytest.mark.parametrize("name", ["coefficients.csv", "predictions.csv", "features.csv"])
def test_a_table_that_was_cut_off_is_named(name):
    run(f"{TRAIN} --model linear -o run --overwrite")
    lines = Path("run", name).read_text().splitlines(keepends=True)
    Path("run", name).write_text("".join(lines[:-1]))
    with pytest.raises(InputError, match=name):
        study = Study.load("run")
        getattr(study, name.removesuffix(".csv"))


def test_files_written_together_are_all_old_or_all_new():
    def fail(path):
        raise OSError(errno.ENOSPC, "No space left")

    before = contents("run")
    writers = {"predictions.csv": lambda path: path.write_text("new"), "result.json": fail}
    with pytest.raises(OSError):
        ownership.write_together(Path("run"), writers)
    assert contents("run") == before


def test_predicting_leaves_a_runs_held_out_predictions_alone():
    before, released = contents("run"), ROOT / "models/format2"
    line = f"kfs-predict {released / 'digits.onnx'} {released / 'sample.csv'}"
    assert "belongs to a run" in run(f"{line} -o run/predictions.csv --overwrite", 2).stderr
    assert contents("run") == before


@pytest.mark.parametrize("name", ["features.csv", "predictions.csv"])
def test_a_table_with_a_column_of_notes_is_the_users(name):
    ownership.refuse_foreign_files(Path("run"))
    pd.read_csv(f"run/{name}").assign(notes="ask").to_csv(f"run/{name}", index=False)
    before = contents("run")
    for flag in ("", "--overwrite"):
        assert f"'{name}' in run changed" in run(f"{TRAIN} -o run {flag}", 2).stderr
    assert contents("run") == before


def test_any_change_to_a_recorded_file_is_noticed():
    path = Path("run/report.html")
    ownership.write_together(path.parent, {path.name: lambda to: to.write_text("<title>kfs: one")})
    ownership.refuse_foreign_files(path.parent)
    path.write_text("<title>kfs: two")
    with pytest.raises(ValueError, match="changed after kfs wrote it"):
        ownership.refuse_foreign_files(path.parent)


def test_a_refusal_leaves_no_folder_behind():
    with pytest.raises(InputError), ownership.made_folder(Path("new/run")):
        Path("new/run/run.json").write_text("{}")
        Path("new/run/checkpoints").mkdir()
        raise InputError("No usable column varies.")
    assert not Path("new").exists()


def test_an_unwritable_output_is_refused_before_any_work(monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    for line in (f"{TRAIN} -o new/run", "kfs-export run -o a.onnx", "kfs-predict m table.csv -o p"):
        assert "Read-only file system" in run(line, 2).stderr
    assert not Path("new").exists()


def test_a_finished_run_of_another_version_stays_as_it_is(monkeypatch):
    monkeypatch.setattr("kfs._study.identity.__version__", "99")
    before = contents("run")
    assert "--overwrite" in run(f"{TRAIN} -o run").stderr
    assert contents("run") == before


def test_a_file_system_without_locks_gets_a_warning(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    assert "can't be locked" in run(f"{TRAIN} -o run").stderr
    assert record()["k"] == 1

"""No command changes a file that kfs didn't write, or one of its own inputs."""

import errno
import shutil
from pathlib import Path

import filelock
import pytest
from support import ROOT, planted_classes, record, run, save_table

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


def test_a_finished_run_of_another_version_stays_as_it_is(monkeypatch):
    monkeypatch.setattr("kfs._cli.planning.__version__", "99")
    before = contents("run")
    assert "--overwrite" in run(f"{TRAIN} -o run").stderr
    assert contents("run") == before


def test_a_file_system_without_locks_gets_a_warning(monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    assert "can't be locked" in run(f"{TRAIN} -o run").stderr
    assert record()["k"] == 1

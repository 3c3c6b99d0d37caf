"""Interruptions, clusters and tables that stay on disk."""

import errno
import os
import shutil
import signal
import socket
import time
import tracemalloc
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client
from scipy import sparse
from sklearn.model_selection import cross_val_score
from support import noise, planted_classes, record, run, save_table, start, trained

from kfs import KFSClassifier
from kfs._crossval import workers
from kfs._store import checkpoints
from kfs._study import conduct

ARGUMENTS = "table.csv --target label --cv 2 --stability 2"
N_FITS = 2 * 3 + 2 + 1 + 2


def essence(folder="run"):
    result = record(folder)
    del result["command"]
    return result


def finished_fits(folder="run"):
    return sorted(Path(folder, "checkpoints").glob("[!.]*.npz"))


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    save_table(*planted_classes(100, 8), folder / "table.csv")
    trained(f"{folder}/{ARGUMENTS} --jobs 1", folder / "run")
    assert len(finished_fits(folder / "run")) == N_FITS
    return folder


@pytest.fixture
def expected(unbroken, workdir):
    shutil.copy(unbroken / "table.csv", workdir)
    return essence(unbroken / "run")


@pytest.fixture
def performed(monkeypatch):
    names, perform = [], workers.perform
    monkeypatch.setattr(workers, "perform", lambda *a: names.append(a[0].name) or perform(*a))
    return names


def test_a_run_survives_a_kill_and_an_interruption(expected):
    for stop, more_fits in ((signal.SIGKILL, 2), (signal.SIGINT, 4)):
        enough = len(finished_fits()) + more_fits
        process = start(f"kfs-train {ARGUMENTS} --jobs 1 -o run")
        wait_until(lambda enough=enough: len(finished_fits()) >= enough)
        process.send_signal(stop)
        stderr = process.communicate()[1]
        assert process.returncode != 0
        assert "Traceback" not in stderr
        assert not Path("run/result.json").exists()
    assert "Resuming" in run(f"kfs-train {ARGUMENTS} --jobs 2 -o run").stderr
    assert essence() == expected


def test_a_full_disk_at_every_write_loses_only_that_write(expected, performed, monkeypatch):
    """Each attempt gets one file further, from the first checkpoint to result.json."""
    sync, room = os.fsync, 0

    def fill_up(descriptor):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fill_up)
    for files in [2] * N_FITS + [2, 3, 4, 5]:  # the first file is run.json
        room = files
        assert (
            "No space left on device: 'run/"
            in run(f"kfs-train {ARGUMENTS} --jobs 1 -o run", 1).stderr
        )
        assert not [*Path("run").rglob(".partial*"), *Path("run").glob("result.json")]
    room = 99
    run(f"kfs-train {ARGUMENTS} -o run")
    assert essence() == expected
    assert len(performed) < 2 * N_FITS


def test_damaged_checkpoints_are_redone_and_only_those(expected, unbroken, performed):
    shutil.copytree(unbroken / "run", "run")
    cut, flipped, swapped, other = (finished_fits()[place] for place in (0, 1, 2, 3))
    cut.write_bytes(cut.read_bytes()[:300])
    content = bytearray(flipped.read_bytes())
    content[content.index(b"curve") + 30] ^= 1
    flipped.write_bytes(content)
    shutil.copy(other, swapped)
    run(f"kfs-train {ARGUMENTS} -o run")
    assert sorted(performed) == sorted(path.stem for path in (cut, flipped, swapped))
    assert essence() == expected


def test_a_different_run_is_refused_by_what_changed_until_overwritten(expected, unbroken):
    shutil.copytree(unbroken / "run", "run")
    Path("run/notes.txt").write_text("mine")
    assert "--seed was 0, now 1" in run(f"kfs-train {ARGUMENTS} --seed 1 -o run", 2).stderr
    save_table(*planted_classes(100, 8, seed=1))
    assert "the data changed" in run(f"kfs-train {ARGUMENTS} -o run", 2).stderr
    assert essence() == expected
    assert trained("table.csv --target label -k 1 --cv 2 --overwrite")["selected"] == ["c1"]
    assert Path("run/notes.txt").exists()


def test_a_second_run_in_the_folder_is_refused_by_the_lock(expected):
    with checkpoints.claim(
        Path("run"), {checkpoints.VERSION: "other"}, overwrite=False, warn=print
    ):
        assert "Another kfs-train" in run(f"kfs-train {ARGUMENTS} --overwrite -o run", 2).stderr


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A client of a real scheduler, and the processes of its two workers."""
    address, elsewhere = free_address(), tmp_path_factory.mktemp("no_shared_disk")
    quiet = {"cwd": elsewhere, "stdout": None, "stderr": None}
    scheduler = f"dask scheduler --host {address} --no-dashboard --dashboard-address 127.0.0.1:0"
    worker = (
        f"dask worker {address} --host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard "
        "--dashboard-address 127.0.0.1:0 --memory-limit 0"
    )
    processes = [start(line, **quiet) for line in (scheduler, worker, worker)]
    try:
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_single_machine_result(
    expected, cluster, monkeypatch
):
    (client, processes), save = cluster, checkpoints.Checkpoints.save
    monkeypatch.setattr(checkpoints.Checkpoints, "save", lambda *a: processes[0].kill() or save(*a))
    run(f"kfs-train {ARGUMENTS} --scheduler {client.scheduler.address} -o run")
    assert processes[0].poll() is not None
    assert essence() == expected


def test_joblibs_dask_backend_gives_the_same_model_and_leaves_no_data_behind(cluster):
    client, _ = cluster
    X, y = planted_classes(200, 10)
    local = KFSClassifier(cv=2, random_state=0).fit(X, y)
    with client.as_current(), joblib.parallel_config("dask", client=client):
        remote = KFSClassifier(cv=2, n_jobs=-1, random_state=0).fit(X, y)
    np.testing.assert_array_equal(remote.predict_proba(X), local.predict_proba(X))
    left = client.run(lambda dask_worker: [n for n in dask_worker.plugins if "kfs" in n])
    assert left
    assert not any(left.values())


def test_streamed_parquet_reaches_workers_that_cannot_see_the_file(cluster, workdir, monkeypatch):
    monkeypatch.setattr("kfs._intake.tables.limits.STREAM_ABOVE_BYTES", 0)
    X, y = planted_classes(200, 10)
    X.assign(label=y).to_parquet("table.parquet")
    command = "table.parquet --target label -k 3 --cv 2 --model linear"
    remote = f"kfs-train {command} --scheduler {cluster[0].scheduler.address}"
    trained(command, "local")

    def unseen(*arguments, search=conduct._cross_validate):
        """The data is sent by now, and only the workers read it until the fits are done."""
        Path("table.parquet").rename("hidden")
        try:
            return search(*arguments)
        finally:
            Path("hidden").rename("table.parquet")

    monkeypatch.setattr(conduct, "_cross_validate", unseen)
    run(f"{remote} -o run")
    assert essence() == essence("local")

    monkeypatch.setattr("kfs._intake.formats.parquet.MAX_PORTABLE_BYTES", 0)
    assert "at that path on every worker" in run(f"{remote} -o large", 2).stderr


def test_an_unreachable_scheduler_is_a_clear_error(expected, monkeypatch):
    monkeypatch.setattr("kfs._crossval.cluster.CONNECT_SECONDS", 1)
    output = run(f"kfs-train {ARGUMENTS} --scheduler {free_address()} -o run", 2)
    assert "No Dask scheduler answered" in output.stderr
    assert not Path("run").exists()


def test_streamed_parquet_sorted_by_class_trains_from_bounded_samples(workdir, monkeypatch):
    monkeypatch.setattr("kfs._intake.tables.limits.STREAM_ABOVE_BYTES", 0)
    monkeypatch.setattr("kfs._encoding.training_set.HELD_CELLS", 10_000)
    X, y = planted_classes(2000, 12)
    X["site"] = np.where(noise(2000, 1, seed=2).c0 > 0, "north", "south")
    table = X.assign(label=y).sort_values("label", ignore_index=True)
    Path("parts").mkdir()
    for number in range(2):
        table[1000 * number :][:1000].to_parquet(f"parts/{number}.parquet", row_group_size=600)
    result = trained("parts --target label -k 3 --cv 2")
    assert set(result["selected"]) == {"c1", "c4", "c7"}
    assert result["score"]["mean"] > 0.95
    assert result["all_features_score"]["mean"] > 0.85


def test_a_sparse_table_is_never_made_dense(monkeypatch):
    for module in ("_encoding.training_set", "_selection.screening"):
        monkeypatch.setattr(f"kfs.{module}.HELD_CELLS", 1_000_000)
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=10_000)
    X = sparse.random_array((10_000, 40_000), density=0.001, rng=rng, format="csr")
    X = sparse.hstack([X, sparse.csr_array((y * (rng.random(10_000) < 0.8))[:, None])], "csr")
    KFSClassifier(1).fit(*planted_classes(20))  # loads TensorFlow before the count starts
    tracemalloc.start()
    model = KFSClassifier(1, random_state=0).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(model.get_support(True)) == [40_000]
    assert peak < 10_000 * 40_000 * 4 / 10


def test_cross_validation_around_an_estimator_does_not_wait_for_its_own_workers(cluster):
    X, y = planted_classes(100, 8)
    with cluster[0].as_current(), joblib.parallel_config("dask", client=cluster[0]):
        assert cross_val_score(KFSClassifier(3), X, y, cv=2, n_jobs=-1).mean() > 0.8


def test_joblibs_multiprocessing_backend_gives_the_same_model():
    X, y = planted_classes(100, 8)
    with joblib.parallel_config("multiprocessing"):
        forked = KFSClassifier(2, n_jobs=2, random_state=0).fit(X, y)
    plain = KFSClassifier(2, random_state=0).fit(X, y)
    np.testing.assert_array_equal(forked.predict_proba(X), plain.predict_proba(X))

"""Consoles, environments and machines that aren't like the developer's."""

import os
import subprocess
import sys

import pytest
from support import planted_classes, run, save_table, start

TRAIN = "kfs-train table.csv --target label -k 2 --cv 2 -o run"


def test_a_windows_code_page_another_backend_and_escape_codes(workdir):
    X, y = planted_classes(60)
    save_table(X.rename(columns={"c1": "TNF-α", "c4": "\x1b[2Jred"}), y)
    foreign = {"PYTHONIOENCODING": "cp1252", "KERAS_BACKEND": "jax", "TF_ENABLE_ONEDNN_OPTS": "1"}
    for line in ("kfs-train --help", f"{TRAIN} --quiet", "kfs-export run"):
        process = start(line, env=os.environ | foreign, encoding="cp1252")
        stdout, stderr = process.communicate()
        assert (process.returncode, stderr) == (0, "")
        assert "\x1b" not in stdout
        assert "--help" in line or ("TNF-\\u03b1" in stdout and "\\x1b[2Jred" in stdout)


@pytest.mark.parametrize(
    "code", ["import kfs.keras", "from kfs._models.runtime import *; load_tensorflow()"]
)
def test_python_is_told_to_change_the_backend(code):
    environment = os.environ | {"KERAS_BACKEND": "torch"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"Set KERAS_BACKEND=tensorflow" in done.stderr.splitlines()[-1]


def test_too_little_memory_is_a_short_message(workdir, monkeypatch):
    def exhaust(*args):
        raise MemoryError

    save_table(*planted_classes(40))
    monkeypatch.setattr("kfs._crossval.workers.perform", exhaust)
    assert "enough memory for table.csv. Try --jobs 1" in run(TRAIN, 1).stderr

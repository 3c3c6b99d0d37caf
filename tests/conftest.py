import gc
import os
from unittest.mock import patch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["TF_NUM_INTRAOP_THREADS"] = "1"  # as in kfs-train's own process
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000, 20, 20)  # each full pass walks all of TensorFlow's objects


@pytest.fixture(autouse=True, scope="session")
def figures_without_layout():
    """Fitting the labels in takes half of a report's time, and no test looks at margins."""
    with patch("matplotlib.layout_engine.ConstrainedLayoutEngine.execute"):
        yield


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path

"""Planted tables, and ways to run the commands."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from click.testing import CliRunner

from kfs._cli import export, predict, train, validate
from kfs._core.targets import Regression
from kfs._intake.in_memory import load_in_memory, paired, table_of
from kfs._intake.options import ReadOptions

ROOT = Path(__file__).parent.parent
COMMANDS = {
    "kfs-train": train.main,
    "kfs-export": export.main,
    "kfs-predict": predict.main,
    "kfs-validate": validate.main,
}


def noise(n_rows, n_columns, seed=0):
    values = np.random.default_rng(seed).standard_normal((n_rows, n_columns))
    return pd.DataFrame(values, columns=[f"c{j}" for j in range(n_columns)])


def planted(n_rows=300, n_columns=12, seed=0):
    """A number that c1, c4 and c7 determine, in falling order of strength."""
    X = noise(n_rows, n_columns, seed)
    jitter = np.random.default_rng(seed + 1).standard_normal(n_rows)
    return X, 3 * X.c1 - 2 * X.c4 + 1.2 * X.c7 + 0.2 * jitter


def planted_classes(n_rows=300, n_columns=12, seed=0):
    X, number = planted(n_rows, n_columns, seed)
    return X, pd.Series(np.where(number > 0, "sick", "well"), name="label")


def planted_factors(n_rows=300):
    """Four noisy readings each of the factors a, b and c, and three loud columns of noise."""
    factors, table = noise(n_rows, 3, 1).to_numpy(), noise(n_rows, 15).to_numpy()
    table = np.c_[factors.repeat(4, axis=1) + 0.2 * table[:, :12], 10 * table[:, 12:]]
    names = [f"{factor}{i}" for factor in ("a", "b", "c", "noise") for i in range(4)]
    return pd.DataFrame(table, columns=names[:15])


def factors_of(names):
    return sorted(name[:-1] for name in names)


def save_table(X, y, path="table.csv", **extra):
    X.assign(**extra, label=y).to_csv(path, index=False)
    return path


def selected(estimator):
    return set(estimator.get_feature_names_out())


def run(line, status=0):
    """Run a command in this process, which spares it the import of TensorFlow."""
    name, _, arguments = line.partition(" ")
    result = CliRunner().invoke(COMMANDS[name], arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def trained(arguments, folder="run"):
    run(f"kfs-train {arguments} -o {folder}")
    return record(folder)


def record(folder="run"):
    return json.loads(Path(folder, "result.json").read_text("utf-8"))


def start(line, **options):
    """Start an installed command in a process of its own."""
    name, *arguments = line.split()
    command = [Path(sys.executable).with_name(name), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes | options)


def bare_session(path):
    """A function from a DataFrame to the outputs, through onnxruntime alone, and the metadata."""
    session = onnxruntime.InferenceSession(str(path))
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    dtype = np.float64 if "double" in session.get_inputs()[0].type else np.float32

    def outputs(table):
        values = session.run(None, {"features": table[metadata["kfs.features"]].to_numpy(dtype)})
        return dict(zip((output.name for output in session.get_outputs()), values, strict=True))

    return outputs, metadata


def read_frame(X):
    """Read a frame's columns as the estimators do."""
    return load_in_memory(
        paired(table_of(X), np.linspace(0, 1, len(X))), ReadOptions(task=Regression.task)
    )


def patients(n_rows, seed):
    rng = np.random.default_rng(seed)
    smoker = rng.choice([" no", " yes", " Yes", " former"], n_rows, p=[0.5, 0.28, 0.02, 0.2])
    table = pd.DataFrame({"age": rng.normal(60, 10, n_rows), "smoker": smoker})
    table["crp"], table["noise"] = rng.lognormal(1, 1, n_rows), rng.normal(size=n_rows)
    odds = (table.age - 60) / 5 + 3 * (table.smoker.str.lower() == " yes") + 1.5 * np.log(table.crp)
    return table.assign(outcome=np.where(odds + rng.normal(size=n_rows) > 2.5, "ill", "well"))

"""Write models/format<N> for the current format. Never rebuild the folder of a released one."""

import os
import shutil

from common import ROOT, measure
from sklearn.datasets import load_digits

from kfs._io.run_folder import FEATURES, FORMAT, MODEL, PANELS, RESULT

if __name__ == "__main__":
    folder = ROOT / "models" / f"format{FORMAT}"
    if folder.exists():
        raise SystemExit(f"{folder} exists. It is a fixture: raise the format, or remove it first.")
    folder.mkdir(parents=True)
    os.chdir(folder)
    load_digits(as_frame=True).data.head(5).astype(int).to_csv("sample.csv", index=False)
    measure(["kfs-train", "--example", "digits", "-k", 20, "--hidden", 32, "-o", "run"])
    measure(["kfs-export", "run", "-o", "digits.onnx"])
    measure(["kfs-predict", "digits.onnx", "sample.csv", "-o", "predictions.csv"])
    shutil.rmtree("run/checkpoints")
    for path in (folder / "run").iterdir():
        if path.name not in (RESULT, FEATURES, MODEL, PANELS):
            path.unlink()

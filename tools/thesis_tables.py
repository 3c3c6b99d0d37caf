"""Regenerate Tables 4.2 to 4.5 of Zheng's thesis, beside its published figures.

    python tools/thesis_tables.py DATA_FOLDER [NAME ...]

Each data set is one `kfs-train --compare` with the thesis's network and optimiser, on unshuffled
folds. The run folders keep every finished fit, so the same command resumes.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from common import data_file, measure, print_header, print_row


class Published(NamedTuple):
    hidden: str
    batch_size: int
    accuracy: tuple[float, ...]  # in the order of ARMS
    sparse_rate: tuple[float, float]  # ℓ2,1, then ℓ2,1-2
    sparse_accuracy: tuple[float, float]
    t: float


ARMS = ("none", "frobenius", "l21", "l21m2")
DEEP = "100,50,50"
THESIS = {
    "Yale": Published("120", 32, (80.13, 81.21, 81.79, 84.56), (8.45, 9.11), (81.35, 84.19), 3.225),
    "ORL": Published("120", 64, (93.75, 94.25, 95.00, 95.25), (3.08, 3.20), (94.75, 94.75), 1.372),
    "COIL20": Published(
        "120", 32, (90.44, 91.18, 91.32, 91.94), (12.43, 16.51), (90.63, 91.39), 5.412
    ),
    "USPS": Published(DEEP, 32, (95.83, 96.14, 96.66, 96.81), (5.29, 6.15), (96.38, 96.52), 5.416),
    "MNIST": Published(
        DEEP, 64, (96.82, 97.06, 97.59, 97.96), (39.67, 53.94), (97.24, 97.74), 14.563
    ),
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice(list(THESIS)))
@click.option("-o", "--output", type=click.Path(path_type=Path), default="runs/thesis")
@click.option("--jobs", default=-1)
def main(folder: Path, names: tuple[str, ...], output: Path, jobs: int) -> None:
    results = {}
    for name in names or THESIS:
        flags = f"--compare --optimizer sgd --no-shuffle --task classification --jobs {jobs}"
        flags += f" --hidden {THESIS[name].hidden} --batch-size {THESIS[name].batch_size}"
        measure(["kfs-train", data_file(folder, name), "-o", output / name, *flags.split()])
        results[name] = json.loads((output / name / "result.json").read_text())["comparison"]
    print_tables(results)


def print_tables(results: dict[str, dict[str, Any]]) -> None:
    print_header("Table 4.2: accuracy", "None", "Frobenius", "ℓ2,1", "ℓ2,1-2")
    for name, arms in results.items():
        cells = [
            f"{100 * arms[arm]['mean']:.2f} ± {100 * np.std(arms[arm]['folds']):.2f} ({theirs:.2f})"
            for arm, theirs in zip(ARMS, THESIS[name].accuracy, strict=True)
        ]
        print_row([name, *cells])
    for title, key in (("4.3: rows dropped", "sparse_rate"), ("4.4: pruned", "sparse_accuracy")):
        print_header(f"Table {title}", "ℓ2,1", "ℓ2,1-2")
        for name, arms in results.items():
            pairs = zip(ARMS[2:], getattr(THESIS[name], key), strict=True)
            print_row([name, *(f"{100 * arms[a][key]:.2f} ({theirs:.2f})" for a, theirs in pairs)])
    print_header("Table 4.5: ℓ2,1-2 against Frobenius", "t", "p", "Corrected t", "Corrected p", "α")
    for name, arms in results.items():
        ours = arms["l21m2"]
        t, *rest = (
            "-" if ours[key] is None else f"{ours[key]:.3f}"
            for key in ("t", "p", "t_corrected", "p_corrected")
        )
        print_row([name, f"{t} ({THESIS[name].t})", *rest, f"{ours['alpha']:g}"])


if __name__ == "__main__":
    main()

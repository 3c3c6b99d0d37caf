"""What ℓ2,1-2 on every layer saves in parameters and costs in accuracy, on USPS in file order."""

import json
import tempfile
from pathlib import Path

import click
from common import data_file, measure, print_header, print_row


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--alpha", default=1e-3)
def main(folder: Path, alpha: float) -> None:
    print_header("α", "Penalized layers", "Inputs", "Parameters", "Accuracy")
    for layers, extra in (("first", []), ("all", ["--penalize-hidden"])):
        flags = f"--alpha {alpha} --hidden 100,50,50 --batch-size 128 --epochs 40 --no-shuffle"
        with tempfile.TemporaryDirectory() as run:
            usps = data_file(folder, "USPS")
            measure(["kfs-train", usps, *flags.split(), *extra, "--quiet", "-o", run])
            result = json.loads(Path(run, "result.json").read_text())
        accuracy = f"{100 * result['score']['mean']:.2f}"
        print_row([alpha, layers, result["k"], f"{result['n_parameters']:,}", accuracy])


if __name__ == "__main__":
    main()

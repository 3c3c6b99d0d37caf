"""`kfs-export` turns a run folder or a Keras file into a verified ONNX file or C header."""

import warnings
import zipfile
from pathlib import Path

import click

from kfs._cli.shell import Command, load_tensorflow, out, warn
from kfs._core.errors import InputError, listing
from kfs._deploy.c_header import Footprint
from kfs._deploy.destination import Destination
from kfs._store import ownership

_FILE = click.Path(path_type=Path)


@click.command(cls=Command, no_args_is_help=True)
@click.argument("source", type=_FILE)
@click.option(
    "-o",
    "--output",
    type=_FILE,
    metavar="FILE",
    help="NAME.onnx, or NAME.h for a C header. By default, model.onnx in the run, or an ONNX "
    "file beside the Keras file.",
)
@click.option("--overwrite", is_flag=True, help="Replace a file that isn't an unchanged export.")
@click.option("-k", type=int, metavar="N", help="From a run: another size on its curve.")
@click.option(
    "--inputs",
    type=click.Choice(["named", "matrix"]),
    help="From a run: an input for each column, or one matrix. By default, named if one is text.",
)
@click.option(
    "--interval",
    type=float,
    metavar="X",
    help="From a run of numbers: add the ends of a prediction interval of this level, such as 0.9.",
)
@click.option("--float64", is_flag=True, help="From a run: take the input as float64.")
@click.option(
    "--label-index",
    is_flag=True,
    help="From a run: give a label as its position in the classes, for runtimes without text.",
)
@click.option("--int8", is_flag=True, help="For a C header: store the weights in 8 bits.")
@click.option(
    "--threshold",
    type=click.FloatRange(min=0),
    default=0.0,
    metavar="X",
    help="Also drop the inputs whose kernel row has a norm of X or less.",
)
@click.option(
    "--feature-names",
    metavar="A,B,...|FILE",
    help="From a Keras file: the names of all its inputs, or a file with one a line.",
)
@click.option("--classes", metavar="A,B,...|FILE", help="From a Keras file: its outputs' labels.")
@click.version_option(package_name="kfs")
def main(
    source: Path,
    output: Path | None,
    overwrite: bool,
    k: int | None,
    inputs: str | None,
    interval: float | None,
    float64: bool,
    label_index: bool,
    int8: bool,
    threshold: float,
    feature_names: str | None,
    classes: str | None,
) -> None:
    """Write SOURCE, a run folder or a .keras file, as a compact ONNX model or a C header.

    \b
    kfs-export runs/panel -o panel.onnx
    kfs-export runs/panel -o panel.h --int8
    kfs-export mine.keras -o mine.onnx

    The file's outputs are compared with the model's before it is written.
    """
    if not source.exists():
        raise InputError(f"{source} doesn't exist. Name a run folder or a .keras file.")
    is_run = source.is_dir() or (source.name == "model.keras" and _is_run_model(source))
    if is_run and (feature_names or classes):
        raise InputError("A run knows its names and classes. Leave out --feature-names/--classes.")
    if not is_run and (k is not None or float64 or inputs or interval is not None):
        raise InputError(
            "-k, --inputs, --interval and --float64 need a run folder. For Keras, see "
            "kfs.keras.select."
        )
    if output is None:
        output = source / "model.onnx" if source.is_dir() else source.with_suffix(".onnx")
    if label_index and not is_run:
        raise InputError("--label-index needs a run folder: a Keras file's export has no labels.")
    lists = (Path(given) for given in (feature_names, classes) if given and "," not in given)
    ownership.refuse_writing_inputs([output], [source, *lists])
    if output.suffix in (".keras", ".json", ".npz", ".csv", ".html") or output.is_dir():
        raise InputError(
            f"-o {output} doesn't name an ONNX file or a header. End it in .onnx or .h."
        )
    to = Destination(output, overwrite, float64, label_index, int8, inputs, interval)
    with warnings.catch_warnings(record=True) as caught:
        if is_run:
            folder = source if source.is_dir() else source.parent
            lines = _from_run(folder, to, k, threshold)
        else:
            lines = _from_keras(source, to, threshold, _names(feature_names), _names(classes))
    for warning in caught:
        if warning.category is UserWarning:
            warn(str(warning.message))
    out.print("\n".join(lines))


def _from_run(folder: Path, to: Destination, size: int | None, threshold: float) -> list[str]:
    from kfs._deploy.panel_file import drop_small_rows, export_panel
    from kfs._store import run_folder
    from kfs._store.shipped_model import read_shipped

    record, card = run_folder.read_result(folder)
    lines = []
    if size is not None and size != record["k"]:
        card, panel = run_folder.panel_of_size(run_folder.read_panels(folder), size)
        model = panel.model
        lines.append(
            "This is a quick fit, which the run made to compare panel sizes. "
            f"kfs-train with -k {size} trains one in full, and may choose other columns."
        )
    else:
        card, model = read_shipped(folder)
    if threshold:
        model, staying, moved = drop_small_rows(model, threshold)
        lines.append(
            f"The threshold dropped {len(card.features) - len(staying)} columns, and moved the "
            f"outputs by up to {moved:.2g} on random rows. The run's score no longer applies."
        )
        card = card.narrowed(staying)
    elif record.get("sparse_rate") == 0:
        warn("No row is zero, so nothing can be dropped. Train with -k, or a larger --alpha.")
    checked = _checked(export_panel(model, card, to))
    return [_written(to, card.features, card.n_columns), checked, *lines]


def _from_keras(
    path: Path,
    to: Destination,
    threshold: float,
    names: list[str] | None,
    classes: list[str] | None,
) -> list[str]:
    _check_archive(path)
    load_tensorflow()
    from kfs._store.keras_file import load_model
    from kfs.keras import export

    done = export(
        load_model(path),
        to.path,
        feature_names=names,
        classes=classes,
        threshold=threshold,
        int8=to.int8,
        overwrite=to.overwrite,
    )
    return [
        _written(to, list(done.features), done.n_inputs),
        _checked(done.footprint or done.difference),
        f"Parameters: {done.parameters_before:,} before, {done.parameters_after:,} after.",
    ]


def _written(to: Destination, features: list[str], n_columns: int) -> str:
    size = "" if to.is_header else f" ({to.path.stat().st_size / 1000:,.0f} kB)"
    return (
        f"Wrote {to.path}{size}. It reads {len(features):,} of {n_columns:,} columns: "
        f"{listing(features)}."
    )


def _checked(found: Footprint | float) -> str:
    if not isinstance(found, Footprint):
        return f"In onnxruntime it agrees with the model within {found:.1g}."
    return (
        f"It needs {found.flash:,} bytes of flash besides its code, and {found.ram:,} "
        f"bytes of RAM. On random rows the outputs moved by up to {found.difference:.1g}."
    )


def _check_archive(path: Path) -> None:
    """Tell a broken file before TensorFlow takes seconds to load."""
    try:
        with zipfile.ZipFile(path) as archive:
            archive.getinfo("config.json")
    except (OSError, KeyError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is missing, cut short, or not a .keras file. "
            "Save the model again with model.save('NAME.keras')."
        ) from None


def _is_run_model(path: Path) -> bool:
    _check_archive(path)
    with zipfile.ZipFile(path) as archive:
        return b"kfs>Encode" in archive.read("config.json")


def _names(given: str | None) -> list[str] | None:
    if given is None:
        return None
    if "," in given or not Path(given).is_file():
        return [name.strip() for name in given.split(",")]
    from kfs._intake.formats.decoding import open_text

    with open_text(Path(given)) as file:
        return [line for line in file.read().splitlines() if line.strip()]

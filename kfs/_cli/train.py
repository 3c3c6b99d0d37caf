"""Declare `kfs-train` and its flags.

The work is in `training`, which is too slow to import for `--help`.
"""

import gc
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kfs._cli.flags import Flags
from kfs._cli.reading import take_read_options, training_options
from kfs._cli.shell import Command, err

_FILE = click.Path(path_type=Path)
_POSITIVE = click.IntRange(min=1)
_SHARE = click.FloatRange(0, 1, min_open=True, max_open=True)


def _size(context: click.Context, flag: click.Parameter, text: str) -> int | None:
    try:
        return None if text == "auto" else int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a whole number nor 'auto'.") from None


def _numbers(kind: click.ParamType) -> Callable[..., tuple[Any, ...]]:
    def parse(context: click.Context, flag: click.Parameter, text: str | None) -> tuple[Any, ...]:
        parts = [] if text is None else text.split(",")
        return tuple(kind.convert(part, flag, context) for part in parts)

    return parse


_SECTIONS = {
    "What most runs need": "target labels k output example",
    "The target": "duration event censored task family positive class_weight unsupervised",
    "The rows": "group group_pattern site time weight independent_rows",
    "The columns": "drop keep allow covariates categorical counts feature_groups costs max_cost",
    "The evidence": "test test_labels metric cv repeats no_shuffle stability fdr "
    "sensitivity prevalence",
    "How the file is laid out": "id transpose long header sep decimal encoding sheet layer na",
    "The method and the model": "model method penalty alpha penalize_hidden compare "
    "hidden optimizer batch_size epochs",
    "Running": "overwrite seed jobs scheduler quiet",
}


@click.command(cls=Command, sections=_SECTIONS, no_args_is_help=True)
@click.argument("data", type=_FILE, nargs=-1)
@click.option("--example", type=click.Choice(["digits"]), help="Use a built-in table as DATA.")
@click.option(
    "-k",
    default="auto",
    metavar="N|auto",
    callback=_size,
    help="How many columns to select. By default, cross-validation chooses.",
)
@click.option(
    "-o",
    "--output",
    type=_FILE,
    metavar="FOLDER",
    help="The run folder. By default, one under runs/.",
)
@click.option("--overwrite", is_flag=True, help="Replace a different run in that folder.")
@training_options
@click.option(
    "--unsupervised", is_flag=True, help="No target: select the columns that rebuild all the rest."
)
@click.option("--cv", type=click.IntRange(min=2), default=5, metavar="N", help="Folds (default 5).")
@click.option("--repeats", type=_POSITIVE, metavar="N", help="Deal the folds N times, and average.")
@click.option("--no-shuffle", is_flag=True, help="Deal the rows to the folds in file order.")
@click.option(
    "--independent-rows", is_flag=True, help="Don't look for repeated subjects or for drift."
)
@click.option(
    "--allow",
    metavar="COL",
    multiple=True,
    help="Columns that stay, though they seem to restate the target or name subjects.",
)
@click.option(
    "--family",
    type=click.Choice(["auto", "gaussian", "robust", "positive", "count", "ordered", "unordered"]),
    help="How to take the target's values. By default, the training rows decide.",
)
@click.option(
    "--model",
    type=click.Choice(["network", "linear"]),
    help="The model on the panel: a small network (default), or an equation.",
)
@click.option("--metric", metavar="NAME", help="A scikit-learn scorer, such as roc_auc.")
@click.option("--class-weight", metavar="balanced|LABEL=W,...", help="Weights of the classes.")
@click.option("--positive", metavar="LABEL", help="Of two classes, the one of interest.")
@click.option(
    "--sensitivity",
    type=_SHARE,
    metavar="X",
    help="Set the cut-off to find this share of the positive class, such as 0.9.",
)
@click.option(
    "--prevalence",
    type=_SHARE,
    metavar="X",
    help="The share of the positive class at which to give the predictive values.",
)
@click.option("--counts", is_flag=True, help="The columns are counts: take log counts per million.")
@click.option(
    "--fdr",
    type=_SHARE,
    metavar="Q",
    help="In place of -k: select the columns whose q-value is Q or less, such as 0.1.",
)
@click.option(
    "--test",
    type=_FILE,
    metavar="FILE",
    multiple=True,
    help="An outside cohort to score. Repeat it for each block.",
)
@click.option("--test-labels", type=_FILE, metavar="FILE", help="Its labels, like --labels.")
@click.option(
    "--keep",
    metavar="COL",
    multiple=True,
    help="Columns that are always selected. Repeat it, or use commas.",
)
@click.option(
    "--feature-groups",
    type=_FILE,
    metavar="FILE",
    help="A table of column, group. A group is selected whole, and counts once in k.",
)
@click.option("--costs", type=_FILE, metavar="FILE", help="A table of column or group, cost.")
@click.option("--max-cost", type=float, metavar="X", help="The most that the panel may cost.")
@click.option(
    "--stability",
    type=click.IntRange(min=2),
    metavar="N",
    help="Select again on N random halves of the subjects.",
)
@click.option(
    "--method",
    type=click.Choice(["neural", "orthogonal"]),
    default="neural",
    help="The l2,1-2 network (default), or the linear selector.",
)
@click.option(
    "--penalty",
    type=click.Choice(["none", "frobenius", "l21", "l21m2"]),
    default="l21m2",
    help="The first layer's penalty (default l21m2).",
)
@click.option(
    "--alpha",
    metavar="A[,B...]",
    callback=_numbers(click.FloatRange(0, 1e12)),
    help="The penalty's strength. Without -k, it decides how many columns stay.",
)
@click.option(
    "--penalize-hidden",
    is_flag=True,
    help="With --alpha: penalize every layer, and remove dead hidden units.",
)
@click.option("--compare", is_flag=True, help="Compare the four penalties, as the thesis does.")
@click.option(
    "--hidden", metavar="N[,N...]", callback=_numbers(_POSITIVE), help="Sizes of the hidden layers."
)
@click.option(
    "--optimizer",
    type=click.Choice(["adam", "sgd"]),
    default="adam",
    help="Proximal Adam (default), or the thesis's subgradient SGD and row threshold.",
)
@click.option("--batch-size", type=_POSITIVE, metavar="N", help="Rows in a training step.")
@click.option("--epochs", type=_POSITIVE, metavar="N", help="Passes that train the final model.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    default=0,
    metavar="N",
    help="The same seed gives the same result (default 0).",
)
@click.option(
    "--jobs",
    type=int,
    default=-1,
    metavar="N",
    help="Fits at once. By default, one a core. It doesn't change the result.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the fits on this Dask cluster.")
@click.option("--quiet", is_flag=True, help="Print only warnings and the result.")
@click.version_option(package_name="kfs")
def main(**given: Any) -> None:
    """Select the columns of DATA that predict its target, and score them by cross-validation.

    \b
    kfs-train proteins.csv --target class -k 10 -o runs/panel
    kfs-train cells.h5ad --unsupervised --counts -k 50
    kfs-train proteins.csv cells.csv --labels outcome.csv --site hospital
    kfs-train --example digits

    After an interruption, the same command resumes.
    """
    reading = take_read_options(given)
    flags = Flags(**given)
    flags.check(reading)
    # One thread a fit, so that sums don't depend on the machine's cores. Fits run side by side.
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
    try:
        gc.disable()  # the imports make many objects, and no garbage
        try:
            from kfs._cli.training import train
        finally:
            gc.freeze()
            gc.enable()
        train(flags, reading)
    except KeyboardInterrupt:
        err.print("\nInterrupted. The finished fits are saved: the same command resumes.")
        sys.stderr.flush()
        os._exit(1)  # a normal exit would wait for the threads that are still inside TensorFlow

"""Say what a finished run suggests doing differently."""

from kfs._core.errors import listing
from kfs._core.held_out import HeldOut
from kfs._core.result import Result
from kfs._core.settings import Settings


def advice(settings: Settings, result: Result, held: HeldOut) -> list[str]:
    return _unpredicted_classes(result, held) + _strength_warnings(settings, result)


def _unpredicted_classes(result: Result, held: HeldOut) -> list[str]:
    if not held.target.classes or not all(len(fold.columns) for fold in result.folds):
        return []
    predicted = set(held.decisions.tolist())
    missed = [label for code, label in enumerate(held.target.classes) if code not in predicted]
    message = (
        f"No held-out row was predicted as {listing(missed)}. Use the probabilities, or move the "
        "cut-off with --sensitivity or --class-weight balanced."
    )
    return [message] if missed else []


def _strength_warnings(settings: Settings, result: Result) -> list[str]:
    if result.alpha is None:
        return []
    if result.sparse_rate == 0 and settings.penalty.startswith("l21"):
        return [
            f"At alpha {result.alpha:g} no row became zero, so no column can be dropped. "
            "Raise --alpha, or ask for an exact number with -k."
        ]
    if result.panel.size == 1 and result.sparse_rate > 0:
        return [f"At alpha {result.alpha:g} only one column is left. Lower --alpha for more."]
    return []

"""What a finished run suggests doing differently."""

from kfs._core.dataset import Dataset
from kfs._core.errors import listing
from kfs._core.result import Result
from kfs._core.settings import Settings


def result_warnings(data: Dataset, settings: Settings, result: Result) -> list[str]:
    return _unpredicted_classes(data, result) + _strength_warnings(settings, result)


def _unpredicted_classes(data: Dataset, result: Result) -> list[str]:
    target = data.target
    if not all(len(fold.columns) for fold in result.folds):
        return []
    predicted = set(result.decisions(target).tolist()) if target.classes else set()
    missed = [label for code, label in enumerate(target.classes) if code not in predicted]
    message = (
        f"No held-out row was predicted as {listing(missed)}, so accuracy says little. Judge by "
        "AUC and use the probabilities, or set --sensitivity or --class-weight balanced."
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

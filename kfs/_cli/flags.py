"""Hold the flags of `kfs-train` that aren't about reading, and check that they go together."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kfs._core.errors import InputError
from kfs._intake.options import ReadOptions

_SUPERVISED = (
    *("target", "task", "duration", "event", "covariates", "categorical", "test_labels"),
    *("class_weight", "positive", "sensitivity", "fdr", "method", "penalty", "alpha"),
    *("penalize_hidden", "compare", "hidden", "optimizer", "batch_size", "epochs"),
    *("family", "model", "prevalence", "site"),
)
_DEFAULTS = {"method": "neural", "penalty": "l21m2", "optimizer": "adam"}


@dataclass(frozen=True)
class Flags:
    data: tuple[Path, ...]
    example: str | None
    k: int | None
    output: Path | None
    overwrite: bool
    unsupervised: bool
    cv: int
    repeats: int | None
    no_shuffle: bool
    independent_rows: bool
    allow: tuple[str, ...]
    family: str | None
    model: Literal["network", "linear"] | None
    prevalence: float | None
    metric: str | None
    class_weight: str | None
    test: tuple[Path, ...]
    test_labels: Path | None
    keep: tuple[str, ...]
    feature_groups: Path | None
    costs: Path | None
    max_cost: float | None
    stability: int | None
    positive: str | None
    sensitivity: float | None
    counts: bool
    fdr: float | None
    method: Literal["neural", "orthogonal"]
    penalty: Literal["none", "frobenius", "l21", "l21m2"]
    alpha: tuple[float, ...]
    penalize_hidden: bool
    compare: bool
    hidden: tuple[int, ...]
    optimizer: Literal["adam", "sgd"]
    batch_size: int | None
    epochs: int | None
    seed: int
    jobs: int
    scheduler: str | None
    quiet: bool

    @property
    def fixed_strength(self) -> bool:
        """Tell whether the penalty decides how many columns stay."""
        asked = bool(self.alpha) or self.compare or self.penalty == "none"
        return asked and self.k is None and self.method == "neural"

    def check(self, reading: ReadOptions) -> None:
        if self.unsupervised:
            self._refuse_supervised(reading)
        fixed = self.fixed_strength
        mistakes = {
            "Name a data file, or use --example digits.": bool(self.data) == bool(self.example),
            "--compare lets the penalties decide what stays. Leave out -k and --method.": (
                self.compare and not fixed
            ),
            "Several alphas can't go with -k or --method orthogonal. Give one.": (
                len(self.alpha) > 1 and not fixed
            ),
            "--alpha must be a number.": any(math.isnan(alpha) for alpha in self.alpha),
            "--penalize-hidden needs --alpha and an ℓ2,1 or ℓ2,1-2 penalty, without -k.": (
                self.penalize_hidden and not (fixed and self.penalty.startswith("l21"))
            ),
            "--penalty belongs to the neural method. Leave it out.": (
                self.method == "orthogonal" and self.penalty != "l21m2"
            ),
            "Costs can't steer a fixed --alpha. Add -k, or leave out --alpha.": (
                fixed and self.costs is not None
            ),
            "--fdr decides how many columns stay. Leave out -k, --alpha, --compare and "
            "--penalty none.": self.fdr is not None and (self.k is not None or fixed),
            "--fdr selects every column that passes, whatever it costs. Leave out --costs.": (
                self.fdr is not None and self.costs is not None
            ),
            "--penalty none has no strength to set. Leave out --alpha.": (
                self.penalty == "none" and bool(self.alpha) and not self.compare
            ),
            "--no-shuffle changes nothing, as --time already orders the folds. Leave it out.": (
                self.no_shuffle and reading.time is not None
            ),
            "--jobs counts this machine's cores, and --scheduler uses the cluster's. "
            "Leave one out.": self.scheduler is not None and self.jobs != -1,
            "--example brings its own target. Leave out the flags that read a file.": (
                not self.data and reading != ReadOptions()
            ),
            "--independent-rows denies what --group or --time says. Leave one out.": (
                self.independent_rows
                and bool(reading.group or reading.group_pattern or reading.time)
            ),
            "With --alpha alone, the network that selects is the one that ships. Add -k, or leave "
            "out --model.": fixed and self.model == "linear",
            "With --alpha alone, the network that selects is the one that ships, so it would need "
            "the site. Add -k, or leave out --site.": fixed and reading.site is not None,
            "--test-labels needs --test.": bool(self.test_labels and not self.test),
            "--jobs can't be 0. Give a count, or -1 for every core.": self.jobs == 0,
        }
        for message, is_made in mistakes.items():
            if is_made:
                raise InputError(message)

    def _refuse_supervised(self, reading: ReadOptions) -> None:
        given = vars(reading) | vars(self)
        for name in _SUPERVISED:
            if given[name] not in (None, False, (), _DEFAULTS.get(name)):
                flag = f"--{name.replace('_', '-')}"
                fix = "Leave one out." if name != "target" else "To leave a column out, use --drop."
                raise InputError(f"{flag} is for a run with a target, not --unsupervised. {fix}")

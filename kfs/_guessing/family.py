"""Guess a target's family, which says how its values are taken."""

import numpy as np

from kfs._core.errors import InputError
from kfs._core.targets import Classification, Regression, Target
from kfs._guessing.grades import choose_order
from kfs._guessing.numbers import choose_loss
from kfs._guessing.outliers import Inputs


def in_family(
    target: Target, rows: np.ndarray, family: str = "auto", inputs: Inputs | None = None
) -> Target:
    """Return the target in the family named, or in the one that these rows alone suggest."""
    if family not in ("auto", *target.families):
        choices = f"Use auto, {', '.join(target.families)}." if target.families else "Leave it out."
        raise InputError(f"The family {family!r} doesn't suit this {target.task} task. {choices}")
    if isinstance(target, Regression):
        return choose_loss(target, rows, family, inputs)
    if isinstance(target, Classification):
        plain = Classification(target.values, target.names, target.classes, target.positive)
        return plain if family == plain.family else choose_order(plain, rows, family, inputs)
    return target

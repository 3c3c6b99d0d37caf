"""A link replaces a task's head with a family's: an activation, and perhaps a fixed layer."""

from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit

LinkName: TypeAlias = Literal["", "log", "cumulative_logit"]

ACTIVATIONS = {"log": "exponential", "cumulative_logit": "sigmoid"}  # by Keras's names


def grade_layer(grades: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the kernel and bias that turn the chances of passing each grade into those of the
    classes.
    """
    steps = np.eye(len(grades))[list(grades)]
    return np.diff(steps, axis=0), steps[0]


def inverse_link(link: LinkName, grades: tuple[int, ...], outputs: np.ndarray) -> np.ndarray:
    if link == "log":
        return np.exp(outputs)
    kernel, bias = grade_layer(grades)
    return np.maximum(expit(outputs) @ kernel + bias, 0)

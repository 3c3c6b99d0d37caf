"""Arrange the rows of a kernel by lane."""

import math

import numpy as np

from kfs.keras._surgery.lanes import NO_LANE


class Layout:
    """Behind Flatten a lane has several rows, which are put side by side."""

    def __init__(self, lanes: np.ndarray, shape: tuple[int, ...], n_lanes: int) -> None:
        self._lanes, self._n_lanes, self.is_lane = lanes, n_lanes, (lanes != NO_LANE)[:, None]
        order = np.argsort(lanes, kind="stable")
        self._turn = np.zeros(len(lanes), int)  # how many earlier rows have the same lane
        self._turn[order] = np.arange(len(lanes)) - np.searchsorted(lanes[order], lanes[order])
        self._turn[lanes == NO_LANE] = 0
        self._length = math.prod(shape) // len(lanes)
        self.width = (self._turn.max() + 1) * self._length
        self.n_weights = np.bincount(lanes[lanes != NO_LANE], minlength=n_lanes) * self._length

    def by_lane(self, rows: np.ndarray) -> np.ndarray:
        """Add a last row for `NO_LANE`."""
        arranged = np.zeros((self._n_lanes + 1, self.width // self._length, self._length))
        arranged[self._lanes, self._turn] = rows
        return arranged.reshape(self._n_lanes + 1, -1)

    def rows(self, by_lane: np.ndarray) -> np.ndarray:
        return by_lane.reshape(self._n_lanes + 1, -1, self._length)[self._lanes, self._turn]

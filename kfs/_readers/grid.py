"""Moved."""

import sys

from kfs._readers.tables import grid
from kfs._readers.tables.grid import *  # noqa: F403

sys.modules[__name__] = grid

"""Moved."""

import sys

from kfs._readers.formats import arrays
from kfs._readers.formats.arrays import *  # noqa: F403

sys.modules[__name__] = arrays

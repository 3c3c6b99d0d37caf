"""Moved."""

import sys

from kfs._readers.features import matching
from kfs._readers.features.matching import *  # noqa: F403

sys.modules[__name__] = matching

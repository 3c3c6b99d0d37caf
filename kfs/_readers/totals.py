"""Moved."""

import sys

from kfs._readers.features import totals
from kfs._readers.features.totals import *  # noqa: F403

sys.modules[__name__] = totals

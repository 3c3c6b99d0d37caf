"""Moved."""

import sys

from kfs._readers.tables import table
from kfs._readers.tables.table import *  # noqa: F403

sys.modules[__name__] = table

"""Moved."""

import sys

from kfs._readers.formats import parquet
from kfs._readers.formats.parquet import *  # noqa: F403

sys.modules[__name__] = parquet

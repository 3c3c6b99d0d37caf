"""Moved."""

import sys

from kfs._readers.roles import ids
from kfs._readers.roles.ids import *  # noqa: F403

sys.modules[__name__] = ids

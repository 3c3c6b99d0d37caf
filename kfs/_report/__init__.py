"""A run as one self-contained HTML page."""

from kfs._report.page import render

__all__ = ["render"]

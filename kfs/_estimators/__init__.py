"""Provide scikit-learn adapters."""

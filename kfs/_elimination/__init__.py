"""Provide backward elimination, for any model: its schedule, saliency, groups and budgets."""

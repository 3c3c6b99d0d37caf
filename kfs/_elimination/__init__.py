"""Backward elimination serves any model, with one schedule, saliency, groups and budgets."""

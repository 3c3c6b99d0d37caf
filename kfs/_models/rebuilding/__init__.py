"""Without a target, these models rebuild all the columns from a few."""

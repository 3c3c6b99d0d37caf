"""Before any training, the checks find which rows are independent and what flatters a score."""

"""These statistics need only predictions and their truth. Nothing here trains a network."""

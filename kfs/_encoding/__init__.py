"""Go from the raw rows of a fold to the inputs of a network."""

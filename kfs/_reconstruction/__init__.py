"""Selection without a target: the columns from which all the others are rebuilt best."""

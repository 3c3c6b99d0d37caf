"""Here are the models that ship, their training, and the baselines that they are compared with."""

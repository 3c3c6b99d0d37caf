"""The ways to choose columns, and the models that a panel is compared with."""

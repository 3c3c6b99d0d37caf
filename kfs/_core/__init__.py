"""Provide frozen values that the other layers pass around. No TensorFlow, and no printing."""

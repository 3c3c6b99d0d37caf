"""Describe what ships: the ONNX file, and predicting from it."""

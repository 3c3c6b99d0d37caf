"""Go from a user's model to an ONNX file or a C header."""

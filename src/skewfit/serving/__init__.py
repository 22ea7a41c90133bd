"""A model outside the user's Python: behind an HTTP endpoint, or as an ONNX file."""

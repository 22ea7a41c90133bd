"""A model as one ONNX graph. Each step mirrors its namesake in `skewfit.models.tabular`."""

"""Fitted models as plain arrays, the code that predicts from them, and their file format."""

"""The reasons for a model's scores."""

"""The retraining job on a user's own data: check, fit, compare, score, and the page."""
